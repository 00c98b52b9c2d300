//! Checks that subgroups have the size that the driver claims. PTX cannot ask, so this probe is
//! written in SPIR-V.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel,
    FunctionControl, GroupOperation, MemoryModel, Scope, StorageClass,
};

use super::BLOCK;
use crate::vulkan::{Commands, Descriptor, DescriptorSet, RawBuffer, Residence, Shader};
use crate::{Device, Error, kernel};

/// The size of the full subgroups that pipelines can ask for, if the driver keeps its word.
pub(super) fn true_size(device: &Device) -> Result<Option<u32>, Error> {
    let gpu = &device.0.gpu;
    let Some(claimed) = gpu.physical.subgroups.map(|subgroups| subgroups.size) else {
        return Ok(None);
    };
    let counts = RawBuffer::new(gpu, 4 * BLOCK as u64, Residence::Host)?.whole();
    counts.clear();
    let descriptor = Descriptor::storage(&counts);
    let shader = Shader {
        spirv: &lane_counter().expect("the instructions are in order"),
        entry_point: "main",
        bindings: vec![(0, descriptor.kind)],
        push_constant_bytes: 0,
        constants: Vec::new(),
        full_subgroups: true,
    };
    let set = DescriptorSet::new(&kernel::compile(device, &shader)?, vec![(0, descriptor)])?;
    Commands::new(gpu)?.time_dispatch(&set, &[], [1; 3], None)?;
    Ok(counts.words(BLOCK).iter().all(|&lanes| lanes == claimed).then_some(claimed))
}

/// A shader in which each invocation stores the number of lanes in its subgroup.
fn lane_counter() -> Result<Vec<u32>, dr::Error> {
    let mut b = Builder::new();
    b.set_version(1, 5);
    b.capability(Capability::Shader);
    b.capability(Capability::GroupNonUniformBallot);
    b.memory_model(AddressingModel::Logical, MemoryModel::GLSL450);
    let (void, bool, word) = (b.type_void(), b.type_bool(), b.type_int(32, 0));
    let (ballot, words) = (b.type_vector(word, 4), b.type_runtime_array(word));
    let block = b.type_struct([words]);
    b.decorate(words, Decoration::ArrayStride, [Operand::LiteralBit32(4)]);
    b.decorate(block, Decoration::Block, []);
    b.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);

    let block_pointer = b.type_pointer(None, StorageClass::StorageBuffer, block);
    let word_pointer = b.type_pointer(None, StorageClass::StorageBuffer, word);
    let input_pointer = b.type_pointer(None, StorageClass::Input, word);
    let counts = b.variable(block_pointer, None, StorageClass::StorageBuffer, None);
    b.decorate(counts, Decoration::DescriptorSet, [Operand::LiteralBit32(0)]);
    b.decorate(counts, Decoration::Binding, [Operand::LiteralBit32(0)]);
    let invocation = b.variable(input_pointer, None, StorageClass::Input, None);
    b.decorate(invocation, Decoration::BuiltIn, [Operand::BuiltIn(BuiltIn::LocalInvocationIndex)]);
    let (yes, zero) = (b.constant_true(bool), b.constant_bit32(word, 0));
    let subgroup = b.constant_bit32(word, Scope::Subgroup as u32);

    let signature = b.type_function(void, []);
    let main = b.begin_function(void, None, FunctionControl::NONE, signature)?;
    b.begin_block(None)?;
    let lanes = b.group_non_uniform_ballot(ballot, None, subgroup, yes)?;
    let count =
        b.group_non_uniform_ballot_bit_count(word, None, subgroup, GroupOperation::Reduce, lanes)?;
    let index = b.load(word, None, invocation, None, [])?;
    let slot = b.access_chain(word_pointer, None, counts, [zero, index])?;
    b.store(slot, count, None, [])?;
    b.ret()?;
    b.end_function()?;
    b.entry_point(ExecutionModel::GLCompute, main, "main", [counts, invocation]);
    b.execution_mode(main, ExecutionMode::LocalSize, [BLOCK as u32, 1, 1]);
    Ok(b.module().assemble())
}
