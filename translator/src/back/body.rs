//! One function: its regions, its variables, and the ids of its values.

use rustc_hash::FxHashMap;
use spirv::{FunctionControl, LoopControl, Op as Spv, SelectionControl, StorageClass};

use super::Emitter;
use super::writer::{Id, Section, text};
use crate::Feature;
use crate::ir::{Block, Function, IdMap, Op, Ty, Value, Var};
use crate::ir::{Node, Structured};

/// An emitted value. A number is an unsigned integer, unless a float operation gave it.
#[derive(Clone, Copy)]
pub(super) struct Emitted {
    pub(super) id: Id,
    pub(super) is_float: bool,
}

impl From<Id> for Emitted {
    fn from(id: Id) -> Self {
        Self { id, is_float: false }
    }
}

pub(super) struct Body<'e, 'a> {
    pub(super) e: &'e mut Emitter<'a>,
    pub(super) function: &'e Function,
    values: IdMap<Value, Option<Emitted>>,
    /// Each value as the type that it was not emitted with, if the cast dominates this point. The list has
    /// those values in order, so that a region's own can be forgotten after it.
    casts: IdMap<Value, Option<Id>>,
    cast_values: Vec<Value>,
    vars: IdMap<Var, Option<Id>>,
    /// What each variable was last seen to hold, in this block.
    contents: FxHashMap<Var, Id>,
    declarations: Section,
    /// The start of the first block, where inputs are read.
    prologue: Section,
    pub(super) code: Section,
    /// The merge block of the innermost loop.
    after_loop: Id,
    line: u32,
}

impl<'e, 'a> Body<'e, 'a> {
    /// A callee gives the value of the variable `result`.
    pub(super) fn emit(e: &'e mut Emitter<'a>, id: Id, tree: &'e Structured, result: Option<Var>) {
        let function = &tree.function;
        let mut body = Body {
            e,
            function,
            values: function.insts.table(None),
            casts: function.insts.table(None),
            cast_values: Vec::new(),
            vars: function.vars.table(None),
            contents: FxHashMap::default(),
            declarations: Section::default(),
            prologue: Section::default(),
            code: Section::default(),
            after_loop: 0,
            line: 0,
        };
        let result_ty = match result {
            Some(result) => body.ty(function.vars[result]),
            None => body.e.w.ty(Spv::TypeVoid, &[]),
        };
        let (mut signature, mut head) = (vec![result_ty], Section::default());
        for &param in &function[Block::entry()].params {
            let (ty, id) = (body.ty(function[param].ty), body.e.w.id());
            signature.push(ty);
            head.put(Spv::FunctionParameter, &[&[ty, id]]);
            body.values[param] = Some(id.into());
        }
        head.put(Spv::Label, &[&[body.e.w.id()]]);
        body.sequence(&tree.body);
        match result.map(|result| body.get(result)) {
            Some(value) => body.code.put(Spv::ReturnValue, &[&[value]]),
            None => body.code.put(Spv::Return, &[]),
        }
        let signature = body.e.w.ty(Spv::TypeFunction, &signature);
        let out = &mut body.e.functions;
        out.put(Spv::Function, &[&[result_ty, id, FunctionControl::NONE.bits(), signature]]);
        for section in [head, body.declarations, body.prologue, body.code] {
            out.0.extend(section.0);
        }
        out.put(Spv::FunctionEnd, &[]);
    }

    /// Returns whether control reaches the end.
    fn sequence(&mut self, nodes: &[Node]) -> bool {
        for node in nodes {
            match node {
                Node::Inst(value) => self.inst(*value),
                Node::If { condition, arms, .. } => self.selection(*condition, arms),
                Node::Loop(body) => self.repetition(body),
                Node::Break => {
                    self.code.put(Spv::Branch, &[&[self.after_loop]]);
                    return false;
                }
            }
        }
        true
    }

    fn label(&mut self, label: Id) {
        self.code.put(Spv::Label, &[&[label]]);
        self.line = 0;
        self.contents.clear();
    }

    fn block(&mut self, label: Id, nodes: &[Node], next: Id) {
        self.label(label);
        let outer_casts = self.cast_values.len();
        if self.sequence(nodes) {
            self.code.put(Spv::Branch, &[&[next]]);
        }
        self.cast_values.drain(outer_casts..).for_each(|value| self.casts[value] = None);
    }

    fn selection(&mut self, condition: Value, arms: &[Vec<Node>; 2]) {
        if arms.iter().all(Vec::is_empty) {
            return;
        }
        let (condition, merge) = (self.bits(condition), self.e.w.id());
        let labels = arms.each_ref().map(|arm| if arm.is_empty() { merge } else { self.e.w.id() });
        self.code.put(Spv::SelectionMerge, &[&[merge, SelectionControl::NONE.bits()]]);
        self.code.put(Spv::BranchConditional, &[&[condition], &labels]);
        for (arm, label) in arms.iter().zip(labels).filter(|&(_, label)| label != merge) {
            self.block(label, arm, merge);
        }
        self.label(merge);
    }

    fn repetition(&mut self, nodes: &[Node]) {
        let [header, first, latch, merge] = [(); 4].map(|()| self.e.w.id());
        self.code.put(Spv::Branch, &[&[header]]);
        self.label(header);
        self.code.put(Spv::LoopMerge, &[&[merge, latch, LoopControl::NONE.bits()]]);
        self.code.put(Spv::Branch, &[&[first]]);
        let outer = std::mem::replace(&mut self.after_loop, merge);
        self.block(first, nodes, latch);
        self.after_loop = outer;
        self.block(latch, &[], header);
        self.label(merge);
    }

    fn inst(&mut self, value: Value) {
        let function = self.function;
        let inst = &function[value];
        self.locate(inst.position);
        self.values[value] = match inst.op {
            Op::Scalar(op) => Some(self.scalar(op, inst)),
            Op::Number(routine) => {
                let mut operands = vec![self.e.callees[&routine]];
                operands.extend(inst.args.iter().map(|&arg| self.bits(arg)));
                Some(self.typed(Spv::FunctionCall, inst.ty, &operands).into())
            }
            Op::Part(index) => Some(self.part(inst.args[0], index, inst.ty).into()),
            Op::Get(var) => Some(self.get(var).into()),
            Op::Set(var) => {
                let operands = [self.var(var), self.bits(inst.args[0])];
                self.code.put(Spv::Store, &[&operands]);
                self.contents.insert(var, operands[1]);
                None
            }
            Op::Load(access) => Some(self.load(access, inst.args[0]).into()),
            Op::Store(access) => {
                self.store(access, &inst.args);
                None
            }
            Op::Atomic(access, op) => Some(self.atomic(access, op, &inst.args)),
            Op::Fence(scope) | Op::Barrier(scope) => {
                self.synchronize(scope, matches!(inst.op, Op::Barrier(_)));
                None
            }
            Op::Clock => Some(self.clock().into()),
            Op::Subgroup(op) => Some(self.subgroup(op, &inst.args).into()),
            Op::Texel(op, descriptor) => self.texel(op, descriptor, inst),
            other => unreachable!("earlier passes replace {other:?}"),
        };
        if let (Some(name), Some(emitted)) = (function.names.get(&value), self.values[value]) {
            self.e.w.name(emitted.id, name);
        }
    }

    fn locate(&mut self, position: u32) {
        let kernel = self.e.kernel;
        self.e.w.position = position;
        if !kernel.options.debug_info || position == 0 {
            return;
        }
        let (file, line) = kernel.module.sources.line(position);
        if std::mem::replace(&mut self.line, line) != line {
            let w = &mut self.e.w;
            let file = *self.e.files.entry(file).or_insert_with(|| {
                let id = w.id();
                w.strings.put(Spv::String, &[&[id], &text(file)]);
                id
            });
            self.code.put(Spv::Line, &[&[file, line, 0]]);
        }
    }

    fn var(&mut self, var: Var) -> Id {
        if let Some(id) = self.vars[var] {
            return id;
        }
        let pointee = self.ty(self.function.vars[var]);
        let (ty, id) = (self.e.w.pointer(StorageClass::Function, pointee), self.e.w.id());
        self.declarations.put(Spv::Variable, &[&[ty, id, StorageClass::Function as u32]]);
        *self.vars[var].insert(id)
    }

    fn get(&mut self, var: Var) -> Id {
        if let Some(&content) = self.contents.get(&var) {
            return content;
        }
        let pointer = self.var(var);
        let content = self.typed(Spv::Load, self.function.vars[var], &[pointer]);
        self.contents.insert(var, content);
        content
    }

    /// The type for the bits of a value.
    pub(super) fn ty(&mut self, ty: Ty) -> Id {
        match ty {
            Ty::Bool => self.e.w.bool(),
            Ty::B64 if self.has_pairs() => self.e.w.words(2),
            _ => self.e.w.uint(ty.bits()),
        }
    }

    /// Whether a `B64` is a vector of two words.
    pub(super) fn has_pairs(&self) -> bool {
        !self.e.kernel.target.has(Feature::ShaderInt64)
    }

    /// Appends an instruction that has a result.
    pub(super) fn op(&mut self, op: Spv, ty: Id, operands: &[u32]) -> Id {
        let id = self.e.w.id();
        self.code.put(op, &[&[ty, id], operands]);
        id
    }

    pub(super) fn typed(&mut self, op: Spv, ty: Ty, operands: &[u32]) -> Id {
        let ty = self.ty(ty);
        self.op(op, ty, operands)
    }

    /// A value as a `bool` or an unsigned integer, or an operation's whole vector of parts.
    pub(super) fn bits(&mut self, value: Value) -> Id {
        self.value_as(value, false)
    }

    pub(super) fn float(&mut self, value: Value) -> Id {
        self.value_as(value, true)
    }

    pub(super) fn is_float(&self, value: Value) -> bool {
        self.values[value].is_some_and(|emitted| emitted.is_float)
    }

    fn value_as(&mut self, value: Value, as_float: bool) -> Id {
        let inst = &self.function[value];
        let type_id = |body: &mut Self| {
            if as_float { body.e.w.float(inst.ty.bits()) } else { body.ty(inst.ty) }
        };
        let emitted = match (self.values[value], inst.op) {
            (Some(emitted), _) => emitted,
            (None, Op::Input(input)) => {
                std::mem::swap(&mut self.code, &mut self.prologue);
                let id = self.input(input);
                std::mem::swap(&mut self.code, &mut self.prologue);
                *self.values[value].insert(id.into())
            }
            // An undefined value is zero, so that a driver cannot make anything worse of it.
            (None, op) => {
                let bits = match op {
                    Op::Const(bits) => bits,
                    Op::Undef => 0,
                    other => unreachable!("{other:?} is used before it is emitted"),
                };
                let ty = type_id(self);
                return match inst.ty {
                    Ty::Bool => self.e.w.constant(
                        if bits == 0 { Spv::ConstantFalse } else { Spv::ConstantTrue },
                        ty,
                        &[],
                    ),
                    Ty::B64 if self.has_pairs() => {
                        let words =
                            [bits as u32, (bits >> 32) as u32].map(|word| self.e.w.word(word));
                        self.e.w.constant(Spv::ConstantComposite, ty, &words)
                    }
                    Ty::B64 => {
                        self.e.w.constant(Spv::Constant, ty, &[bits as u32, (bits >> 32) as u32])
                    }
                    Ty::B32 => self.e.w.constant(Spv::Constant, ty, &[bits as u32]),
                    Ty::Unit => unreachable!("a constant has a value"),
                };
            }
        };
        if emitted.is_float == as_float {
            return emitted.id;
        }
        self.casts[value].unwrap_or_else(|| {
            let ty = type_id(self);
            let cast = self.op(Spv::Bitcast, ty, &[emitted.id]);
            self.cast_values.push(value);
            *self.casts[value].insert(cast)
        })
    }

    /// An operation with parts gives a vector of unsigned integers.
    fn part(&mut self, whole: Value, index: u8, ty: Ty) -> Id {
        let vector = self.bits(whole);
        self.typed(Spv::CompositeExtract, ty, &[vector, index.into()])
    }
}
