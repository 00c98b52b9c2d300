//! From the syntax tree to the IR: one function for a kernel and all that it calls.
//!
//! Registers become variables, which `optimize` turns into values. An instruction's meaning reads
//! its operands through [`Lowering`], which checks them. A bad operand is recorded and read as an
//! undefined value, so that one pass finds every refusal.

mod addresses;
mod body;
mod call_graph;
mod calls;
mod cluster;
mod conformance;
mod inlining;
mod inst;
mod instructions;
mod kinds;
mod lines;
#[cfg(test)]
mod manual;
mod operands;
mod scope;
mod special;
mod stack;
mod system;
mod table;
mod warpgroups;
mod words;

use std::ops::{Deref, DerefMut};

use self::body::Frame;
use self::calls::Calls;
use self::cluster::ClusterBarrier;
pub(crate) use self::conformance::warnings;
pub(crate) use self::inst::Inst;
pub(crate) use self::kinds::Fit;
pub(crate) use self::lines::SourceLines;
pub(crate) use self::scope::{Binding, Home};
use self::stack::Stack;
pub(crate) use self::table::{Row, row};
pub(crate) use self::warpgroups::FIRST_WARPGROUP_BARRIER;
pub(crate) use self::words::{Modifier, Opcode};
use crate::Problem;
use crate::error::{Diagnostic, Span};
use crate::front::kernel::Kernel;
pub(crate) use crate::front::link::{Kind, Type};
use crate::front::references::References;
use crate::front::syntax::ast::Unit;
use crate::ir::{Block, Build, Builder, Event, Function, Id, Op, Slot, Ty, Value, Var};
use crate::manifest::status::SiteKind;

/// The state of lowering. It dereferences to the IR's builder.
pub(crate) struct Lowering<'a, 'kernel> {
    b: Builder,
    pub(crate) kernel: &'kernel Kernel<'a>,
    frame: Frame<'a>,
    calls: Calls,
    stack: Stack,
    /// Present where a thread may wait for something else between arriving at the cluster's
    /// barrier and waiting there.
    cluster_barrier: Option<ClusterBarrier>,
    carry: Var,
    /// Counts the reads of a clock, where the device has none.
    ticks: Var,
    /// What each variable is known to hold, if the entry is of this epoch.
    held: Vec<Option<(u32, Value)>>,
    /// Changes at each place that can be reached from elsewhere.
    epoch: u32,
    is_guarded: bool,
    issued: Vec<instructions::tensor::tensor_core::Issued>,
    /// The index of each shared variable, and the slot of each of the module's local ones, by where
    /// it is declared.
    shared: rustc_hash::FxHashMap<u32, u32>,
    module_locals: rustc_hash::FxHashMap<u32, Slot>,
    references: References,
    source_lines: SourceLines,
    /// The barriers that make `wgmma.wait_group` wait for the whole warpgroup.
    warpgroup_waits: Vec<(Block, Value)>,
    /// Whether shared addresses are swizzled.
    swizzles: bool,
    refusals: Vec<Diagnostic>,
}

/// What lowering gives.
pub(crate) struct Lowered {
    pub(crate) function: Function,
    pub(crate) references: References,
    pub(crate) source_lines: SourceLines,
}

/// The kernel's IR, or all its refusals in the order of the text.
pub(crate) fn lower(kernel: &Kernel) -> Result<Lowered, Vec<Diagnostic>> {
    let mut b = Builder::new();
    let (carry, ticks) = (b.add_var(Ty::Bool), b.add_var(Ty::B64));
    let start = b.add_block();
    let mut l = Lowering {
        stack: Stack::new(&mut b),
        b,
        frame: Frame::new(kernel.id),
        calls: Calls::new(kernel, start),
        cluster_barrier: None,
        kernel,
        carry,
        ticks,
        held: Vec::new(),
        epoch: 0,
        is_guarded: false,
        issued: Vec::new(),
        shared: Default::default(),
        module_locals: Default::default(),
        references: References::default(),
        source_lines: SourceLines::default(),
        warpgroup_waits: Vec::new(),
        swizzles: false,
        refusals: Vec::new(),
    };
    l.plan_cluster_barrier();
    l.lower_functions();
    l.leave_cluster_barrier_at_exits();
    l.drop_idle_warpgroup_waits();
    // Compilers count on swizzled tiles starting where the pattern does, and do not say so.
    if l.swizzles {
        l.function.shared.dynamic_align.iter_mut().for_each(|align| *align = 1024.max(*align));
    }
    l.enter(Block::entry());
    let (no, zero) = (l.boolean(false), l.constant(Ty::B64, 0));
    l.set(carry, no);
    l.set(ticks, zero);
    l.start_stack();
    l.start_cluster_barrier();
    l.start_tensor_memory();
    l.jump(start, &[]);

    let Lowering { b, references, source_lines, mut refusals, .. } = l;
    refusals.sort_by_key(|refusal| refusal.span.start);
    refusals.dedup_by_key(|refusal| refusal.span.start);
    if refusals.is_empty() {
        Ok(Lowered { function: b.function, references, source_lines })
    } else {
        Err(refusals)
    }
}

impl Deref for Lowering<'_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.b
    }
}

impl DerefMut for Lowering<'_, '_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl<'a> Lowering<'a, '_> {
    /// The translation unit of the current instruction.
    pub(crate) fn unit(&self) -> &'a Unit {
        &self.kernel.module.program.units[self.frame.function.unit as usize]
    }

    /// The number in the unit's target: 90 for `sm_90a`.
    pub(crate) fn arch(&self) -> u32 {
        self.unit().arch().unwrap_or(0)
    }

    pub(crate) fn refuse(&mut self, problem: Problem, span: Span) {
        self.refusals.push(problem.at(span));
    }

    pub(crate) fn invalid(&mut self, message: impl Into<String>, span: Span) {
        self.refuse(Problem::invalid(message), span);
    }

    /// Reports a trap at this instruction, and ends the thread, if `condition` holds.
    pub(crate) fn trap_if(&mut self, condition: Value) {
        self.fault_if(condition, SiteKind::Trap, &[]);
    }

    pub(crate) fn event(&mut self, event: Event, args: &[Value]) {
        if self.kernel.is_interpreted {
            self.push(Op::Event(event), Ty::Unit, args);
        }
    }

    /// `CC.CF`, a `Bool`.
    pub(crate) fn carry(&mut self) -> Value {
        self.fetch(self.carry)
    }

    pub(crate) fn set_carry(&mut self, carry: Value) {
        self.assign(self.carry, carry);
    }

    /// Moves to a block where nothing is known of the variables.
    fn enter(&mut self, block: Block) {
        self.switch_to(block);
        self.epoch += 1;
    }

    /// Reads a variable. Knowing its value at once lets instructions fold their constant operands.
    fn fetch(&mut self, var: Var) -> Value {
        match self.held.get(var.index()) {
            Some(&Some((epoch, value))) if epoch == self.epoch => value,
            _ => {
                let value = self.get(var);
                self.frame.carried.insert(var);
                self.hold(var, value);
                value
            }
        }
    }

    fn assign(&mut self, var: Var, value: Value) {
        self.set(var, value);
        self.hold(var, value);
    }

    fn hold(&mut self, var: Var, value: Value) {
        self.held.resize(self.held.len().max(var.index() + 1), None);
        self.held[var.index()] = (!self.is_guarded).then_some((self.epoch, value));
    }
}
