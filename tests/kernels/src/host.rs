//! Runs steps as the PTX ISA describes threads: each on its own, until it must wait for others.

use crate::code::{Action, Arg, Class, Collective, Label, Party, REGISTERS, Reg, Step, low_bits};
use crate::writer::{PASSED, RETURNED};
use crate::{Kernel, SLICE_BYTES};

/// On the host, an address is a byte's place in one array that has room for each space.
pub(crate) const TABLE: u64 = 0;
pub(crate) const DATA: u64 = 1 << 10;
pub(crate) const SHARED: u64 = 1 << 16;
pub(crate) const EXCHANGE: u64 = SHARED + (1 << 13);
const LOCAL: u64 = 1 << 17;
const STACK_BYTES: u64 = 1 << 10;
const FRAME_BYTES: u64 = 64;

#[derive(Clone)]
struct Frame {
    function: usize,
    next: usize,
    registers: Vec<u64>,
}

impl Frame {
    fn of(function: usize) -> Self {
        Self { function, next: 0, registers: vec![0; 4 * REGISTERS] }
    }
}

pub(crate) struct Thread<'a> {
    pub(crate) index: usize,
    pub(crate) block: usize,
    /// Empty once the thread has exited.
    frames: &'a mut Vec<Frame>,
    memory: &'a mut [u8],
}

fn place(reg: Reg) -> usize {
    reg.0 as usize * REGISTERS + reg.1
}

impl Thread<'_> {
    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the thread is live")
    }

    pub(crate) fn get(&self, arg: impl Into<Arg>) -> u64 {
        match arg.into() {
            Arg::Reg(reg) => self.frames[self.frames.len() - 1].registers[place(reg)],
            Arg::Number(number) => number,
        }
    }

    pub(crate) fn set(&mut self, reg: Reg, value: u64) {
        let bits = match reg.0 {
            Class::Truth => 1,
            Class::Word | Class::Address => 32,
            Class::Double => 64,
        };
        self.frame().registers[place(reg)] = low_bits(value, bits);
    }

    pub(crate) fn load(&self, address: u64, bytes: u64) -> u64 {
        let bytes = &self.memory[address as u32 as usize..][..bytes as usize];
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub(crate) fn store(&mut self, address: u64, bytes: u64, value: u64) {
        self.memory[address as u32 as usize..][..bytes as usize]
            .copy_from_slice(&value.to_le_bytes()[..bytes as usize]);
    }

    /// The address of the running function's local variable.
    pub(crate) fn local(&self) -> u64 {
        LOCAL + STACK_BYTES * self.index as u64 + FRAME_BYTES * self.frames.len() as u64
    }

    /// Runs to the next collective, or to the thread's exit.
    fn run<'k>(&mut self, functions: &'k [Vec<Step>]) -> Option<&'k Collective> {
        while let Some(frame) = self.frames.last_mut() {
            let steps = &functions[frame.function];
            let step = &steps[frame.next];
            frame.next += 1;
            if step.guard.is_some_and(|(reg, truth)| self.get(reg) != u64::from(truth)) {
                continue;
            }
            match &step.action {
                Action::Compute(compute) => compute(self),
                Action::Label(_) => {}
                Action::Jump(index, labels) => {
                    self.frame().next = find(steps, labels[self.get(*index) as usize]);
                }
                Action::Call(callee) => {
                    let (callee, values) = (self.get(*callee), PASSED.map(|reg| self.get(reg)));
                    self.frames.push(Frame::of(callee as usize));
                    PASSED.into_iter().zip(values).for_each(|(reg, value)| self.set(reg, value));
                }
                Action::Return if self.frames.len() > 1 => {
                    let values = RETURNED.map(|reg| self.get(reg));
                    self.frames.pop();
                    RETURNED.into_iter().zip(values).for_each(|(reg, value)| self.set(reg, value));
                }
                Action::Return | Action::Exit => self.frames.clear(),
                Action::Collective(collective) => return Some(collective),
            }
        }
        None
    }
}

fn find(steps: &[Step], label: Label) -> usize {
    let is_it = |step: &Step| matches!(step.action, Action::Label(found) if found == label);
    steps.iter().position(is_it).expect("every label is placed")
}

struct Waiting<'k> {
    collective: &'k Collective,
    /// The threads that it waits for, unless they exit.
    party: Vec<usize>,
    offer: u64,
}

impl<'k> Waiting<'k> {
    fn new(collective: &'k Collective, thread: &Thread, threads: usize) -> Self {
        let is_member = |&other: &usize| match collective.party {
            Party::Block => true,
            Party::First(count) => other < count,
            Party::Lanes(mask) => {
                other / 32 == thread.index / 32 && thread.get(mask) >> (other % 32) & 1 == 1
            }
        };
        let party: Vec<usize> = (0..threads).filter(is_member).collect();
        assert!(party.contains(&thread.index), "a thread is not in its own mask");
        Self { collective, party, offer: thread.get(collective.offer) }
    }

    fn meets(&self, other: &Self) -> bool {
        self.collective.kind == other.collective.kind && self.party == other.party
    }
}

/// The data buffer after the kernel.
pub(crate) fn evaluate(kernel: &Kernel) -> Vec<u8> {
    let threads = kernel.threads();
    let mut memory = vec![0; (LOCAL + STACK_BYTES * threads as u64) as usize];
    memory[TABLE as usize..][..kernel.table.len()].copy_from_slice(&kernel.table);
    memory[DATA as usize..][..kernel.data.len()].copy_from_slice(&kernel.data);
    for block in 0..kernel.blocks as usize {
        run_block(kernel, block, &mut memory);
    }
    memory[DATA as usize..][..kernel.blocks as usize * threads * SLICE_BYTES].to_vec()
}

fn run_block(kernel: &Kernel, block: usize, memory: &mut [u8]) {
    let threads = kernel.threads();
    let mut stacks = vec![vec![Frame::of(0)]; threads];
    let mut waiting: Vec<Option<Waiting>> = (0..threads).map(|_| None).collect();
    loop {
        for (index, frames) in stacks.iter_mut().enumerate() {
            if waiting[index].is_none() {
                let mut thread = Thread { index, block, frames, memory };
                let collective = thread.run(&kernel.functions);
                waiting[index] =
                    collective.map(|collective| Waiting::new(collective, &thread, threads));
            }
        }
        if waiting.iter().all(Option::is_none) {
            return;
        }
        let is_complete = |one: &&Waiting| {
            one.party
                .iter()
                .filter_map(|&other| waiting[other].as_ref())
                .all(|other| one.meets(other))
        };
        let complete = waiting.iter().flatten().find(is_complete).expect("no kernel deadlocks");
        let (party, mut offers) =
            (complete.party.clone(), vec![None; threads.next_multiple_of(32)]);
        for &index in &party {
            offers[index] = waiting[index].as_ref().map(|one| one.offer);
        }
        for index in party {
            let Some(Waiting { collective, .. }) = waiting[index].take() else { continue };
            let offers = match collective.party {
                Party::Lanes(_) => &offers[index & !31..][..32],
                _ => &offers,
            };
            (collective.finish)(
                &mut Thread { index, block, frames: &mut stacks[index], memory },
                offers,
            );
        }
    }
}
