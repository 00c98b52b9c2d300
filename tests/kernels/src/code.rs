//! Registers, and steps: each is a line of PTX beside what it means on the host.

use std::fmt;
use std::rc::Rc;

use crate::host::Thread;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Truth,
    Word,
    Double,
    /// As wide as the module's pointers. Never turned into data, since addresses are not stable.
    Address,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Reg(pub(crate) Class, pub(crate) usize);

/// Registers of each class in a function.
pub(crate) const REGISTERS: usize = 128;

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}{}", ['p', 'r', 'd', 'a'][self.0 as usize], self.1)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Arg {
    Reg(Reg),
    Number(u64),
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<u64> for Arg {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reg(reg) => reg.fmt(f),
            Self::Number(number) => (*number as i64).fmt(f),
        }
    }
}

/// Which threads agree on a value, or on being somewhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Block,
    Warp,
    Thread,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Label(pub(crate) usize);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

/// A step runs if the register has this truth.
pub(crate) type Guard = Option<(Reg, bool)>;

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) text: String,
    pub(crate) guard: Guard,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Compute(Rc<dyn Fn(&mut Thread)>),
    Label(Label),
    /// Goes to the label that the index picks.
    Jump(Arg, Vec<Label>),
    /// Calls the function whose number the operand holds.
    Call(Arg),
    Return,
    Exit,
    Collective(Collective),
}

#[derive(Clone)]
pub(crate) struct Collective {
    /// Threads meet where this is the same, be it at different steps.
    pub(crate) kind: String,
    pub(crate) party: Party,
    pub(crate) offer: Arg,
    pub(crate) finish: Rc<Finish>,
}

/// Takes what each lane of the warp, or thread of the block, offered if it took part.
pub(crate) type Finish = dyn Fn(&mut Thread, &[Option<u64>]);

#[derive(Clone, Copy)]
pub(crate) enum Party {
    Block,
    /// The first so many threads.
    First(usize),
    Lanes(Arg),
}

pub(crate) const fn low_bits(value: u64, bits: u32) -> u64 {
    value << (64 - bits) >> (64 - bits)
}

pub(crate) const fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}
