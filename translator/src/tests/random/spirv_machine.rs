//! Runs an emitted module that has only integers, at a subgroup size that no driver here offers.
//!
//! Each invocation runs alone until it meets a barrier or a subgroup operation. That goes ahead only when
//! all of its workgroup or subgroup wait at the same instruction; if nothing can, the run fails.

use rspirv::dr::{Instruction, Operand};
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, GlslStd450Op as Glsl, Op, StorageClass};

use super::machine::Dispatch;
use crate::Translation;
use crate::ir::{Scalar, Ty, low_mask};
use crate::manifest::{Hidden, Resource};

/// The elements of a vector, or a pointer's variable and byte.
type Value = [u64; 4];
type Outcome<T = ()> = Result<T, String>;

/// What memory holds before it is written.
const NOISE: u8 = 0xa5;

struct Program<'a> {
    translation: &'a Translation,
    /// What defines each id.
    definitions: FxHashMap<u32, &'a Instruction>,
    /// The first operand of each decoration.
    decorations: FxHashMap<(u32, Decoration), &'a Operand>,
    member_offsets: FxHashMap<(u32, u32), u64>,
    code: Vec<&'a Instruction>,
    labels: FxHashMap<u32, usize>,
    lanes: usize,
}

#[derive(Clone, Default)]
struct Invocation {
    next: usize,
    values: FxHashMap<u32, Value>,
    memory: FxHashMap<u32, Vec<u8>>,
}

/// The memory that invocations share, by a variable or, for a buffer, by its binding.
struct Shared<'a> {
    workgroup: FxHashMap<u32, Vec<u8>>,
    buffers: FxHashMap<u32, Vec<u8>>,
    dispatch: &'a mut Dispatch,
}

fn literal(operand: &Operand) -> u64 {
    match *operand {
        Operand::LiteralBit64(bits) => bits,
        Operand::LiteralBit32(word) | Operand::LiteralExtInstInteger(word) => word.into(),
        _ => operand.id_ref_any().expect("it is a number or an id").into(),
    }
}

fn id(inst: &Instruction, index: usize) -> u32 {
    literal(&inst.operands[index]) as u32
}

pub(super) fn run(translation: &Translation, dispatch: &mut Dispatch) -> Outcome {
    let module = rspirv::dr::load_words(&translation.spirv).unwrap();
    let mut program = Program {
        translation,
        definitions: module
            .all_inst_iter()
            .filter_map(|inst| Some((inst.result_id?, inst)))
            .collect(),
        decorations: FxHashMap::default(),
        member_offsets: FxHashMap::default(),
        code: Vec::new(),
        labels: FxHashMap::default(),
        lanes: translation.manifest.assumptions.subgroup_size.unwrap_or(1) as usize,
    };
    for inst in &module.annotations {
        match &inst.operands[..] {
            [_, Operand::Decoration(kind), value] => {
                program.decorations.insert((id(inst, 0), *kind), value);
            }
            [_, _, _, offset] => {
                program.member_offsets.insert((id(inst, 0), id(inst, 1)), literal(offset));
            }
            _ => {}
        }
    }
    let [main] = &module.functions[..] else { return Err("the module has routines".into()) };
    for block in &main.blocks {
        program.labels.insert(block.label_id().unwrap(), program.code.len());
        program.code.extend(&block.instructions);
    }
    let mut sizes = module.execution_modes.iter().filter(|mode| mode.operands.len() == 5);
    let count = id(sizes.next().expect("the block is known"), 2);
    for block in 0..dispatch.blocks {
        let start = |index| program.start(&module.types_global_values, dispatch, block, index);
        let invocations = (0..count).map(start).collect();
        let (workgroup, buffers) = Default::default();
        program.run_workgroup(invocations, Shared { workgroup, buffers, dispatch })?;
    }
    Ok(())
}

impl Program<'_> {
    /// The bits of an element of a type, and the number of elements.
    fn shape(&self, ty: u32) -> (u32, usize) {
        let inst = self.definitions[&ty];
        match inst.class.opcode {
            Op::TypeBool => (1, 1),
            Op::TypeVector => (self.shape(id(inst, 0)).0, id(inst, 1) as usize),
            Op::TypeStruct => (self.shape(id(inst, 0)).0, inst.operands.len()),
            _ => (id(inst, 0), 1),
        }
    }

    fn bytes(&self, ty: u32) -> u64 {
        let inst = self.definitions[&ty];
        match inst.class.opcode {
            Op::TypeArray => {
                self.bytes(id(inst, 0)) * literal(&self.definitions[&id(inst, 1)].operands[0])
            }
            Op::TypeStruct => self.bytes(id(inst, 0)),
            _ => u64::from(self.shape(ty).0.div_ceil(8)) * self.shape(ty).1 as u64,
        }
    }

    fn type_of(&self, value: u32) -> u32 {
        self.definitions[&value].result_type.expect("it is a value")
    }

    fn pointee(&self, pointer: u32) -> u32 {
        id(self.definitions[&self.type_of(pointer)], 1)
    }

    fn start(
        &self,
        globals: &[Instruction],
        dispatch: &Dispatch,
        block: u32,
        index: u32,
    ) -> Invocation {
        let (mut me, lanes) = (Invocation::default(), self.lanes as u32);
        for (inst, result) in globals.iter().filter_map(|inst| Some((inst, inst.result_id?))) {
            let words =
                match (self.decorations.get(&(result, Decoration::BuiltIn)), inst.operands.first())
                {
                    (Some(Operand::BuiltIn(built_in)), _) => match built_in {
                        BuiltIn::WorkgroupId => vec![block, 0, 0],
                        BuiltIn::NumWorkgroups => vec![dispatch.blocks, 1, 1],
                        BuiltIn::SubgroupId => vec![index / lanes],
                        BuiltIn::SubgroupLocalInvocationId => vec![index % lanes],
                        _ => vec![index, 0, 0],
                    },
                    (_, Some(Operand::StorageClass(StorageClass::PushConstant))) => {
                        self.push_constants(dispatch)
                    }
                    _ => Vec::new(),
                };
            if !words.is_empty() {
                me.memory.insert(result, words.into_iter().flat_map(u32::to_le_bytes).collect());
            }
            let first = match inst.class.opcode {
                Op::Constant => literal(&inst.operands[0]),
                Op::Variable => result.into(),
                other => (other == Op::ConstantTrue).into(),
            };
            me.values.insert(result, [first, 0, 0, 0]);
        }
        me
    }

    fn push_constants(&self, dispatch: &Dispatch) -> Vec<u32> {
        let manifest = &self.translation.manifest;
        let mut words = vec![0; manifest.arguments.push_constant_offset.unwrap() as usize / 4];
        for input in &manifest.hidden_inputs {
            if let Hidden::GridSize { axis } = input.kind {
                words[input.offset as usize / 4] = if axis == 0 { dispatch.blocks } else { 1 };
            }
        }
        [words, dispatch.arguments.clone()].concat()
    }

    fn run_workgroup(&self, mut all: Vec<Invocation>, mut shared: Shared) -> Outcome {
        loop {
            for me in &mut all {
                while self.step(me, &mut shared)? {}
            }
            let is_together =
                |group: &[Invocation]| group.iter().all(|me| me.next == group[0].next);
            let is_for_workgroup = |me: &Invocation| {
                let inst = self.code[me.next];
                inst.class.opcode == Op::Return
                    || me.values[&id(inst, 0)][0] == spirv::Scope::Workgroup as u64
            };
            let ready = all
                .chunks_mut(self.lanes)
                .filter(|lanes| is_together(lanes) && !is_for_workgroup(&lanes[0]));
            if ready.map(|lanes| self.subgroup_operation(lanes)).count() > 0 {
                continue;
            } else if !is_together(&all) {
                return Err("invocations wait at different instructions".into());
            } else if self.code[all[0].next].class.opcode == Op::Return {
                return Ok(());
            }
            all.iter_mut().for_each(|me| me.next += 1);
        }
    }

    fn subgroup_operation(&self, lanes: &mut [Invocation]) {
        let inst = self.code[lanes[0].next];
        let column = |index| Vec::from_iter(lanes.iter().map(|me| me.values[&id(inst, index)][0]));
        let results: Vec<Value> = match inst.class.opcode {
            Op::ControlBarrier => Vec::new(),
            Op::GroupNonUniformShuffle => {
                let (words, noise) = (column(1), u64::from(NOISE));
                column(2)
                    .iter()
                    .map(|&lane| [*words.get(lane as usize).unwrap_or(&noise); 4])
                    .collect()
            }
            Op::GroupNonUniformBallot => {
                let mut ballot = [0; 4];
                column(1)
                    .iter()
                    .enumerate()
                    .for_each(|(lane, vote)| ballot[lane / 32] |= vote << (lane % 32));
                vec![ballot; lanes.len()]
            }
            reduction => {
                let combine =
                    |x, y| scalar(reduction).unwrap().evaluate(Ty::B32, [x, y, 0]).unwrap();
                vec![[column(2).into_iter().reduce(combine).unwrap(); 4]; lanes.len()]
            }
        };
        for (lane, me) in lanes.iter_mut().enumerate() {
            me.values.extend(inst.result_id.zip(results.get(lane).copied()));
            me.next += 1;
        }
    }

    /// Runs one instruction, unless the invocation must wait for others.
    fn step(&self, me: &mut Invocation, shared: &mut Shared) -> Outcome<bool> {
        let inst = self.code[me.next];
        let arg = |index: usize| me.values[&id(inst, index)];
        let result = match inst.class.opcode {
            Op::Return | Op::ControlBarrier => return Ok(false),
            _ if inst.class.opname.starts_with("GroupNonUniform") => return Ok(false),
            Op::Branch | Op::BranchConditional => {
                let taken = if inst.operands.len() == 1 { 0 } else { 2 - arg(0)[0] as usize };
                me.next = self.labels[&id(inst, taken)];
                return Ok(true);
            }
            Op::SelectionMerge | Op::LoopMerge | Op::MemoryBarrier => [0; 4],
            Op::Variable => [inst.result_id.unwrap().into(), 0, 0, 0],
            Op::AccessChain => {
                let (mut pointer, mut ty) = (arg(0), self.pointee(id(inst, 0)));
                for index in (1..inst.operands.len()).map(|at| arg(at)[0]) {
                    let member = self.member_offsets.get(&(ty, index as u32));
                    ty = id(self.definitions[&ty], 0);
                    pointer[1] += member.copied().unwrap_or_else(|| index * self.bytes(ty));
                }
                pointer
            }
            Op::Load | Op::Store => self.access(inst, me, shared)?,
            _ if inst.class.opname.starts_with("Atomic") => self.access(inst, me, shared)?,
            _ => self.compute(inst, me)?,
        };
        me.values.extend(inst.result_id.map(|id| (id, result)));
        me.next += 1;
        Ok(true)
    }

    /// Gives what the memory held.
    fn access(
        &self,
        inst: &Instruction,
        me: &mut Invocation,
        shared: &mut Shared,
    ) -> Outcome<Value> {
        let Invocation { values, memory, .. } = me;
        let arg = |index: usize| values[&id(inst, index)];
        let ([variable, at, ..], (bits, count)) = (arg(0), self.shape(self.pointee(id(inst, 0))));
        let variable = variable as u32;
        let fresh = || vec![NOISE; self.bytes(self.pointee(variable)) as usize];
        let whole = match self.decorations.get(&(variable, Decoration::Binding)) {
            Some(binding) => {
                match self.translation.manifest.bindings[literal(binding) as usize].resource {
                    Resource::Pointer { .. } | Resource::Heap { .. } => &mut shared.dispatch.heap,
                    _ => shared
                        .buffers
                        .entry(literal(binding) as u32)
                        .or_insert_with(|| vec![0; 1 << 22]),
                }
            }
            None if self.definitions[&variable].operands[0]
                == Operand::StorageClass(StorageClass::Workgroup) =>
            {
                shared.workgroup.entry(variable).or_insert_with(fresh)
            }
            None => memory.entry(variable).or_insert_with(fresh),
        };
        let size = bits.div_ceil(8) as usize;
        let bytes = whole
            .get_mut(at as usize..at as usize + size * count)
            .ok_or("an access is out of bounds")?;
        let mut old = [0; 4];
        for (element, bytes) in old.iter_mut().zip(bytes.chunks(size)) {
            *element =
                bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)) & low_mask(bits);
        }
        let new = match inst.class.opcode {
            Op::Load | Op::AtomicLoad => old,
            Op::Store => arg(1),
            Op::AtomicStore | Op::AtomicExchange => arg(3),
            Op::AtomicCompareExchange if old[0] == arg(5)[0] => arg(4),
            Op::AtomicCompareExchange => old,
            other => {
                [scalar(other)
                    .unwrap()
                    .evaluate(Ty::holding(bits), [old[0], arg(3)[0], 0])
                    .unwrap(); 4]
            }
        };
        bytes
            .chunks_mut(size)
            .zip(new)
            .for_each(|(to, element)| to.copy_from_slice(&element.to_le_bytes()[..size]));
        Ok(old)
    }

    fn compute(&self, inst: &Instruction, me: &Invocation) -> Outcome<Value> {
        let (opcode, (bits, count)) = (inst.class.opcode, self.shape(inst.result_type.unwrap()));
        let first = if opcode == Op::ExtInst { 2 } else { 0 };
        let arg = |index: usize| me.values[&id(inst, first + index)];
        let (given_bits, x) = (self.shape(self.type_of(id(inst, first))).0, arg(0)[0]);
        let ty = if given_bits == 1 { Ty::Bool } else { Ty::holding(given_bits) };
        let evaluate = |op: Scalar| {
            let operands =
                [0, 1, 2].map(|at| if first + at < inst.operands.len() { arg(at)[0] } else { 0 });
            op.evaluate(ty, operands).unwrap_or(NOISE.into())
        };
        Ok(match opcode {
            Op::CompositeExtract => [arg(0)[id(inst, 1) as usize]; 4],
            Op::CompositeConstruct => std::array::from_fn(|at| arg(at % count)[0]),
            Op::UConvert => arg(0).map(|element| element & low_mask(bits)),
            Op::Bitcast if bits == 64 => [x | arg(0)[1] << 32; 4],
            Op::Bitcast => [x & low_mask(32), x >> 32, 0, 0],
            Op::UMulExtended => [evaluate(Scalar::Mul), evaluate(Scalar::MulHighU), 0, 0],
            Op::SMulExtended => [evaluate(Scalar::Mul), evaluate(Scalar::MulHighS), 0, 0],
            Op::ExtInst => [evaluate(extended(Glsl::from_u32(id(inst, 1)).unwrap())); 4],
            other => [evaluate(scalar(other).ok_or(format!("{other:?} is not modelled"))?); 4],
        })
    }
}

fn extended(op: Glsl) -> Scalar {
    match op {
        Glsl::UMin => Scalar::MinU,
        Glsl::SMin => Scalar::MinS,
        Glsl::UMax => Scalar::MaxU,
        Glsl::SMax => Scalar::MaxS,
        Glsl::FindUMsb => Scalar::FindMsb,
        other => panic!("{other:?} is not modelled"),
    }
}

/// What an instruction computes, alone, as an atomic or across a subgroup.
fn scalar(op: Op) -> Option<Scalar> {
    use Op::*;
    Some(match op {
        IAdd | AtomicIAdd | GroupNonUniformIAdd => Scalar::Add,
        ISub => Scalar::Sub,
        IMul => Scalar::Mul,
        UDiv => Scalar::DivU,
        SDiv => Scalar::DivS,
        UMod => Scalar::RemU,
        BitwiseAnd | LogicalAnd | AtomicAnd | GroupNonUniformBitwiseAnd => Scalar::And,
        BitwiseOr | LogicalOr | AtomicOr | GroupNonUniformBitwiseOr => Scalar::Or,
        BitwiseXor | AtomicXor | GroupNonUniformBitwiseXor => Scalar::Xor,
        Not | LogicalNot => Scalar::Not,
        AtomicUMin | GroupNonUniformUMin => Scalar::MinU,
        AtomicSMin | GroupNonUniformSMin => Scalar::MinS,
        AtomicUMax | GroupNonUniformUMax => Scalar::MaxU,
        AtomicSMax | GroupNonUniformSMax => Scalar::MaxS,
        ShiftLeftLogical => Scalar::Shl,
        ShiftRightLogical => Scalar::ShrU,
        ShiftRightArithmetic => Scalar::ShrS,
        IEqual | LogicalEqual => Scalar::Eq,
        INotEqual | LogicalNotEqual => Scalar::Ne,
        ULessThan => Scalar::LtU,
        ULessThanEqual => Scalar::LeU,
        SLessThan => Scalar::LtS,
        SLessThanEqual => Scalar::LeS,
        Select => Scalar::Select,
        BitCount => Scalar::PopCount,
        BitReverse => Scalar::BitReverse,
        SConvert => Scalar::SignExtend,
        _ => return None,
    })
}
