//! A device that runs the region tree, with subgroups of any size, and allows only what Vulkan does.
//!
//! A workgroup goes through the tree in lockstep, with a list of the invocations that are there.
//! What Vulkan leaves undefined is noise here. It also checks each claim about a value's bits.

use rustc_hash::FxHashMap;

use super::races::{Races, Touch};
use crate::back::Interface;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;

const NOISE: u64 = 0xa5c3_96e1_7b4d_d28f;
/// Far more than any of the tests' kernels needs.
const MAX_TRIPS: u32 = 100_000;

type Outcome<T = ()> = Result<T, String>;

/// What a dispatch is given.
pub(super) struct Dispatch {
    pub(super) blocks: u32,
    pub(super) arguments: Vec<u32>,
    pub(super) heap: Vec<u8>,
}

struct Invocation {
    /// Operations with several results keep them all.
    values: IdMap<Value, [u64; 4]>,
    vars: IdMap<Var, u64>,
    private: Vec<u8>,
    subgroup_barriers: u32,
}

struct Workgroup<'a> {
    kernel: &'a Kernel<'a>,
    interface: &'a Interface,
    function: &'a Function,
    dispatch: &'a mut Dispatch,
    number: u32,
    subgroup_size: usize,
    invocations: Vec<Invocation>,
    areas: FxHashMap<Area, Vec<u8>>,
    races: Races,
}

fn noise(bytes: u32) -> Vec<u8> {
    NOISE.to_le_bytes().into_iter().cycle().take(bytes as usize).collect()
}

pub(super) fn run(
    kernel: &Kernel,
    interface: &Interface,
    tree: &Structured,
    dispatch: &mut Dispatch,
) -> Outcome {
    let (function, threads) = (
        &tree.function,
        kernel
            .threads()
            .expect("the block is known")
            .div_ceil(interface.collectives.packed * kernel.folded_threads()) as usize,
    );
    let subgroup_size = interface.collectives.subgroup_size.unwrap_or(1) as usize;
    if threads % subgroup_size != 0 {
        return Err("the subgroups are not full".into());
    }
    for number in 0..dispatch.blocks {
        let invocation = |_| Invocation {
            values: function.insts.table([NOISE; 4]),
            vars: function.vars.table(NOISE),
            private: noise(4 * interface.layout.private_words),
            subgroup_barriers: 0,
        };
        let areas = FxHashMap::from_iter([
            (Area::Shared, noise(interface.layout.shared.bytes)),
            (Area::Exchange, noise(interface.layout.exchange.bytes)),
            (Area::Scratch, noise(interface.layout.memory.scratch_bytes * dispatch.blocks)),
        ]);
        let (invocations, races) = ((0..threads).map(invocation).collect(), Races::default());
        let mut workgroup = Workgroup {
            kernel,
            interface,
            function,
            dispatch,
            number,
            subgroup_size,
            invocations,
            areas,
            races,
        };
        workgroup.sequence(&tree.body, (0..threads).collect(), &mut Vec::new())?;
    }
    Ok(())
}

impl Workgroup<'_> {
    /// Gives those of `active` that reach the end. The others are added to `broken`.
    fn sequence(
        &mut self,
        nodes: &[Node],
        mut active: Vec<usize>,
        broken: &mut Vec<usize>,
    ) -> Outcome<Vec<usize>> {
        for node in nodes {
            if active.is_empty() {
                break;
            }
            match node {
                Node::Inst(value) => self.inst(*value, &active).map_err(|error| {
                    let inst = &self.function[*value];
                    format!(
                        "{error}, in {:?} of line {}",
                        inst.op,
                        self.kernel.module.sources.line(inst.position).1
                    )
                })?,
                Node::If { condition, arms, .. } => {
                    let (yes, no) =
                        active.iter().partition(|&&thread| self.get(thread, *condition) == 1);
                    active = self.sequence(&arms[0], yes, broken)?;
                    active.extend(self.sequence(&arms[1], no, broken)?);
                }
                Node::Loop(body) => active = self.repeat(body, active)?,
                Node::Break => broken.append(&mut active),
            }
        }
        Ok(active)
    }

    fn repeat(&mut self, body: &[Node], mut active: Vec<usize>) -> Outcome<Vec<usize>> {
        let mut broken = Vec::new();
        for _ in 0..MAX_TRIPS {
            active = self.sequence(body, active, &mut broken)?;
            if active.is_empty() {
                return Ok(broken);
            }
        }
        Err("a loop does not end".into())
    }

    fn get(&self, thread: usize, value: Value) -> u64 {
        let inst = &self.function[value];
        match inst.op {
            Op::Const(bits) => bits,
            Op::Input(Input::ThreadIndex) => {
                let (lane, packed) =
                    (thread % self.subgroup_size, self.interface.collectives.packed);
                ((thread - lane) * packed as usize + lane) as u64
            }
            Op::Input(Input::WorkgroupId(0)) => self.number.into(),
            Op::Input(Input::WorkgroupCount(axis)) => {
                [self.dispatch.blocks, 1, 1][usize::from(axis)].into()
            }
            Op::Input(
                Input::WorkgroupId(_) | Input::Hidden(Hidden::DispatchBase { .. } | Hidden::Zero),
            ) => 0,
            Op::Input(Input::Argument(byte)) => self.dispatch.arguments[byte as usize / 4].into(),
            Op::Input(Input::StatusWords | Input::RecordsStart) => 0,
            Op::Input(input) => panic!("this device has no {input:?}"),
            _ => self.invocations[thread].values[value][0] & inst.ty.mask(),
        }
    }

    fn inst(&mut self, value: Value, active: &[usize]) -> Outcome {
        let inst = &self.function[value];
        match inst.op {
            Op::Barrier(Scope::Subgroup) => {
                self.need_whole_subgroups(active)?;
                active.iter().for_each(|&thread| self.invocations[thread].subgroup_barriers += 1);
                return Ok(());
            }
            Op::Barrier(_) => {
                self.races.forget();
                return self.need_everyone(active);
            }
            Op::Subgroup(_) => self.need_whole_subgroups(active)?,
            _ => {}
        }
        for &thread in active {
            let results = self.results(thread, inst)?;
            if inst.ty != Ty::Unit && results[0] & inst.ty.mask() & !inst.known.possible != 0 {
                return Err(format!(
                    "{:#x} has bits beyond {:#x}",
                    results[0], inst.known.possible
                ));
            }
            self.invocations[thread].values[value] = results;
        }
        Ok(())
    }

    fn need_everyone(&self, active: &[usize]) -> Outcome {
        match self.invocations.len() - active.len() {
            0 => Ok(()),
            missing => Err(format!("{missing} invocations are elsewhere")),
        }
    }

    /// Only an extension keeps a subgroup together where the workgroup is not.
    fn need_whole_subgroups(&self, active: &[usize]) -> Outcome {
        if self.interface.collectives.subgroup_size.is_none() {
            return Err("the manifest asks for no subgroups".into());
        } else if !self.interface.collectives.relies_on_reconvergence {
            return self.need_everyone(active);
        }
        let mut counts = vec![0; self.invocations.len() / self.subgroup_size];
        active.iter().for_each(|thread| counts[thread / self.subgroup_size] += 1);
        match counts.into_iter().all(|count| count % self.subgroup_size == 0) {
            true => Ok(()),
            false => Err("a part of a subgroup is elsewhere".into()),
        }
    }

    fn results(&mut self, thread: usize, inst: &Inst) -> Outcome<[u64; 4]> {
        let mut args = [0; 5];
        (0..).zip(&inst.args).for_each(|(index, &arg)| args[index] = self.get(thread, arg));
        let own = &mut self.invocations[thread];
        let result = match inst.op {
            Op::Scalar(op) => {
                let ty = self.function[inst.args[0]].ty;
                op.evaluate(ty, [args[0], args[1], args[2]]).unwrap_or(NOISE & inst.known.possible)
            }
            Op::Part(part) => own.values[inst.args[0]][usize::from(part)],
            Op::Get(var) => {
                own.vars[var] & if own.vars[var] == NOISE { inst.known.possible } else { !0 }
            }
            Op::Set(var) => std::mem::replace(&mut own.vars[var], args[0]),
            Op::Fence(_) => 0,
            Op::Subgroup(op) => return Ok(self.subgroup(thread, op, &inst.args)),
            op => match op.access() {
                Some(access) => return self.memory(thread, op, access, args),
                None => panic!("this device has no {op:?}"),
            },
        };
        Ok([result, 0, 0, 0])
    }

    fn subgroup(&self, thread: usize, op: SubgroupOp, args: &[Value]) -> [u64; 4] {
        let first = thread - thread % self.subgroup_size;
        let mut offers = (first..first + self.subgroup_size).map(|other| self.get(other, args[0]));
        let mut results = [0; 4];
        match op {
            SubgroupOp::Shuffle => {
                results[0] = offers.nth(self.get(thread, args[1]) as usize).unwrap_or(NOISE)
            }
            SubgroupOp::Ballot => offers
                .enumerate()
                .for_each(|(lane, truth)| results[lane / 32] |= truth << (lane % 32)),
            SubgroupOp::Reduce(combine) => {
                results[0] =
                    offers.reduce(|a, b| combined(combine, Ty::B32, a, b)).unwrap_or(NOISE);
            }
        }
        results
    }

    fn memory(
        &mut self,
        thread: usize,
        op: Op,
        access: Access,
        args: [u64; 5],
    ) -> Outcome<[u64; 4]> {
        let Space::Array(area) = access.space else { panic!("{access:?} is not placed") };
        let (start, size) = (args[0] as usize * access.size() as usize, access.size() as usize);
        if access.order == Order::Acquire {
            // It may order any of the accesses so far.
            self.races.forget();
        }
        if matches!(area, Area::Shared | Area::Exchange | Area::Scratch) {
            let touch = Touch {
                thread,
                subgroup: thread / self.subgroup_size,
                subgroup_barriers: self.invocations[thread].subgroup_barriers,
                writes: !matches!(op, Op::Load(_)),
                is_atomic: access.order != Order::Weak,
            };
            (start..start + size).try_for_each(|byte| self.races.note(area, byte, touch))?;
        }
        let bytes = match area {
            Area::Pointer(_) | Area::Heap(_) => Some(&mut self.dispatch.heap),
            Area::Private => Some(&mut self.invocations[thread].private),
            _ => self.areas.get_mut(&area),
        };
        let bytes = bytes.and_then(|bytes| bytes.get_mut(start..start + size));
        let bytes = bytes.ok_or_else(|| format!("byte {start} is outside {area:?}"))?;
        let mut olds = [0; 4];
        for (index, element) in bytes.chunks_mut(access.bytes.into()).enumerate() {
            let old = element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            let new = match op {
                Op::Load(_) => old,
                Op::Store(_) | Op::Atomic(_, AtomicOp::Swap) => args[1 + index],
                Op::Atomic(_, AtomicOp::Combine(combine)) => {
                    combined(combine, access.ty(), old, args[1])
                }
                Op::Atomic(_, AtomicOp::CompareSwap) => {
                    if old == args[1] {
                        args[2]
                    } else {
                        old
                    }
                }
                _ => panic!("this device has no {op:?}"),
            };
            element.copy_from_slice(&new.to_le_bytes()[..access.bytes.into()]);
            olds[index] = old;
        }
        Ok(olds)
    }
}

fn combined(combine: Combine, ty: Ty, a: u64, b: u64) -> u64 {
    combine.scalar().evaluate(ty, [a, b, 0]).expect("a combination is always defined")
}
