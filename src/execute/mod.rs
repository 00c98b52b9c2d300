//! Runs a case on a device.

mod objects;
mod programs;

use std::collections::BTreeSet;
use std::time::Duration;

use ptx2spv_runner::{self as runner, Context, Device, Handle, MemoryMode, Module};

use ptx2spv_translator::manifest::malloc;

use self::objects::Storage;
use self::programs::Programs;
use crate::array::Array;
use crate::case::{Argument, Case, Kind, Launch, Object, Place};
use crate::failure::{Exit, Failure};
use crate::flags::RunFlags;

/// What one run of a case's launches gave.
pub struct Outcome {
    /// The final contents of each object.
    pub results: Vec<Array>,
    pub printed: String,
    /// The fault that ended the launches early, if one did.
    pub fault: Option<Failure>,
}

/// A case whose modules and memory are on a device.
pub struct Session<'a> {
    case: &'a Case,
    pub device: Device,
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
}

impl<'a> Session<'a> {
    pub fn new(case: &'a Case, flags: &RunFlags) -> Result<Self, Failure> {
        let programs = Programs::read(case, flags.input.arch)?;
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
            case,
            device,
            context,
            malloc_bytes,
            modules,
            objects,
            handles,
            launches: Vec::new(),
            printed: String::new(),
            fault: None,
        };
        let launches = case.launches.iter().map(|launch| session.launch(launch, flags.timeout));
        session.launches = programs.of_launch.into_iter().zip(launches).collect();
        for ((_, launch), written) in session.launches.iter().zip(&case.launches) {
            flags.translation.warn_at(&written.place, launch.warnings())?;
        }
        Ok(session)
    }

    fn launch(&self, launch: &Launch, timeout: Option<Duration>) -> runner::Launch {
        let mut built = runner::Launch::new(&launch.kernel, launch.grid, launch.block);
        built = built
            .shared(launch.shared)
            .global_offset(launch.global_offset)
            .cooperative(launch.cooperative);
        built = launch
            .arguments
            .iter()
            .fold(built, |built, argument| built.arg(self.argument(argument)));
        built = launch
            .envregs
            .iter()
            .fold(built, |built, &(number, value)| built.envreg(number, value));
        for (view, handle) in self.case.memory.views.iter().zip(&self.handles) {
            built = built.reference(&view.name, handle).reachable(handle);
        }
        timeout.into_iter().fold(built, runner::Launch::timeout)
    }

    fn argument(&self, argument: &Argument) -> runner::Argument {
        match argument {
            Argument::Scalar(bytes) => runner::Argument::Scalar(bytes.clone()),
            Argument::Pointer(pointer) => runner::Argument::Pointer(
                self.objects[pointer.object].buffer().clone(),
                pointer.offset,
            ),
            Argument::Handle(view) => runner::Argument::Handle(self.handles[*view].clone()),
            Argument::Shared(bytes) => runner::Argument::Shared(*bytes),
            Argument::Struct(fields) => runner::Argument::Struct(
                fields.iter().map(|(at, field)| (*at, self.argument(field))).collect(),
            ),
        }
    }

    fn write_initial_memory(&self) -> Result<(), Failure> {
        self.context.reset_malloc(self.malloc_bytes);
        for module in &self.modules {
            module.reset_variables()?;
        }
        for (object, memory) in self.case.memory.objects.iter().zip(&self.objects) {
            memory.write(&object.initial.bytes).map_err(|error| blame(error, &object.place))?;
        }
        for (holder, at, pointer, place) in &self.case.memory.pointers {
            let module = &self.modules[0];
            let address = module
                .address_of(self.objects[pointer.object].buffer())?
                .wrapping_add_signed(pointer.offset);
            let bytes =
                &address.to_le_bytes()[..module.program().parsed().address_bits() as usize / 8];
            self.objects[*holder]
                .buffer()
                .write(*at, bytes)
                .map_err(|error| blame(error, place))?;
        }
        Ok(())
    }

    /// Runs the launches from the initial memory, until one faults. Gives the time of each.
    pub fn run(&mut self) -> Result<Vec<Duration>, Failure> {
        self.write_initial_memory()?;
        (self.printed, self.fault) = (String::new(), None);
        let mut times = Vec::new();
        for ((module, launch), written) in self.launches.iter().zip(&self.case.launches) {
            match self.modules[*module].launch(launch) {
                Ok(report) => {
                    if report.printed_too_much {
                        say!(
                            "warning: `{}` printed more than there is room for; some is lost",
                            written.kernel
                        );
                    }
                    self.printed += &report.printed;
                    times.push(report.time);
                }
                Err(runner::Error::Fault(fault)) => {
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

    /// What the last run gave.
    pub fn outcome(&self) -> Result<Outcome, Failure> {
        let read = |(object, memory): (&Object, &Storage)| {
            Ok(Array { ty: object.initial.ty, bytes: memory.read()? })
        };
        let results = self
            .case
            .memory
            .objects
            .iter()
            .zip(&self.objects)
            .map(read)
            .collect::<Result<_, Failure>>()?;
        Ok(Outcome { results, printed: self.printed.clone(), fault: self.fault.clone() })
    }
}

/// Points at the case file, unless the error has a place in the PTX.
fn blame(error: runner::Error, place: &Place) -> Failure {
    match error {
        runner::Error::Translation(_) => error.into(),
        _ => Failure { message: place.error(&error).message, ..error.into() },
    }
}
