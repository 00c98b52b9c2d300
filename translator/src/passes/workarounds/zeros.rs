//! Works round a driver that folds float arithmetic on a constant zero, losing NaN and signs.
//!
//! The driver finds constants that we do not, by unrolling loops and by forwarding stores to loads. So
//! each operand must be proved *unseen*, of a value that no compiler can work out, or else be hidden by
//! adding, as an integer, a zero from the push constants. The proof is followed back through merges and
//! memory, so that the hiding is done once, where the value comes from:
//!
//! ```text
//! s = 0; loop { s = s * x }     becomes     s = 0 + zero; loop { s = s * x }
//! ```
//!
//! A result is unseen because its operands are. A constant other than zero may stand beside one.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

/// How far a chain of integer operations is followed back.
const SEARCH_DEPTH: u32 = 6;

/// `result` is the variable in which a routine gives its result.
pub(crate) fn hide_zeros(kernel: &Kernel, function: Function, result: Option<Var>) -> Function {
    if !kernel.target.faults.folds_float_zero {
        return function;
    }
    let mut survey = Survey::new(&function);
    for (user, inst) in function.placed() {
        let is_constant = |&arg: &Value| function.as_constant(arg).is_some();
        match inst.op {
            // Following an integer back would hide a loop's counter from the driver.
            Op::Scalar(Scalar::Float(Native::FromSigned(_) | Native::FromUnsigned(_))) => {
                let is_seen = survey.unseen_bits(inst.args[0], SEARCH_DEPTH) == 0;
                survey.hidden.extend(is_seen.then_some(Use::Operand(user, 0)));
            }
            Op::Scalar(Scalar::Float(
                Native::Add | Native::Sub | Native::Mul | Native::Div | Native::Fma,
            )) if !inst.args.iter().all(is_constant) => {
                let is_nonzero = |arg: Value| {
                    function.as_constant(arg).is_some_and(|bits| bits & (inst.ty.mask() >> 1) != 0)
                };
                (0..inst.args.len())
                    .filter(|&index| !is_nonzero(inst.args[index]))
                    .for_each(|index| survey.need(user, index));
            }
            op if computes(op) && inst.ty != Ty::Bool => {
                (0..inst.args.len()).for_each(|index| survey.need(user, index))
            }
            Op::Set(var) if Some(var) == result && function.vars[var] != Ty::Bool => {
                survey.need(user, 0)
            }
            _ => {}
        }
    }
    let hidden = survey.finish();
    hide(function, &hidden)
}

fn computes(op: Op) -> bool {
    matches!(op, Op::Number(_) | Op::Scalar(Scalar::Float(_)))
}

/// A place where a value is used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Operand(Value, usize),
    /// A value that is given to a block's parameter.
    Passed {
        value: Value,
        param: Value,
    },
}

/// What passes a value on unchanged.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Carrier {
    Merge(Value),
    Var(Var),
    Memory(Space),
}

/// One space for all that may be the same memory.
fn memory(access: Access) -> Carrier {
    Carrier::Memory(match access.space {
        Space::Array(area) if area.is_global() => Space::Device,
        space => space,
    })
}

struct Survey<'a> {
    function: &'a Function,
    /// What is put into each carrier.
    sources: FxHashMap<Carrier, Vec<(Use, Value)>>,
    /// Each use that needs an unseen value, and whether all its bits must be so.
    pending: Vec<(Use, Value, bool)>,
    hidden: FxHashSet<Use>,
}

impl<'a> Survey<'a> {
    fn new(function: &'a Function) -> Self {
        let mut sources: FxHashMap<Carrier, Vec<(Use, Value)>> = FxHashMap::default();
        for (user, inst) in function.placed() {
            let (carrier, operands) = match inst.op {
                Op::Scalar(Scalar::Select) => (Carrier::Merge(user), 1..3),
                Op::Subgroup(SubgroupOp::Shuffle) => (Carrier::Merge(user), 0..1),
                Op::Set(var) => (Carrier::Var(var), 0..1),
                Op::Store(access) => (memory(access), 1..inst.args.len()),
                _ => continue,
            };
            sources
                .entry(carrier)
                .or_default()
                .extend(operands.map(|index| (Use::Operand(user, index), inst.args[index])));
        }
        for (param, given) in function.incoming().iter().filter(|(_, given)| !given.is_empty()) {
            sources.insert(
                Carrier::Merge(param),
                given.iter().map(|&value| (Use::Passed { value, param }, value)).collect(),
            );
        }
        Self { function, sources, pending: Vec::new(), hidden: FxHashSet::default() }
    }

    fn need(&mut self, user: Value, index: usize) {
        self.pending.push((Use::Operand(user, index), self.function[user].args[index], false));
    }

    /// Needs all that is put into a carrier to be unseen. Memory may be read in other pieces than it was
    /// written in, so there every bit counts.
    fn need_sources(&mut self, carrier: Carrier) {
        let needs_all = matches!(carrier, Carrier::Memory(_));
        let sources = self.sources.remove(&carrier).unwrap_or_default();
        self.pending.extend(sources.into_iter().map(|(place, value)| (place, value, needs_all)));
    }

    /// The bits of a value that the driver cannot know, once all that is pending has been seen to.
    fn unseen_bits(&mut self, value: Value, depth: u32) -> u64 {
        use Scalar::*;
        let (function, inst) = (self.function, &self.function[value]);
        let whole = if let Op::Part(_) = inst.op { &function[inst.args[0]] } else { inst };
        let constant = inst.args.last().and_then(|&last| function.as_constant(last));
        let bits = match (whole.op, constant) {
            (Op::Input(Input::Argument(_)) | Op::Atomic(..) | Op::Texel(..), _) => u64::MAX,
            // A call hides what it passes.
            (Op::Param, _) if function[Block::entry()].params.contains(&value) => u64::MAX,
            (Op::Load(access), _) => {
                self.need_sources(memory(access));
                u64::MAX
            }
            (op, _) if computes(op) => u64::MAX,
            (Op::Scalar(op @ (And | Or | Xor | Shl | ShrU | ShrS | Pack)), Some(constant))
                if depth > 0 =>
            {
                let bits = self.unseen_bits(inst.args[0], depth - 1);
                match op {
                    And => bits & constant,
                    Or => bits & !constant,
                    Shl => bits.unbounded_shl(constant as u32),
                    ShrU | ShrS => bits.unbounded_shr(constant as u32),
                    _ => bits,
                }
            }
            (Op::Scalar(Low), _) if depth > 0 => self.unseen_bits(inst.args[0], depth - 1),
            (Op::Scalar(High), _) if depth > 0 => self.unseen_bits(inst.args[0], depth - 1) >> 32,
            _ => 0,
        };
        bits & inst.known.possible
    }

    /// The uses that must be hidden.
    fn finish(mut self) -> FxHashSet<Use> {
        let mut followed = FxHashSet::default();
        while let Some((place, value, needs_all)) = self.pending.pop() {
            let inst = &self.function[value];
            let carrier =
                if let Op::Get(var) = inst.op { Carrier::Var(var) } else { Carrier::Merge(value) };
            if !needs_all && (followed.contains(&carrier) || self.sources.contains_key(&carrier)) {
                followed.insert(carrier);
                self.need_sources(carrier);
                continue;
            }
            // The driver may know a float's sign from how it was made.
            let (bits, all) = (self.unseen_bits(value, SEARCH_DEPTH), inst.ty.mask());
            if if needs_all { bits != all } else { bits & all >> 1 == 0 } {
                self.hidden.insert(place);
            }
        }
        self.hidden
    }
}

fn hide(mut function: Function, hidden: &FxHashSet<Use>) -> Function {
    if hidden.is_empty() {
        return function;
    }
    let zero = function.create(Op::Input(Input::Hidden(Hidden::Zero)), Ty::B32, &[], 0);
    let (mut prologue, mut wide_zero) = (Vec::new(), None);
    // What is in no block is hidden once, at the entry; anything else once in each block that needs it.
    let mut copies: FxHashMap<(Option<Block>, Value), Value> = FxHashMap::default();
    for block in function.blocks.ids() {
        let mut insts = Vec::new();
        let mut copy = |function: &mut Function, insts: &mut Vec<Value>, value: Value| {
            let (ty, is_unpinned) = (function[value].ty, function[value].op.is_unpinned());
            let zero = match ty {
                Ty::B64 => *wide_zero.get_or_insert_with(|| {
                    prologue
                        .insert(0, function.create(Op::Scalar(Scalar::Pack), ty, &[zero, zero], 0));
                    prologue[0]
                }),
                _ => zero,
            };
            *copies.entry(((!is_unpinned).then_some(block), value)).or_insert_with(|| {
                let copy = function.create(Op::Scalar(Scalar::Add), ty, &[value, zero], 0);
                if is_unpinned { &mut prologue } else { insts }.push(copy);
                copy
            })
        };
        for user in std::mem::take(&mut function.blocks[block].insts) {
            for (index, arg) in function[user].args.clone().into_iter().enumerate() {
                if hidden.contains(&Use::Operand(user, index)) {
                    function.insts[user].args[index] = copy(&mut function, &mut insts, arg);
                }
            }
            insts.push(user);
        }
        let mut end = std::mem::take(&mut function.blocks[block].end);
        for edge in end.edges_mut() {
            for (arg, param) in edge.args.iter_mut().zip(function[edge.to].params.clone()) {
                if hidden.contains(&Use::Passed { value: *arg, param }) {
                    *arg = copy(&mut function, &mut insts, *arg);
                }
            }
        }
        (function.blocks[block].insts, function.blocks[block].end) = (insts, end);
    }
    function.blocks[Block::entry()].insts.splice(0..0, prologue);
    function
}
