//! Which functions a kernel can reach, directly or through a pointer.

use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashSet;

use super::inlining::{Copies, Plan};
use crate::front::link::{ItemId, Program};
use crate::front::syntax::ast::{Initializer, Instruction, Item, Operand, OperandKind, Statement};

/// The operands of `call (results), target, (arguments), prototype`.
pub(super) struct CallSyntax<'a> {
    pub(super) results: &'a [Operand],
    pub(super) target: &'a Operand,
    pub(super) arguments: &'a [Operand],
}

impl<'a> CallSyntax<'a> {
    pub(super) fn parse(operands: &'a [Operand]) -> Option<Self> {
        let list = |operand: Option<&'a Operand>| match &operand?.kind {
            OperandKind::List(items) => Some(&items[..]),
            _ => None,
        };
        let results = list(operands.first());
        let mut rest = operands[usize::from(results.is_some())..].iter();
        let (target, arguments) = (rest.next()?, list(rest.next()));
        Some(Self {
            results: results.unwrap_or_default(),
            target,
            arguments: arguments.unwrap_or_default(),
        })
    }
}

pub(super) struct CallGraph {
    pub(super) plan: Plan,
    /// The functions whose address is taken anywhere, once an indirect call has asked.
    addressed: Option<Vec<ItemId>>,
}

pub(super) fn instructions(program: &Program, id: ItemId) -> impl Iterator<Item = &Instruction> {
    program.function(id).body.iter().flatten().filter_map(|statement| match statement {
        Statement::Instruction(instruction) => Some(instruction),
        _ => None,
    })
}

fn function_named(program: &Program, unit: u32, name: &str) -> Option<ItemId> {
    program
        .resolve(unit, name)
        .filter(|(_, item)| matches!(item, Item::Function(_)))
        .map(|(id, _)| id)
}

impl CallGraph {
    pub(super) fn new(program: &Program, kernel: ItemId) -> Self {
        let mut this = Self { plan: Plan::default(), addressed: None };
        // Each edge counts its call sites.
        let mut graph: DiGraphMap<ItemId, usize> = DiGraphMap::new();
        let mut pending = vec![graph.add_node(kernel)];
        while let Some(caller) = pending.pop() {
            let calls = instructions(program, caller)
                .filter(|instruction| instruction.opcode.text == "call");
            for call in calls.filter_map(|call| CallSyntax::parse(&call.operands)) {
                let direct = match &call.target.kind {
                    OperandKind::Name(name) => function_named(program, caller.unit, name),
                    _ => None,
                };
                for callee in direct
                    .map_or_else(|| this.indirect_targets(program, &call), |callee| vec![callee])
                {
                    pending.extend((!graph.contains_node(callee)).then_some(callee));
                    let sites = graph.edge_weight(caller, callee).copied().unwrap_or(0);
                    graph.add_edge(caller, callee, sites + 1);
                }
            }
        }
        this.plan = Plan::new(program, &graph);
        this
    }

    /// The kernel, and every function that it may call, in the order of the text.
    pub(super) fn functions(&self) -> Vec<ItemId> {
        let mut functions: Vec<ItemId> = self.plan.copies.keys().copied().collect();
        functions.sort();
        functions
    }

    /// A function that the survey missed, since a register hid its name, is taken to be recursive.
    pub(super) fn copies(&self, function: ItemId) -> Copies {
        self.plan.copies.get(&function).copied().unwrap_or(Copies::Recursive)
    }

    /// The functions that an indirect call may reach, by the numbers of its operands.
    pub(super) fn indirect_targets(&mut self, program: &Program, call: &CallSyntax) -> Vec<ItemId> {
        let fits = |id: &&ItemId| {
            let signature = &program.function(**id).signature;
            (signature.results.len(), signature.parameters.len())
                == (call.results.len(), call.arguments.len())
        };
        self.addressed
            .get_or_insert_with(|| addressed_functions(program))
            .iter()
            .filter(fits)
            .copied()
            .collect()
    }
}

fn addressed_functions(program: &Program) -> Vec<ItemId> {
    let mut addressed = FxHashSet::default();
    for (id, item) in program.items() {
        let mut initializers = Vec::new();
        let mut names = Vec::new();
        match item {
            Item::Variable(variable) => initializers.extend(&variable.initializer),
            Item::Function(function) => {
                for statement in function.body.iter().flatten() {
                    match statement {
                        Statement::Variable(variable) => initializers.extend(&variable.initializer),
                        Statement::Instruction(instruction)
                            if instruction.opcode.text != "call" =>
                        {
                            names.extend(instruction.operands.iter().filter_map(|operand| {
                                match &operand.kind {
                                    OperandKind::Name(name) => Some(name),
                                    _ => None,
                                }
                            }));
                        }
                        _ => {}
                    }
                }
            }
            Item::Alias { .. } => {}
        }
        while let Some(initializer) = initializers.pop() {
            match initializer {
                Initializer::List(items) => initializers.extend(items),
                Initializer::Address(address) => names.push(&address.symbol.text),
                _ => {}
            }
        }
        addressed
            .extend(names.into_iter().filter_map(|name| function_named(program, id.unit, name)));
    }
    let is_callable =
        |id: &ItemId| !program.function(*id).is_kernel && program.function(*id).body.is_some();
    let mut addressed: Vec<ItemId> = addressed.into_iter().filter(is_callable).collect();
    addressed.sort();
    addressed
}
