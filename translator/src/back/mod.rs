//! From the region tree to a SPIR-V 1.5 module under the Vulkan memory model, and its manifest.

mod arrays;
mod body;
mod controls;
mod images;
mod inputs;
mod memory;
mod scalar;
mod subgroup;
mod writer;

use rustc_hash::FxHashMap;
use spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, MemoryModel, Op};

use self::arrays::Bindings;
use self::body::Body;
use self::inputs::Inputs;
use self::writer::{Id, Section, Writer, text};
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::front::lower::SourceLines;
use crate::ir::numbers::Routine;
use crate::ir::{self, LOCKS, Sites, Structured};
use crate::manifest::status::WAITING_SITES;
use crate::manifest::{self, Assumptions, Manifest, Status, Workgroup};
use crate::passes::{
    floats::Callee,
    images::Images,
    memory::{Confinement, Layout},
    reports::Prints,
    warps::Collectives,
    workarounds::first_device_ordering,
};

use crate::{Feature, Options, Problem, Shape};

const ENTRY_POINT: &str = "main";

/// One kernel as SPIR-V.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Translation {
    /// The module's words.
    pub spirv: Vec<u32>,
    /// How to load it.
    pub manifest: Manifest,
    /// Whether `fma` takes a routine of many instructions, as the target's is not known to be fused.
    pub emulates_fma: bool,
    /// Whether warp instructions go through shared memory, as the subgroups or the block are unknown.
    pub emulates_warps: bool,
}

impl Translation {
    /// The module as SPIR-V assembly.
    pub fn disassembly(&self) -> String {
        use rspirv::binary::Disassemble;
        rspirv::dr::load_words(&self.spirv)
            .map_or_else(|error| format!("; {error}"), |module| module.disassemble())
    }
}

/// What the passes have learnt that the module and its manifest must say.
pub(crate) struct Interface {
    pub(crate) source_lines: SourceLines,
    pub(crate) prints: Option<Prints>,
    pub(crate) confined_writes: Confinement,
    pub(crate) images: Images,
    pub(crate) collectives: Collectives,
    pub(crate) layout: Layout,
    pub(crate) detects_cut_loops: bool,
    pub(crate) emulates_fma: bool,
}

/// What the functions of a module share.
struct Emitter<'a> {
    kernel: &'a Kernel<'a>,
    interface: &'a Interface,
    sites: &'a Sites,
    w: Writer,
    glsl: Id,
    inputs: Inputs,
    bindings: Bindings,
    images: FxHashMap<u32, images::ImageVariable>,
    callees: FxHashMap<Routine, Id>,
    /// The `OpString` of each PTX file, with debug information.
    files: FxHashMap<&'a str, Id>,
    functions: Section,
    /// A store, a barrier and then another thread's release are a *chain*. Where the device does not follow
    /// one, the barrier itself must make the store available to other blocks.
    barriers_reach_device: bool,
}

pub(crate) fn emit(
    kernel: &Kernel,
    interface: &Interface,
    tree: &Structured,
    callees: &[Callee<Structured>],
) -> Result<Translation, Diagnostic> {
    let mut w = Writer::default();
    w.capabilities.insert(Capability::Shader);
    w.enable(Capability::VulkanMemoryModel, Feature::VulkanMemoryModel);
    let (main, glsl) = (w.id(), w.id());
    w.name(main, &kernel.syntax.name.text);
    let functions =
        std::iter::once(&tree.function).chain(callees.iter().map(|callee| &callee.body.function));
    let chains = Feature::VulkanMemoryModelAvailabilityVisibilityChains;
    let has_chains = first_device_ordering(&tree.function).is_some()
        && tree.function.placed().any(|(_, inst)| matches!(inst.op, ir::Op::Barrier(_)));
    if has_chains && kernel.target.has(chains) {
        w.need(chains);
    }
    let mut emitter = Emitter {
        barriers_reach_device: has_chains && !kernel.target.has(chains),
        kernel,
        interface,
        sites: &tree.function.sites,
        inputs: Inputs::survey(kernel, &mut w, functions),
        bindings: Bindings::survey(&tree.function, kernel.buffers_may_overlap()),
        w,
        glsl,
        images: FxHashMap::default(),
        callees: FxHashMap::default(),
        files: FxHashMap::default(),
        functions: Section::default(),
    };
    for &Callee { routine, ref body, result } in callees {
        let id = emitter.w.id();
        emitter.callees.insert(routine, id);
        Body::emit(&mut emitter, id, body, Some(result));
    }
    Body::emit(&mut emitter, main, tree, None);
    emitter.finish(main)
}

impl Emitter<'_> {
    fn finish(mut self, main: Id) -> Result<Translation, Diagnostic> {
        self.bindings.decorate_aliases(&mut self.w);
        let mut modes = Section::default();
        let invocations =
            self.kernel.threads().map(|threads| threads.div_ceil(self.threads_per_invocation()));
        self.inputs.declare_workgroup_size(invocations, &mut self.w, main, &mut modes);
        self.declare_float_controls(main, &mut modes);
        self.declare_reconvergence(main, &mut modes);
        if let Some((&feature, &position)) =
            self.w.features.iter().find(|(feature, _)| !self.kernel.target.has(**feature))
        {
            return Err(self.kernel.refuse(Problem::MissingFeature(feature), position));
        }
        let has_addresses =
            self.w.capabilities.contains(&Capability::PhysicalStorageBufferAddresses);
        let addressing = if has_addresses {
            AddressingModel::PhysicalStorageBuffer64
        } else {
            AddressingModel::Logical
        };
        let mut head = Section::default();
        head.put(Op::ExtInstImport, &[&[self.glsl], &text("GLSL.std.450")]);
        head.put(Op::MemoryModel, &[&[addressing as u32, MemoryModel::Vulkan as u32]]);
        head.put(
            Op::EntryPoint,
            &[&[ExecutionModel::GLCompute as u32, main], &text(ENTRY_POINT), &self.w.variables],
        );
        head.0.extend(modes.0);
        let Interface { collectives, emulates_fma, .. } = self.interface;
        Ok(Translation {
            spirv: self.w.finish(&head, &self.functions),
            emulates_fma: *emulates_fma,
            emulates_warps: collectives.avoids_subgroups(),
            manifest: self.manifest(),
        })
    }

    fn threads_per_invocation(&self) -> u32 {
        self.interface.collectives.packed * self.kernel.folded_threads()
    }

    fn declare_reconvergence(&mut self, main: Id, modes: &mut Section) {
        if self.interface.collectives.relies_on_reconvergence && !self.kernel.target.lockstep {
            self.w.need(Feature::ShaderSubgroupUniformControlFlow);
            self.w.extensions.insert("SPV_KHR_subgroup_uniform_control_flow");
            modes.put(
                Op::ExecutionMode,
                &[&[main, ExecutionMode::SubgroupUniformControlFlowKHR as u32]],
            );
        }
    }

    /// The word of the status buffer after the bits for the sites.
    fn locks_start(&self) -> u32 {
        WAITING_SITES + (self.sites.list().len() as u32).div_ceil(32)
    }

    /// The word of the status buffer at which `printf` records start.
    fn records_start(&self) -> u32 {
        self.locks_start() + if self.inputs.has_locks { LOCKS } else { 0 }
    }

    fn status(&self) -> Status {
        let site = |(kind, position): &(_, u32)| {
            self.interface.source_lines.site(self.kernel.module, kind, *position)
        };
        let Interface { prints, confined_writes, detects_cut_loops, .. } = self.interface;
        let Prints { formats, copies_strings } = prints.clone().unwrap_or_default();
        Status {
            sites: self.sites.list().iter().map(site).collect(),
            records_start: self.records_start(),
            prints: prints.is_some(),
            formats,
            copies_strings,
            detects_cut_loops: *detects_cut_loops
                || confined_writes.as_ref().is_some_and(|written| !written.is_empty()),
            confined_writes: confined_writes.clone(),
        }
    }

    fn manifest(self) -> Manifest {
        let (kernel, status, threads) = (self.kernel, self.status(), self.threads_per_invocation());
        let Interface { images, collectives, layout, .. } = self.interface;
        let shape = Shape {
            block: kernel.block,
            dynamic_shared: kernel.shape.dynamic_shared.or(layout.assumed_dynamic_shared),
            images: kernel.shape.images.clone().or(images.assumed.clone()),
            ..kernel.shape.clone()
        };
        let mut variables = kernel.module.variables_in_use().clone();
        if let Some(heap) = kernel.malloc_variable() {
            variables.size = heap.offset + heap.size;
            variables.items.push(heap);
        }
        Manifest {
            version: if kernel.ranks() > 1 {
                manifest::EXTENDED_VERSION
            } else {
                manifest::VERSION
            },
            kernel: kernel.syntax.name.text.to_string(),
            entry_point: ENTRY_POINT.to_owned(),
            address_bits: kernel.pointer.bits(),
            options: Options { memory: kernel.memory_mode(), ..kernel.options.clone() },
            features: self.w.features.into_keys().collect(),
            assumptions: Assumptions {
                target: kernel.target.name.clone(),
                shape,
                subgroup_size: collectives.subgroup_size,
                lockstep: collectives.relies_on_reconvergence && kernel.target.lockstep,
                arithmetic: kernel.target.arithmetic,
                faults: kernel.target.faults,
            },
            scheme: collectives.scheme.clone(),
            workgroup: Workgroup {
                multiple_of: collectives.subgroup_size.unwrap_or(1),
                required_block: kernel.required_block(),
                max_threads: kernel.declared_max_threads(),
                cluster: (kernel.ranks() > 1).then_some(kernel.cluster),
                threads_per_invocation: Some(threads).filter(|&threads| threads > 1),
            },
            specialization: self.inputs.specialization(),
            bindings: self.bindings.list,
            push_constant_bytes: self.inputs.push_constant_bytes(kernel),
            arguments: manifest::Arguments {
                size: kernel.argument_bytes(),
                push_constant_offset: self.inputs.arguments_offset,
                parameters: kernel.parameters.clone(),
            },
            hidden_inputs: self.inputs.hidden,
            memory: layout.memory.clone(),
            status,
            variables,
            variables_file: None,
        }
    }
}
