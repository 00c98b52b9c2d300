//! Runs a case on a Vulkan device.

use std::collections::BTreeSet;
use std::time::Duration;

use ptx2spv_runner::{self as runner, Context, Findings, Handle, MemoryMode, Module};
use ptx2spv_translator::manifest::malloc;

use super::objects::{self, Storage};
use super::{Outcome, Programs, Session, argument, blame};
use crate::array::Array;
use crate::case::{Case, Kind, Launch, Object, Pointer};
use crate::failure::{Exit, Failure};
use crate::flags::RunFlags;

pub(super) struct OnVulkan {
    context: Context,
    malloc_bytes: u64,
    modules: Vec<Module>,
    /// The memory of each object.
    objects: Vec<Storage>,
    /// The handle of each view.
    handles: Vec<Handle>,
    /// Each launch, with the number of its module.
    launches: Vec<(usize, runner::Launch)>,
    printed: String,
    fault: Option<Failure>,
    findings: Findings,
}

impl OnVulkan {
    pub(super) fn new(case: &Case, programs: Programs, flags: &RunFlags) -> Result<Self, Failure> {
        let ceiling = flags.translation.target()?;
        let launched = case.launches.iter().zip(&programs.of_launch);
        let kernels: BTreeSet<_> =
            launched.map(|(launch, &program)| (program, &launch.kernel)).collect();
        flags.translation.warn(
            kernels
                .into_iter()
                .flat_map(|(program, kernel)| programs.all[program].parsed().warnings(kernel)),
        )?;
        let device = flags.device.open()?;

        let variables = programs.all.iter().map(|program| program.parsed().variables().size);
        let buffers = case.memory.objects.iter().filter(|object| object.kind == Kind::Buffer);
        let malloc_bytes = case.malloc_heap.unwrap_or(malloc::DEFAULT_LIMIT);
        let malloc_room =
            programs.may_call_malloc.then_some(malloc::heap_bytes(malloc_bytes).into());
        let sizes: Vec<u64> = variables
            .chain(buffers.map(|buffer| buffer.initial.bytes.len() as u64))
            .chain(malloc_room)
            .collect();
        let mut options = flags.translation.options();
        if programs.all.iter().any(|program| program.parsed().address_bits() == 32) {
            options.memory = MemoryMode::Descriptor;
        } else if sizes.iter().any(|&size| size > device.max_bound_buffer_bytes()) {
            options.memory = MemoryMode::Address;
        }
        let context = device.context_with(&options, ceiling.as_ref())?;
        context.reserve(sizes);

        let modules = programs
            .all
            .iter()
            .map(|program| context.load(program))
            .collect::<Result<Vec<_>, _>>()?;
        let objects =
            case.memory.objects.iter().map(|object| Storage::allocate(object, &context, &modules));
        let objects = objects.collect::<Result<Vec<_>, _>>()?;
        let handles =
            case.memory.views.iter().map(|view| objects::handle(view, &context, &objects));
        let handles = handles.collect::<Result<_, _>>()?;
        let mut session = Self {
            context,
            malloc_bytes,
            modules,
            objects,
            handles,
            launches: Vec::new(),
            printed: String::new(),
            fault: None,
            findings: Findings::default(),
        };
        let launches =
            case.launches.iter().map(|launch| session.launch(case, launch, flags.timeout));
        session.launches = programs.of_launch.into_iter().zip(launches).collect();
        for ((_, launch), written) in session.launches.iter().zip(&case.launches) {
            flags.translation.warn_at(&written.place, launch.warnings())?;
        }
        Ok(session)
    }

    fn launch(&self, case: &Case, launch: &Launch, timeout: Option<Duration>) -> runner::Launch {
        let mut built = runner::Launch::new(&launch.kernel, launch.grid, launch.block);
        built = built
            .shared(launch.shared)
            .global_offset(launch.global_offset)
            .cooperative(launch.cooperative);
        let pointer = |Pointer { object, offset }| {
            runner::Argument::Pointer(self.objects[object].buffer().clone(), offset)
        };
        let handle = |view: usize| runner::Argument::Handle(self.handles[view].clone());
        built = launch
            .arguments
            .iter()
            .fold(built, |built, written| built.arg(argument(written, &pointer, &handle)));
        built = launch
            .envregs
            .iter()
            .fold(built, |built, &(number, value)| built.envreg(number, value));
        for (view, handle) in case.memory.views.iter().zip(&self.handles) {
            built = built.reference(&view.name, handle).reachable(handle);
        }
        built = launch.cluster.into_iter().fold(built, runner::Launch::cluster);
        timeout.into_iter().fold(built, runner::Launch::timeout)
    }

    /// The errors that the checks found, and the fault that ended the launches.
    fn failure(&self) -> Option<Failure> {
        if !self.findings.has_errors() {
            return self.fault.clone();
        }
        let fault = self.fault.as_ref().map(|fault| format!("\n\n{fault}")).unwrap_or_default();
        Some(Failure { exit: Exit::Kernel, message: format!("{}{fault}", self.findings) })
    }

    /// The bytes of a pointer to each object. An image has none.
    fn addresses(&self) -> Result<Vec<Vec<u8>>, Failure> {
        let module = &self.modules[0];
        let size = module.program().parsed().address_bits() as usize / 8;
        let address = |object: &Storage| match object {
            Storage::Buffer(buffer) => {
                Ok(module.address_of(buffer)?.to_le_bytes()[..size].to_vec())
            }
            Storage::Image(_) => Ok(Vec::new()),
        };
        self.objects.iter().map(address).collect()
    }

    fn write_initial_memory(&self, case: &Case) -> Result<(), Failure> {
        self.context.reset_malloc(self.malloc_bytes);
        for module in &self.modules {
            module.reset_variables()?;
        }
        for (object, memory) in case.memory.objects.iter().zip(&self.objects) {
            memory.write(&object.initial.bytes).map_err(|error| blame(error, &object.place))?;
            if object.is_uninitialized {
                memory.buffer().forget();
            }
        }
        let addresses = self.addresses()?;
        for (holder, at, pointer, place) in &case.memory.pointers {
            let written = self.objects[*holder].buffer().write(*at, &pointer.bytes(&addresses));
            written.map_err(|error| blame(error, place))?;
        }
        Ok(())
    }
}

impl Session for OnVulkan {
    fn device_name(&self) -> String {
        self.context.device().info().name.clone()
    }

    fn run(&mut self, case: &Case) -> Result<Vec<Duration>, Failure> {
        self.write_initial_memory(case)?;
        (self.printed, self.fault, self.findings) = Default::default();
        let mut times = Vec::new();
        for ((module, launch), written) in self.launches.iter().zip(&case.launches) {
            let outcome = self.modules[*module].launch(launch).or_else(|error| match error {
                runner::Error::Findings(report) => Ok(*report),
                error => Err(error),
            });
            match outcome {
                Ok(report) => {
                    self.findings.merge(&report.findings);
                    if report.printed_too_much {
                        say!(
                            "warning: `{}` printed more than there is room for; some is lost",
                            written.kernel
                        );
                    }
                    self.printed += &report.printed;
                    times.push(report.time);
                }
                Err(runner::Error::Fault(mut fault)) => {
                    self.findings.merge(&std::mem::take(&mut fault.findings));
                    self.printed += &fault.printed;
                    self.fault = Some(runner::Error::Fault(fault).into());
                    break;
                }
                Err(runner::Error::TimedOut) => {
                    let cause = format!("kernel `{}` timed out", written.kernel);
                    return Err(Failure { exit: Exit::Kernel, ..written.place.error(cause) });
                }
                Err(error) => return Err(blame(error, &written.place)),
            }
        }
        Ok(times)
    }

    fn outcome(&self, case: &Case) -> Result<Outcome, Failure> {
        let read = |(object, memory): (&Object, &Storage)| {
            Ok(Array { ty: object.initial.ty, bytes: memory.read()? })
        };
        let results = case
            .memory
            .objects
            .iter()
            .zip(&self.objects)
            .map(read)
            .collect::<Result<_, Failure>>()?;
        Ok(Outcome {
            results,
            addresses: self.addresses()?,
            printed: self.printed.clone(),
            fault: self.failure(),
            findings: self.findings.clone(),
            has_own_messages: true,
        })
    }
}
