//! How a value depends on the thread's lane: bit by bit for any value, and exactly for one that is
//! computed from the thread's index alone.
//!
//! | value            | bits that vary in a warp | bits that are the index's own |
//! | ---------------- | ------------------------ | ----------------------------- |
//! | `tid`            | the low five             | all                           |
//! | `tid ^ 1`        | the low five             | all but the lowest            |
//! | `tid + 64 * n`   | the low five             | none                          |
//! | `tid / 32`       | none                     | none                          |
//!
//! A branch on a value with no varying bits keeps the warp together. A shuffle from a lane whose upper
//! bits are the reader's own stays inside the reader's subgroup.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ir::{Function, Input, Inst, Op, Scalar, Value, low_mask};

pub(crate) const ALL_LANES: u32 = u32::MAX;
/// How deep an expression of the thread's index is followed.
const MAX_DEPTH: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LaneBits {
    /// The bits that may differ among the lanes of a warp.
    pub(crate) varying: u64,
    /// The bits that are sure to equal those of the thread's index.
    pub(crate) own: u64,
}

impl LaneBits {
    pub(crate) const UNIFORM: Self = Self { varying: 0, own: 0 };
    pub(crate) const UNKNOWN: Self = Self { varying: u64::MAX, own: 0 };
    pub(crate) const THREAD_INDEX: Self = Self { varying: 31, own: u64::MAX };

    /// What the few operations that lead up to a value show.
    pub(crate) fn of(function: &Function, value: Value) -> Self {
        fn within(function: &Function, value: Value, depth: u32) -> LaneBits {
            let inst = &function[value];
            match inst.op {
                Op::Input(Input::ThreadIndex) => LaneBits::THREAD_INDEX,
                op if op.is_unpinned() => LaneBits::UNIFORM,
                Op::Scalar(op) if depth > 0 => {
                    LaneBits::of_scalar(function, op, inst, |arg| within(function, arg, depth - 1))
                }
                _ => LaneBits::UNKNOWN,
            }
        }
        within(function, value, MAX_DEPTH / 2)
    }

    /// What holds of the result of `inst`, which does `op`, given what holds of each operand.
    pub(crate) fn of_scalar(
        function: &Function,
        op: Scalar,
        inst: &Inst,
        of_operand: impl Fn(Value) -> Self,
    ) -> Self {
        use Scalar::*;
        let mut operands = [Self::UNIFORM; 3];
        operands.iter_mut().zip(&inst.args).for_each(|(bits, &arg)| *bits = of_operand(arg));
        let [a, b, c] = operands;
        let (first, last) = (inst.args[0], inst.args[inst.args.len() - 1]);
        let (in_a, in_b) = (function[first].known.possible, function[last].known.possible);
        let constant = function.as_constant(last);
        let own = match op {
            And => a.own & constant.unwrap_or(0),
            Or | Xor => a.own & !in_b | b.own & !in_a,
            Add if in_a & in_b == 0 => a.own & !in_b | b.own & !in_a,
            Select => b.own & c.own,
            _ => 0,
        };

        // Where only the low bits of one operand vary, the lanes' values lie in one aligned group. No
        // multiple of the group's size splits it.
        let any = a.varying | b.varying | c.varying;
        let group = low_mask(64 - any.leading_zeros());
        let (other, is_first) = if b.varying == 0 { (last, true) } else { (first, false) };
        let is_grouped = (a.varying == 0 || b.varying == 0) && group < function[first].ty.mask();
        let starts_group = is_grouped && function[other].known.possible & group == 0;
        let ends_group =
            is_grouped && function.as_constant(other).is_some_and(|bits| bits & group == group);
        let amount = constant.filter(|&amount| amount < inst.ty.bits().into());
        let varying = match (op, amount) {
            _ if any == 0 => 0,
            (And | Or | Xor | Not, _) => any,
            (Add, _) if starts_group => any,
            (RemU, _) if starts_group && is_first => group,
            (DivU, _) if starts_group && is_first => 0,
            (ShrU, Some(amount)) => any >> amount,
            (ShrS, Some(amount)) if is_grouped => any >> amount,
            (LtU | LtS, _) if (starts_group && is_first) || (ends_group && !is_first) => 0,
            (LeU | LeS, _) if (ends_group && is_first) || (starts_group && !is_first) => 0,
            _ => u64::MAX,
        };
        Self { varying: varying & inst.known.possible, own }
    }
}

/// Computes, for every thread of the block, the values that depend on its index alone.
pub(crate) struct LaneValues<'a> {
    function: &'a Function,
    threads: u32,
    known: FxHashMap<Value, Option<Rc<[u64]>>>,
}

impl<'a> LaneValues<'a> {
    pub(crate) fn new(function: &'a Function, threads: u32) -> Self {
        Self { function, threads, known: FxHashMap::default() }
    }

    /// The value in each thread.
    pub(crate) fn table(&mut self, value: Value) -> Option<Rc<[u64]>> {
        self.evaluate(value, MAX_DEPTH)
    }

    fn evaluate(&mut self, value: Value, depth: u32) -> Option<Rc<[u64]>> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let function = self.function;
        let inst = &function[value];
        let results = match inst.op {
            Op::Const(bits) => Some(vec![bits; self.threads as usize].into()),
            Op::Input(Input::ThreadIndex) => Some((0..self.threads.into()).collect()),
            Op::Scalar(op) if depth > 0 => {
                let operands: Option<Vec<_>> =
                    inst.args.iter().map(|&arg| self.evaluate(arg, depth - 1)).collect();
                operands.and_then(|operands| {
                    let of_thread = |thread: usize| {
                        std::array::from_fn(|index| {
                            operands.get(index).map_or(0, |all| all[thread])
                        })
                    };
                    (0..self.threads as usize)
                        .map(|thread| op.evaluate(function[inst.args[0]].ty, of_thread(thread)))
                        .collect()
                })
            }
            _ => None,
        };
        self.known.entry(value).or_insert(results).clone()
    }

    /// The lanes in which a condition can have this value.
    pub(crate) fn lanes_where(&mut self, condition: Value, truth: bool) -> u32 {
        self.lanes_where_parts(condition, truth, 3)
    }

    /// Takes a condition apart, to this depth, where only some of its terms can be computed.
    fn lanes_where_parts(&mut self, condition: Value, truth: bool, depth: u32) -> u32 {
        if let Some(results) = self.evaluate(condition, MAX_DEPTH) {
            return (0..)
                .zip(&*results)
                .filter(|&(_, &result)| (result != 0) == truth)
                .fold(0, |lanes, (thread, _)| lanes | 1 << (thread % 32));
        }
        match self.function.operands_of(condition, if truth { Scalar::And } else { Scalar::Or }) {
            Some([a, b]) if depth > 0 => {
                self.lanes_where_parts(a, truth, depth - 1)
                    & self.lanes_where_parts(b, truth, depth - 1)
            }
            _ => ALL_LANES,
        }
    }

    /// Each of the `readers`, in every warp, with the lane that it reads.
    pub(crate) fn partners(&mut self, lane: Value, readers: u32) -> Option<Vec<(u32, u32)>> {
        let sources = self.evaluate(lane, MAX_DEPTH)?;
        let pairs = (0..).zip(&*sources).map(|(thread, &source)| (thread % 32, source as u32 % 32));
        Some(pairs.filter(|(reader, _)| readers >> reader & 1 == 1).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Build, Builder};

    #[test]
    fn the_table_of_examples_holds() {
        let mut b = Builder::new();
        let (thread, n) = (b.input(Input::ThreadIndex), b.input(Input::Argument(0)));
        let scaled = b.mul(n, 64);
        let values = [b.xor(thread, 1), b.add(thread, scaled), b.div_u(thread, 32)];
        let found = values.map(|value| LaneBits::of(&b.function, value));
        assert_eq!(found.map(|bits| (bits.varying, bits.own as u32)), [(31, !1), (31, 0), (0, 0)]);
    }

    #[test]
    fn claims_about_bits_hold_of_the_exact_values() {
        use Scalar::*;
        let mut random = fastrand::Rng::with_seed(1);
        let ops = [Add, Sub, And, Or, Xor, Shl, ShrU, ShrS, DivU, RemU, MinU, LtU, LeU, LtS, LeS];
        let numbers = [1, 3, 5, 7, 8, 16, 31, 32, 63, 64, 96, 100, 1 << 31, !31, !0];
        for _ in 0..3000 {
            let mut b = Builder::new();
            let mut values = vec![b.input(Input::ThreadIndex)];
            for _ in 0..4 {
                let number = b.word(random.choice(numbers).unwrap());
                let other =
                    if random.u8(..4) == 0 { *random.choice(&values).unwrap() } else { number };
                let mut operands = [values[values.len() - 1], other];
                operands.rotate_left(random.usize(..4) / 3);
                let result = b.scalar(random.choice(ops).unwrap(), &operands);
                let bits = LaneBits::of(&b.function, result);
                let Some(exact) = LaneValues::new(&b.function, 128).evaluate(result, MAX_DEPTH)
                else {
                    break;
                };
                for (thread, &value) in exact.iter().enumerate() {
                    assert_eq!((value ^ exact[thread & !31]) & !bits.varying, 0, "{}", b.function);
                    assert_eq!((value ^ thread as u64) & bits.own, 0, "{}", b.function);
                }
                if b.ty(result) == b.ty(number) {
                    values.push(result);
                }
            }
        }
    }
}
