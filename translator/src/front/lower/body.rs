//! Lowers the statements of one function: scopes, declarations, labels and guards.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::lines::Chains;
use super::scope::{Register, Scopes};
use super::{Binding, Home, Lowering, Type, table};
use crate::Problem;
use crate::front::link::{ItemId, layout};
use crate::front::syntax::ast::{Instruction, Item, Name, Space, Statement, Variable};
use crate::ir::{Block, Build, Slot, Storage, Terminator, Value, Var};

/// CUDA allows a thread 512 KB in all.
const MAX_LOCAL_BYTES: u64 = 1 << 20;

/// One copy of a function, while it is lowered.
pub(super) struct Frame<'a> {
    pub(super) function: ItemId,
    scopes: Scopes<'a>,
    declarations: u32,
    /// The variable for each declaration, index and part of a register.
    pub(super) registers: FxHashMap<(u32, u32, u8), Var>,
    /// The variables that are read in another block than the one that wrote them.
    pub(super) carried: BTreeSet<Var>,
    /// Where `ret` goes; nowhere, in a kernel.
    pub(super) exit: Option<Block>,
    /// Present in a recursive function, whose variables lie on the stack.
    pub(super) activation: Option<super::stack::Activation>,
}

impl Frame<'_> {
    pub(super) fn new(function: ItemId) -> Self {
        Self {
            function,
            scopes: Scopes::default(),
            declarations: 0,
            registers: FxHashMap::default(),
            carried: BTreeSet::new(),
            exit: None,
            activation: None,
        }
    }
}

/// The labels of each scope, in the order in which the scopes open.
fn labels_by_scope(body: &[Statement]) -> Vec<Vec<&Name>> {
    let mut labels = vec![Vec::new()];
    let mut open = vec![0];
    for statement in body {
        match statement {
            Statement::Open => {
                open.push(labels.len());
                labels.push(Vec::new());
            }
            Statement::Close => drop(open.pop()),
            Statement::Label(name) => labels[open.last().copied().unwrap_or(0)].push(name),
            _ => {}
        }
    }
    labels
}

/// Whether it is another `tcgen05.mma`, or the kind of arithmetic that makes one's operands.
fn may_pass_products(instruction: &Instruction) -> bool {
    match &*instruction.opcode.text {
        "tcgen05" => instruction.modifiers.iter().any(|modifier| modifier.text == "mma"),
        "mov" | "add" | "and" | "or" | "shl" | "shr" | "bfe" | "cvt" | "setp" => true,
        _ => false,
    }
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn lower_statements(&mut self, body: &'a [Statement]) {
        let mut labels = labels_by_scope(body).into_iter();
        let mut open_scope = |l: &mut Self| {
            l.frame.scopes.open();
            for label in labels.next().unwrap_or_default() {
                let block = l.add_block();
                l.bind(label, None, Binding::Label(block));
            }
        };
        open_scope(self);
        let (mut new_source_line, mut chains) = (Some(None), Chains::default());
        for statement in body {
            match statement {
                Statement::Open => open_scope(self),
                Statement::Close => self.frame.scopes.close(),
                Statement::Variable(variable) => drop(self.declare(variable)),
                Statement::Label(name) => {
                    self.finish_products();
                    if let Some(Binding::Label(block)) = self.lookup(&name.text) {
                        self.jump(block, &[]);
                        self.enter(block);
                    }
                }
                Statement::Instruction(instruction) => {
                    if !self.issued.is_empty() && !may_pass_products(instruction) {
                        self.finish_products();
                    }
                    self.position = instruction.opcode.span.start;
                    if let Some(line) = new_source_line.take() {
                        self.source_lines.0.insert(self.b.position, line);
                    }
                    self.lower_instruction(instruction);
                }
                &Statement::Loc { file, line, column, inlined_at } => {
                    new_source_line = Some(Some(chains.follow(
                        self.frame.function.unit,
                        [file, line, column],
                        inlined_at,
                    )))
                }
                Statement::BranchTargets { name, targets } => {
                    self.bind(name, None, Binding::BranchTargets(targets))
                }
                // An indirect call goes to whichever function has the address, so these add nothing.
                Statement::CallPrototype { .. } | Statement::CallTargets { .. } => {}
            }
        }
        self.finish_products();
        self.frame.scopes.close();
        self.leave_function();
    }

    fn lower_instruction(&mut self, instruction: &'a Instruction) {
        let (row, inst) = match table::find(instruction) {
            Ok(found) => found,
            Err(refusal) => return self.refusals.push(refusal),
        };
        if let Some(policy) = inst.cache_policy {
            self.read(policy, Type::U64);
        }
        if instruction.guard.is_none() || row.takes_guard {
            return (row.meaning)(self, &inst);
        }
        let condition = self.guard_of(instruction);
        let [guarded, after] = [(); 2].map(|()| self.add_block());
        self.branch_to(condition, guarded, after);
        self.switch_to(guarded);
        self.is_guarded = true;
        (row.meaning)(self, &inst);
        self.is_guarded = false;
        self.jump(after, &[]);
        self.switch_to(after);
    }

    /// Whether the thread runs the instruction.
    pub(crate) fn guard_of(&mut self, instruction: &Instruction) -> Value {
        let Some(guard) = &instruction.guard else { return self.boolean(true) };
        let truth = self.read_guard(&guard.predicate);
        if guard.negated { self.not(truth) } else { truth }
    }

    /// Ends the block. Whatever follows it before a label is never reached.
    pub(super) fn divert(&mut self, end: Terminator) {
        self.end(end);
        let unreached = self.add_block();
        self.switch_to(unreached);
    }

    pub(super) fn leave_function(&mut self) {
        self.divert(
            self.frame.exit.map_or(Terminator::Return, |exit| Terminator::Jump(exit.into())),
        );
    }

    pub(super) fn bind(&mut self, name: &'a Name, range: Option<u32>, binding: Binding<'a>) {
        if !self.frame.scopes.declare(&name.text, range, binding) && name.text != "_" {
            self.invalid(format!("`{}` is defined twice in one scope", name.text), name.span);
        }
    }

    pub(super) fn declare(&mut self, variable: &'a Variable) -> Binding<'a> {
        let binding = match variable.space {
            Space::Reg => {
                if !variable.dimensions.is_empty() {
                    self.refuse(
                        Problem::unsupported("an array of registers", None),
                        variable.name.span,
                    );
                }
                self.frame.declarations += 1;
                let (ty, declaration) = (layout::element_type(variable), self.frame.declarations);
                Binding::Register(Register { ty, lanes: variable.lanes, declaration, index: 0 })
            }
            Space::Local | Space::Param => {
                Binding::Variable(variable, self.allocate_local(variable))
            }
            _ => static_binding(variable),
        };
        match variable.range {
            Some(_) if variable.space != Space::Reg => {
                self.refuse(
                    Problem::unsupported("a range of variables in memory", None),
                    variable.name.span,
                );
            }
            range => self.bind(&variable.name, range, binding),
        }
        binding
    }

    /// The variable's bytes, or none if there are more than `limit`.
    pub(super) fn size_of(&mut self, variable: &Variable, limit: u64) -> u32 {
        layout::size(variable, limit).map_err(|refusal| self.refusals.push(refusal)).unwrap_or(0)
            as u32
    }

    fn local_storage(&mut self, variable: &Variable) -> Storage {
        let mut size = self.size_of(variable, MAX_LOCAL_BYTES);
        if variable.space == Space::Param {
            size = size.next_multiple_of(4);
        }
        let align = layout::alignment(variable).clamp(size.next_power_of_two().min(16), 4096);
        Storage { name: variable.name.text.as_str().into(), size, align }
    }

    pub(super) fn add_slot(&mut self, variable: &Variable) -> Slot {
        let storage = self.local_storage(variable);
        self.function.slots.push(storage)
    }

    fn allocate_local(&mut self, variable: &Variable) -> Home {
        let Storage { size, align, .. } = self.local_storage(variable);
        match &mut self.frame.activation {
            Some(activation) => Home::Frame(activation.reserve(size, align)),
            None => Home::Slot(self.add_slot(variable)),
        }
    }

    /// What a name stands for here, if it is declared.
    pub(crate) fn lookup(&self, name: &str) -> Option<Binding<'a>> {
        self.frame.scopes.lookup(name).or_else(|| {
            match self.kernel.module.program.resolve(self.frame.function.unit, name)? {
                (id, Item::Function(_)) => Some(Binding::Function(id)),
                (_, Item::Variable(variable)) => Some(static_binding(variable)),
                (_, Item::Alias { .. }) => None,
            }
        })
    }
}

fn static_binding(variable: &Variable) -> Binding<'_> {
    if layout::is_reference(variable) {
        Binding::Reference(variable)
    } else {
        Binding::Variable(variable, Home::Static)
    }
}
