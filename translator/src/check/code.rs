//! The IR as a list of steps on numbered registers.
//!
//! Where the lanes of a warp have parted, those at the earliest step run first. So blocks are ordered to
//! bring them together again: a loop's blocks are adjacent, and come before all that follows the loop.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::lanes::{self, Operation};
use super::survey::{Provenance, Survey};
use crate::Checks;
use crate::analysis::waits::find_waits;
use crate::front::Kernel;
use crate::front::lower::SourceLines;
use crate::ir::image::Descriptor;
use crate::ir::*;
use crate::manifest::status::SiteKind;
use crate::passes::reports::Prints;

/// The number of a register. Register 0 holds zero, and register 1 takes what nothing reads.
pub(super) type Index = u32;
pub(super) const ZERO: Index = 0;
const UNREAD: Index = 1;

/// The number of a PTX instruction.
pub(super) type Place = u32;

/// What the passes hand over.
pub(crate) struct Parts {
    pub(crate) function: Function,
    pub(crate) source_lines: SourceLines,
    pub(crate) prints: Option<Prints>,
    pub(crate) images: Vec<Descriptor>,
}

#[derive(Default)]
pub(super) struct Step {
    pub(super) action: Action,
    pub(super) args: SmallVec<[Index; 4]>,
    pub(super) results: SmallVec<[Index; 4]>,
    pub(super) place: Place,
    pub(super) mark: Option<Mark>,
}

#[derive(Default)]
pub(super) enum Action {
    /// With the type of the first operand.
    Scalar(Scalar, Ty, Option<Operation>),
    Access(Op, Facts),
    Other(Op),
    Jump(Target),
    Branch(Box<[Target; 2]>),
    #[default]
    Return,
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub(super) provenance: Provenance<Index>,
    /// Whether a branch depends on what it reads.
    pub(super) steers: bool,
}

pub(super) struct Target {
    pub(super) step: u32,
    /// The parameters, each with its argument.
    pub(super) moves: Vec<(Index, Index)>,
    /// Whether it goes round a loop that only another thread of the cluster can end.
    pub(super) only_waits: bool,
}

pub(super) struct Code {
    pub(super) name: String,
    pub(super) checks: Checks,
    pub(super) suppressed: Vec<String>,
    /// Before `sm_70` a warp runs in lockstep, which orders its accesses.
    pub(super) is_lockstep: bool,
    pub(super) pointer: Ty,
    pub(super) block: [u32; 3],
    pub(super) cluster: [u32; 3],
    pub(super) steps: Vec<Step>,
    pub(super) registers: u32,
    /// The registers that hold constants, inputs and the addresses of symbols.
    pub(super) unpinned: Vec<(Index, Op)>,
    /// The position of each place.
    pub(super) places: Vec<u32>,
    /// The name and the addresses of each symbol. Those of a module's variables count from the first.
    pub(super) symbols: FxHashMap<Symbol, (Arc<str>, Range<u64>)>,
    pub(super) dynamic_shared: Range<u32>,
    /// The shared addresses that are zero when a block starts.
    pub(super) zeroed_shared: Vec<Range<u64>>,
    has_tensor_memory: bool,
    pub(super) local_bytes: u32,
    pub(super) sites: Vec<(SiteKind, u32)>,
    pub(super) source_lines: SourceLines,
    pub(super) prints: Option<Prints>,
    pub(super) images: Vec<Descriptor>,
}

impl Code {
    pub(super) fn new(kernel: &Kernel, parts: Parts) -> Self {
        let Parts { function, source_lines, prints, images } = parts;
        let mut code = Self {
            name: kernel.syntax.name.text.to_string(),
            checks: kernel.options.checks,
            suppressed: kernel.options.suppressed.clone(),
            is_lockstep: kernel.module.program.units[kernel.id.unit as usize].arch() < Some(70),
            pointer: kernel.pointer,
            block: kernel.block.expect("a launch fixes its block"),
            cluster: kernel.cluster,
            steps: Vec::new(),
            registers: 0,
            unpinned: Vec::new(),
            places: Vec::new(),
            symbols: FxHashMap::default(),
            dynamic_shared: 0..0,
            zeroed_shared: Vec::new(),
            has_tensor_memory: function.shared.has_tensor_memory,
            local_bytes: 0,
            sites: function.sites.list().to_vec(),
            source_lines,
            prints,
            images,
        };
        code.lay_out(kernel, &function);
        Compiler::new(kernel, &function, &mut code).compile();
        code
    }

    fn lay_out(&mut self, kernel: &Kernel, function: &Function) {
        let mut add = |symbol, name: &str, start: u64, size: u64| {
            self.symbols.insert(symbol, (source_name(name).into(), start..start + size));
        };
        let shared = &function.shared;
        let (offsets, end) = Storage::lay_out(shared.variables.iter().map(Some));
        for ((index, storage), offset) in (0..).zip(&shared.variables).zip(offsets) {
            add(Symbol::Shared(index), &storage.name, offset.into(), storage.size.into());
        }
        let start = end.next_multiple_of(shared.dynamic_align.unwrap_or(16).into());
        let dynamic = kernel.shape.dynamic_shared.unwrap_or(0);
        add(Symbol::DynamicShared, "dynamic shared memory", start, dynamic.into());
        self.dynamic_shared = start as u32..(start as u32).saturating_add(dynamic);

        let (offsets, end) = Storage::lay_out(function.slots.iter().map(|(_, slot)| Some(slot)));
        for ((slot, storage), offset) in function.slots.iter().zip(offsets) {
            add(Symbol::Slot(slot), &storage.name, offset.into(), storage.size.into());
        }
        self.local_bytes = end.max(1).next_multiple_of(16) as u32;
        add(Symbol::LocalEnd, "local memory", self.local_bytes.into(), 0);
        for (index, variable) in (0..).zip(&kernel.module.variables().items) {
            add(Symbol::Variable(index), &variable.name, variable.offset, variable.size);
        }
        // Cooperative groups set up their reserved memory a bit at a time, with atomics.
        for index in [shared.cluster_counts, shared.reserved].into_iter().flatten() {
            self.zeroed_shared.push(self.symbols[&Symbol::Shared(index)].1.clone());
        }
    }

    pub(super) fn is_tensor_memory(&self, address: u64) -> bool {
        self.has_tensor_memory && windows::TENSOR_MEMORY.contains(&(address as u32))
    }

    pub(super) fn threads(&self) -> u32 {
        self.block.iter().product()
    }
}

/// C++ mangles a function's variable as the function, an `E`, and the variable's name after its length.
fn source_name(name: &str) -> &str {
    let own = |(at, _)| {
        let rest: &str = &name[at + 1..];
        let own = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest[..rest.len() - own.len()].parse() == Ok(own.len())).then_some(own)
    };
    name.match_indices('E').filter(|_| name.starts_with("_ZZ")).find_map(own).unwrap_or(name)
}

/// A value, or one part of it.
type Name = (Value, u8);

struct Compiler<'a> {
    function: &'a Function,
    code: &'a mut Code,
    survey: Survey<'a>,
    registers: FxHashMap<Name, Index>,
    places: FxHashMap<u32, Place>,
}

impl<'a> Compiler<'a> {
    fn new(kernel: &'a Kernel<'a>, function: &'a Function, code: &'a mut Code) -> Self {
        code.registers = UNREAD + 1;
        let survey = Survey::new(kernel, function);
        Self {
            function,
            code,
            survey,
            registers: FxHashMap::default(),
            places: FxHashMap::default(),
        }
    }

    fn name(&self, value: Value) -> Name {
        match self.function[value].op {
            Op::Part(part) => (self.function[value].args[0], part),
            _ => (value, 0),
        }
    }

    fn insts(&self, block: Block) -> impl Iterator<Item = Value> + use<'a> {
        let function = self.function;
        function[block]
            .insts
            .iter()
            .copied()
            .filter(|&value| !matches!(function[value].op, Op::Part(_)))
    }

    fn provenance(&self, inst: &Inst) -> Provenance {
        inst.op.access().map_or(Provenance::Unknown, |access| {
            self.survey.provenance(inst.args[0], access.space)
        })
    }

    fn reads(&self, value: Value) -> Vec<Name> {
        let inst = &self.function[value];
        let root =
            if let Provenance::Loaded(root) = self.provenance(inst) { Some(root) } else { None };
        inst.args.iter().copied().chain(root).map(|arg| self.name(arg)).collect()
    }

    fn fresh(&mut self) -> Index {
        self.code.registers += 1;
        self.code.registers - 1
    }

    /// The register of a value that has been defined, or that keeps one to itself.
    fn register(&mut self, name: Name) -> Index {
        if let Some(&index) = self.registers.get(&name) {
            return index;
        }
        let (index, op) = (self.fresh(), self.function[name.0].op);
        if op.is_unpinned() {
            self.code.unpinned.push((index, op));
        }
        self.registers.insert(name, index);
        index
    }

    fn compile(mut self) {
        let (function, cfg) = (self.function, Cfg::new(self.function));
        let (loops, mut order) = (Loops::new(function, &cfg), cfg.order.clone());
        order.sort_by_cached_key(|&block| {
            let mut path: Vec<u32> =
                [block].into_iter().chain(loops.around(block)).map(|at| cfg.place(at)).collect();
            path.reverse();
            path
        });
        let (mut starts, mut next) = (function.blocks.table(0), 0);
        let mut parts: FxHashMap<Value, u8> = FxHashMap::default();
        let mut lasting = FxHashSet::default();
        for &block in &order {
            starts[block] = next;
            next += self.insts(block).count() as u32 + 1;
            let own: FxHashSet<Value> = self.insts(block).collect();
            let at_end = function[block].end.operands().map(|value| self.name(value));
            for name @ (value, part) in
                self.insts(block).flat_map(|value| self.reads(value)).chain(at_end)
            {
                parts.entry(value).and_modify(|last| *last = part.max(*last)).or_insert(part);
                lasting.extend((!own.contains(&value)).then_some(name));
            }
        }
        let waits = find_waits(function);
        let mut pool = Vec::new();
        for block in order {
            let mut free = pool.clone();
            let mut last_read: FxHashMap<Name, Option<Value>> = FxHashMap::default();
            for value in self.insts(block) {
                last_read.extend(self.reads(value).into_iter().map(|name| (name, Some(value))));
            }
            last_read.extend(function[block].end.operands().map(|value| (self.name(value), None)));

            for value in self.insts(block) {
                let mut step = self.step(value);
                for part in parts.get(&value).into_iter().flat_map(|&last| 0..=last) {
                    let name = (value, part);
                    step.results.push(if lasting.contains(&name) {
                        self.register(name)
                    } else if last_read.contains_key(&name) {
                        let index = free.pop().unwrap_or_else(|| {
                            pool.push(self.fresh());
                            pool[pool.len() - 1]
                        });
                        self.registers.insert(name, index);
                        index
                    } else {
                        UNREAD
                    });
                }
                // Operands are freed last, so that no result overwrites one.
                for name in self.reads(value) {
                    if !lasting.contains(&name) && last_read.get(&name) == Some(&Some(value)) {
                        last_read.remove(&name);
                        free.push(self.registers[&name]);
                    }
                }
                self.code.steps.push(step);
            }
            let mut target = |edge: &Edge| Target {
                step: starts[edge.to],
                moves: (function[edge.to].params.iter().zip(&edge.args))
                    .map(|(&param, &arg)| {
                        (self.register((param, 0)), self.register(self.name(arg)))
                    })
                    .collect(),
                only_waits: waits.iter().any(|wait| wait.header == edge.to && wait.is_pure),
            };
            let action = match &function[block].end {
                Terminator::Return => Action::Return,
                Terminator::Jump(edge) => Action::Jump(target(edge)),
                Terminator::Branch(_, edges) => {
                    Action::Branch(Box::new(edges.each_ref().map(target)))
                }
            };
            let condition =
                function[block].end.condition().map(|value| self.register(self.name(value)));
            let place = self.place(function[block].position);
            self.code.steps.push(Step {
                action,
                args: condition.into_iter().collect(),
                place,
                ..Step::default()
            });
        }
    }

    fn place(&mut self, position: u32) -> Place {
        *self.places.entry(position).or_insert_with(|| {
            self.code.places.push(position);
            self.code.places.len() as Place - 1
        })
    }

    fn step(&mut self, value: Value) -> Step {
        let (function, inst) = (self.function, &self.function[value]);
        let action = match (inst.op, inst.op.access()) {
            (Op::Scalar(op), _) => {
                let ty = function[inst.args[0]].ty;
                Action::Scalar(op, ty, lanes::operation(op, ty))
            }
            (mut op, Some(access)) => {
                let is_guess = op == Op::Load(access)
                    && access.order == Order::Weak
                    && self.survey.is_guess(inst);
                if is_guess {
                    op = Op::Load(access.ordered(Order::Relaxed, Scope::Device));
                }
                let provenance = match self.provenance(inst) {
                    Provenance::Unknown => Provenance::Unknown,
                    Provenance::Symbol(symbol) => Provenance::Symbol(symbol),
                    Provenance::Argument(offset) => Provenance::Argument(offset),
                    Provenance::Loaded(root) => Provenance::Loaded(self.register(self.name(root))),
                };
                Action::Access(op, Facts { provenance, steers: self.survey.steers(value) })
            }
            (op, None) => Action::Other(op),
        };
        Step {
            action,
            args: inst.args.iter().map(|&arg| self.register(self.name(arg))).collect(),
            results: SmallVec::new(),
            place: self.place(inst.position),
            mark: function.sites.mark_at(inst.position),
        }
    }
}

impl Step {
    pub(super) fn result(&self, part: usize) -> usize {
        self.results.get(part).copied().unwrap_or(UNREAD) as usize
    }
}
