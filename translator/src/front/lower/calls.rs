//! Calls. A callee's body is lowered into the kernel's own graph: afresh for each call if it is
//! inlined, or else once, with a dispatch on return to the place that called it.
//!
//! Arguments and results travel as block parameters: a register as itself, a `.param` variable in
//! pieces of 4 or 8 bytes.

use rustc_hash::FxHashMap;

use super::body::Frame;
use super::call_graph::{CallGraph, CallSyntax, instructions};
use super::inlining::{Copies, MAX_SHARED_DEPTH};
use super::stack::Activation;
use super::{Binding, Fit, Home, Inst, Lowering, Type};
use crate::Problem;

use crate::front::Kernel;
use crate::front::link::{ItemId, layout};
use crate::front::syntax::ast::{self, Operand, OperandKind, Variable};
use crate::ir::{Access, Block, Build, Edge, Terminator, Ty, Value};
use crate::manifest::status::SiteKind;

const MAX_PARAMETER_BYTES: u64 = 1 << 16;
/// Past this, a kernel is refused, not left to exhaust the memory.
const MAX_INSTRUCTIONS: usize = 20_000_000;

pub(super) struct Calls {
    pub(super) graph: CallGraph,
    instances: Vec<Instance>,
    /// The one instance of each function that is not inlined.
    shared: FxHashMap<ItemId, usize>,
}

/// One copy of a function.
struct Instance {
    function: ItemId,
    /// Takes the caller's number, then the arguments.
    entry: Block,
    /// The blocks that take the results, by the caller's number.
    callers: Vec<Block>,
}

impl Calls {
    pub(super) fn new(kernel: &Kernel, start: Block) -> Self {
        Self {
            graph: CallGraph::new(&kernel.module.program, kernel.id),
            instances: vec![Instance { function: kernel.id, entry: start, callers: Vec::new() }],
            shared: FxHashMap::default(),
        }
    }
}

/// The types of the values that carry a parameter or result.
fn pieces(variable: &Variable) -> Vec<Ty> {
    let ty = layout::element_type(variable);
    match layout::size(variable, MAX_PARAMETER_BYTES).unwrap_or(0) as usize {
        _ if variable.space == ast::Space::Reg => {
            vec![ty.ty(); usize::from(variable.lanes) * ty.bits.div_ceil(64) as usize]
        }
        size if size % 8 == 0 => vec![Ty::B64; size / 8],
        size => vec![Ty::B32; size.div_ceil(4)],
    }
}

impl<'a> Lowering<'a, '_> {
    /// Lowers the kernel, and each copy of a function that it comes to need.
    pub(super) fn lower_functions(&mut self) {
        let kernel = self.kernel.syntax;
        if self.calls.graph.plan.depth > MAX_SHARED_DEPTH {
            let what = "the nesting of functions that are each called too often to inline";
            return self
                .refuse(Problem::too_large(what, MAX_SHARED_DEPTH as u64), kernel.name.span);
        }
        self.enter(self.calls.instances[0].entry);
        for (index, parameter) in kernel.signature.parameters.iter().enumerate() {
            let home = Home::Argument(self.kernel.parameters[index].offset);
            self.bind(&parameter.name, None, Binding::Variable(parameter, home));
        }
        self.lower_statements(kernel.body.as_deref().unwrap_or_default());
        let mut returns = Vec::new();
        while returns.len() + 1 < self.calls.instances.len() {
            if self.function.insts.len() > MAX_INSTRUCTIONS {
                let problem = Problem::too_large(
                    "the number of operations after inlining",
                    MAX_INSTRUCTIONS as u64,
                );
                return self.refuse(problem, kernel.name.span);
            }
            returns.push(self.lower_instance(returns.len() + 1));
        }
        for (instance, (block, caller, results)) in self.calls.instances[1..].iter().zip(returns) {
            let edges: Vec<Edge> =
                instance.callers.iter().map(|&to| Edge { to, args: results.clone() }).collect();
            self.b.switch_to(block);
            self.b.jump_table(caller, &edges);
        }
    }

    /// Gives the block that returns, the caller's number there, and the results.
    fn lower_instance(&mut self, index: usize) -> (Block, Value, Vec<Value>) {
        let Instance { function: id, entry, .. } = self.calls.instances[index];
        let function = self.kernel.module.program.function(id);
        let [start, exit] = [(); 2].map(|()| self.add_block());
        self.frame = Frame::new(id);
        self.frame.exit = Some(exit);
        self.position = function.name.span.start;
        let copies = self.calls.graph.copies(id);
        if copies == Copies::Recursive {
            self.frame.activation = Some(Activation::default());
        }
        // A variable that is live across a call to a shared copy is live all through that copy.
        let moves_stack = copies == Copies::Recursive
            || instructions(&self.kernel.module.program, id)
                .any(|instruction| instruction.opcode.text == "alloca");
        let (caller, base) = (self.add_var(Ty::B32), self.add_var(Ty::B32));
        self.frame.carried.extend([caller, base]);
        self.stack.frame_base = base;

        self.enter(start);
        let mut given = self.function[entry].params.clone().into_iter();
        given.next().into_iter().for_each(|number| self.set(caller, number));
        for parameter in &function.signature.parameters {
            self.declare(parameter);
            let values: Vec<Value> = given.by_ref().take(pieces(parameter).len()).collect();
            self.write_pieces(&operand_for(parameter), parameter, Fit::Exact, &values);
        }
        for result in &function.signature.results {
            self.declare(result);
        }
        self.lower_statements(function.body.as_deref().unwrap_or_default());
        self.enter(exit);
        let results = function
            .signature
            .results
            .iter()
            .flat_map(|result| self.read_pieces(&operand_for(result), result, Fit::Exact))
            .collect();
        if moves_stack {
            self.pop_frame();
        }
        let caller = if copies == Copies::Inlined { self.word(0) } else { self.get(caller) };
        let returning = (self.block(), caller, results);

        self.enter(entry);
        if moves_stack {
            self.push_frame();
        }
        self.jump(start, &[]);
        returning
    }

    pub(super) fn lower_call(&mut self, inst: &Inst<'a>) {
        let Some(call) = CallSyntax::parse(inst.operands) else {
            return self.invalid("`call` names no function", inst.syntax.span());
        };
        if let OperandKind::Name(name) = &call.target.kind
            && let Some(Binding::Function(callee)) = self.lookup(name)
        {
            return self.call(callee, &call, Fit::OrWider);
        }
        let is_short = self.register_type(call.target).is_some_and(|ty| ty.bits == 32);
        let width = if is_short { Type::U32 } else { Type::U64 };
        let address = self.read(call.target, width);
        let (program, after) = (&self.kernel.module.program, self.add_block());
        for callee in self.calls.graph.indirect_targets(program, &call) {
            let signature = &program.function(callee).signature;
            let declared = signature.parameters.iter().chain(&signature.results);
            if !call
                .arguments
                .iter()
                .chain(call.results)
                .zip(declared)
                .all(|(operand, variable)| self.can_pass(operand, variable))
            {
                continue;
            }
            let [taken, other] = [(); 2].map(|()| self.add_block());
            let is_callee = self.b.eq(address, callee.function_address(program));
            self.branch_to(is_callee, taken, other);
            self.enter(taken);
            // The operands answer to the prototype, whose kinds may not be the callee's.
            self.call(callee, &call, Fit::WideEnough);
            self.jump(after, &[]);
            self.enter(other);
        }
        self.fault(SiteKind::BadCall, &[]);
        self.enter(after);
    }

    /// Reports this instruction, and ends the thread.
    pub(super) fn fault(&mut self, kind: SiteKind, detail: &[Value]) {
        let always = self.boolean(true);
        self.fault_if(always, kind, detail);
        self.divert(Terminator::Return);
    }

    fn call(&mut self, id: ItemId, call: &CallSyntax, fit: Fit) {
        let callee = self.kernel.module.program.function(id);
        let (name, signature, span) = (&callee.name.text, &callee.signature, call.target.span);
        let counts = [
            (call.arguments, &signature.parameters, "arguments"),
            (call.results, &signature.results, "results"),
        ];
        if let Some((given, wanted, what)) =
            counts.iter().find(|(given, wanted, _)| given.len() != wanted.len())
        {
            return self.invalid(
                format!("`{name}` has {} {what}, not {}", wanted.len(), given.len()),
                span,
            );
        } else if callee.is_kernel {
            return self.invalid(format!("`{name}` is a kernel, and cannot be called"), span);
        }
        if signature.parameters.last().is_some_and(|last| last.dimensions.first() == Some(&None)) {
            let (what, advice) =
                (format!("a variadic call of {name}"), "pass a pointer to the arguments");
            return self.refuse(Problem::unsupported(what, Some(advice)), span);
        }
        let operands = call.arguments.iter().zip(&signature.parameters);
        let arguments: Vec<Value> = operands
            .flat_map(|(operand, parameter)| self.read_pieces(operand, parameter, fit))
            .collect();
        let result_types: Vec<Ty> = signature.results.iter().flat_map(pieces).collect();
        let mut results = match callee.body {
            Some(_) => self.jump_to_instance(id, arguments, &result_types),
            None => self.call_system(name, &arguments, &result_types, span),
        }
        .into_iter();
        for (operand, result) in call.results.iter().zip(&signature.results) {
            let values: Vec<Value> = results.by_ref().take(pieces(result).len()).collect();
            self.write_pieces(operand, result, fit, &values);
        }
    }

    fn jump_to_instance(
        &mut self,
        function: ItemId,
        mut args: Vec<Value>,
        results: &[Ty],
    ) -> Vec<Value> {
        let copies = self.calls.graph.copies(function);
        let index = self.calls.shared.get(&function).copied().unwrap_or(self.calls.instances.len());
        let caller = self.calls.instances.get(index).map_or(0, |instance| instance.callers.len());
        args.insert(0, self.word(caller as u32));
        if index == self.calls.instances.len() {
            let entry = self.add_block();
            for &arg in &args {
                let ty = self.ty(arg);
                self.function.add_param(entry, ty);
            }
            self.calls.instances.push(Instance { function, entry, callers: Vec::new() });
            self.calls.shared.extend((copies != Copies::Inlined).then_some((function, index)));
        }
        let [leaving, returned, after] = [(); 3].map(|()| self.add_block());
        self.jump(leaving, &[]);
        self.switch_to(leaving);
        self.b.jump(self.calls.instances[index].entry, &args);
        self.calls.instances[index].callers.push(returned);
        let results = results.iter().map(|&ty| self.function.add_param(returned, ty)).collect();
        self.switch_to(returned);
        self.jump(after, &[]);
        if let Some(activation) = &mut self.frame.activation {
            activation.calls.push((leaving, returned));
        }
        self.enter(after);
        results
    }

    fn passed_variable(&self, operand: &Operand) -> Option<(&'a Variable, Home)> {
        let OperandKind::Name(name) = &operand.kind else { return None };
        match self.lookup(name)? {
            Binding::Variable(variable, home) if variable.space == ast::Space::Param => {
                Some((variable, home))
            }
            _ => None,
        }
    }

    fn can_pass(&self, operand: &Operand, declared: &Variable) -> bool {
        match (self.passed_variable(operand), self.register_type(operand)) {
            (Some((variable, _)), _) => pieces(variable) == pieces(declared),
            (_, Some(ty)) => ty.ty() == layout::element_type(declared).ty(),
            _ => true,
        }
    }

    /// The access and the address for each piece of a `.param` variable that is passed as `declared`.
    fn piece_addresses(
        &mut self,
        operand: &Operand,
        declared: &Variable,
    ) -> Option<Vec<(Access, Value)>> {
        let (variable, home) = self.passed_variable(operand)?;
        let [given, wanted] =
            [variable, declared].map(|variable| self.size_of(variable, MAX_PARAMETER_BYTES));
        if given.div_ceil(4) != wanted.div_ceil(4) {
            self.invalid(
                format!("`{}` has {given} bytes, where {wanted} are needed", variable.name.text),
                operand.span,
            );
        }
        let (space, start) = self.variable_address(variable, home, operand.span)?;
        let piece = |(index, ty): (u64, Ty)| {
            let bytes = ty.bits().div_ceil(32) * 4;
            (Access::of(space, bytes as u8), self.add(start, index * u64::from(bytes)))
        };
        Some((0..).zip(pieces(declared)).map(piece).collect())
    }

    fn read_pieces(&mut self, operand: &Operand, declared: &Variable, fit: Fit) -> Vec<Value> {
        let values = match self.piece_addresses(operand, declared) {
            Some(pieces) => {
                pieces.into_iter().map(|(access, address)| self.load(access, address)[0]).collect()
            }
            None => self.read_vector(
                operand,
                layout::element_type(declared),
                declared.lanes.into(),
                fit,
            ),
        };
        self.checked_pieces(values, operand, declared)
    }

    fn checked_pieces(
        &mut self,
        values: Vec<Value>,
        operand: &Operand,
        declared: &Variable,
    ) -> Vec<Value> {
        let types = pieces(declared);
        if values.iter().map(|&value| self.ty(value)).eq(types.iter().copied()) {
            return values;
        }
        self.bad_operand::<()>("a `.param` variable", operand);
        types.into_iter().map(|ty| self.undef(ty)).collect()
    }

    fn write_pieces(&mut self, operand: &Operand, declared: &Variable, fit: Fit, values: &[Value]) {
        match self.piece_addresses(operand, declared) {
            Some(pieces) => {
                for ((access, address), &value) in pieces.into_iter().zip(values) {
                    self.store(access, address, &[value]);
                }
            }
            None if declared.space == ast::Space::Param
                && (values.len() != 1 || !declared.dimensions.is_empty()) =>
            {
                self.bad_operand::<()>("a `.param` variable", operand);
            }
            None => self.write_vector(operand, layout::element_type(declared), fit, values),
        }
    }
}

fn operand_for(variable: &Variable) -> Operand {
    Operand { kind: OperandKind::Name(variable.name.text.clone()), span: variable.name.span }
}
