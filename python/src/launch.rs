//! One launch, from arguments that the Python half has already checked against the parameters.

use ptx2spv_runner::{self as runner, Argument, Launch, Printed};
use ptx2spv_translator::tensor_map::{TYPES, TensorMap};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyList};

use crate::errors::{Raised, Result, warn};
use crate::host::{self, HostArray, Mirrors};
use crate::library::Kernel;
use crate::memory::{Buffer, Handle};
use crate::session::Session;

/// `ptx2spv._launch.Request`.
#[derive(FromPyObject)]
pub struct Request<'py>(
    /// The grid, the block and the bytes of dynamic shared memory.
    ([u32; 3], [u32; 3], u32),
    /// The arguments.
    Bound<'py, PyList>,
    /// The handles that the kernel may find in memory, each with the reference that it is bound to, if any.
    Vec<(Option<String>, Bound<'py, Handle>)>,
    /// Whether the launch is cooperative.
    bool,
    /// Whether the kernel may follow the host's addresses.
    bool,
    /// The blocks in a cluster.
    Option<[u32; 3]>,
);

enum Given {
    Ready(Argument),
    /// The number of a host array.
    Host(usize),
    Struct(Vec<Given>),
}

#[derive(Default)]
struct Arguments {
    given: Vec<Given>,
    arrays: Vec<HostArray>,
    uses_device_memory: bool,
}

impl Arguments {
    fn read(&mut self, value: &Bound<PyAny>) -> Result<Given> {
        Ok(if let Ok(bytes) = value.cast::<PyBytes>() {
            Given::Ready(Argument::Scalar(bytes.as_bytes().to_vec()))
        } else if let Ok(buffer) = value.cast::<Buffer>() {
            self.uses_device_memory = true;
            Given::Ready(buffer.get().0.get()?.into())
        } else if let Ok(handle) = value.cast::<Handle>() {
            self.uses_device_memory = true;
            Given::Ready(handle.get().0.get()?.into())
        } else if let Ok(fields) = value.cast::<PyList>() {
            Given::Struct(fields.iter().map(|field| self.read(&field)).collect::<Result<_>>()?)
        } else if value.is_instance_of::<PyInt>() {
            Given::Ready(Argument::Shared(value.extract()?))
        } else {
            self.arrays.push(value.extract()?);
            Given::Host(self.arrays.len() - 1)
        })
    }

    fn add_to(&self, launch: &Launch, pointer: &dyn Fn(&HostArray) -> Argument) -> Launch {
        let all = self.given.iter().map(|given| self.resolve(given, pointer));
        all.fold(launch.clone(), Launch::arg)
    }

    fn resolve(&self, given: &Given, pointer: &dyn Fn(&HostArray) -> Argument) -> Argument {
        match given {
            Given::Ready(argument) => argument.clone(),
            Given::Host(number) => pointer(&self.arrays[*number]),
            Given::Struct(fields) => Argument::Struct(
                fields.iter().map(|field| (None, self.resolve(field, pointer))).collect(),
            ),
        }
    }
}

pub fn launch(py: Python, kernel: &Kernel, request: Request) -> Result<()> {
    let Request((grid, block, shared), values, handles, is_cooperative, may_follow_host, cluster) =
        request;
    let flags = &kernel.unit.flags;
    let mut launch =
        Launch::new(&kernel.name, grid, block).shared(shared).cooperative(is_cooperative);
    launch = cluster.into_iter().fold(launch, Launch::cluster);
    launch = flags.timeout.into_iter().fold(launch, Launch::timeout);
    for (reference, handle) in handles {
        let handle = handle.get().0.get()?;
        launch = reference
            .into_iter()
            .fold(launch.reachable(handle), |launch, name| launch.reference(name, handle));
    }
    let doubts = flags.translation.tolerate(launch.warnings());
    warn(py, doubts.map_err(|error| Raised::new("ArgumentValueError", error))?)?;
    let mut arguments = Arguments::default();
    arguments.given = values.iter().map(|value| arguments.read(&value)).collect::<Result<_>>()?;

    let session = py.detach(Session::current)?;
    let mut outcome = py.detach(|| on_mirrors(session, kernel, &launch, &arguments))?;
    if let Err(runner::Error::Fault(fault)) = &mut outcome
        && fault.address.is_some_and(host::is_mapped)
    {
        let can_run_again = may_follow_host
            && !arguments.uses_device_memory
            && arguments.arrays.iter().all(HostArray::is_writable);
        match py
            .detach(|| can_run_again.then(|| on_host(session, kernel, &launch, &arguments)))
            .flatten()
        {
            Some(again) if flags.translation.options().check => {
                outcome = again;
                warn(
                    py,
                    [format!(
                        "`{}` follows the host's addresses, so it is not checked",
                        kernel.name
                    )],
                )?;
            }
            Some(again) => outcome = again,
            None => {
                fault.cause += "; that is the host's memory, so store the address of a device array"
            }
        }
    }
    conclude(py, session, kernel, outcome)
}

type Outcome = std::result::Result<Printed, runner::Error>;

fn on_mirrors(
    session: &'static Session,
    kernel: &Kernel,
    launch: &Launch,
    arguments: &Arguments,
) -> Result<Outcome> {
    let module = kernel.unit.module(session)?;
    let mirrors = Mirrors::allocate(&session.context, &arguments.arrays)?;
    let prepared = module.prepare(arguments.add_to(launch, &|array| mirrors.pointer(array)))?;
    Ok(session.context.device().batch(|batch| {
        mirrors.upload(batch)?;
        let printed = batch.launch(prepared)?;
        batch.finish()?;
        match mirrors.download(batch)? {
            Some(name) => Err(runner::Error::Invalid(format!(
                "kernel `{}` wrote to `{name}`, which is read-only",
                kernel.name
            ))),
            None => Ok(printed),
        }
    }))
}

/// Runs a kernel on the host's arrays themselves. The run on their mirrors has left them as they were.
fn on_host(
    session: &'static Session,
    kernel: &Kernel,
    launch: &Launch,
    arguments: &Arguments,
) -> Option<Outcome> {
    let module = kernel.unit.module_on_host(session)?;
    let prepared =
        module.prepare(arguments.add_to(launch, &|array| array.address().into()).unconfined());
    Some(
        prepared
            .and_then(|prepared| session.context.device().batch(|batch| batch.launch(prepared))),
    )
}

/// Shows what the kernel printed, whether or not it ended well.
fn conclude(py: Python, session: &Session, kernel: &Kernel, outcome: Outcome) -> Result<()> {
    let text = match &outcome {
        Ok(printed) => &*printed.text,
        Err(runner::Error::Fault(fault)) => &fault.printed,
        Err(_) => "",
    };
    if !text.is_empty() {
        py.import("sys")?.getattr("stdout")?.call_method1("write", (text,))?;
    }
    let Printed { is_cut_short, findings, .. } =
        outcome.inspect_err(|_| session.after_failure())?;
    kernel
        .unit
        .flags
        .translation
        .save_findings(&findings)
        .map_err(|failure| Raised::new("Error", failure))?;
    if findings.has_errors() {
        return Err(Raised::Own { class: "KernelError", message: findings.to_string() });
    }
    warn(py, findings.iter().map(ToString::to_string))?;
    if is_cut_short {
        warn(py, [format!("`{}` printed more than there is room for; some is lost", kernel.name)])?;
    }
    Ok(())
}

/// The bytes of a tiled tensor map. `extents` has its sizes, its strides and its box.
#[pyfunction]
pub fn encode_tensor_map(
    ty: usize,
    address: u64,
    extents: (Vec<u64>, Vec<u64>, Vec<u32>),
    swizzle: u32,
    fills_nan: bool,
) -> Result<Vec<u8>> {
    let mut map = TensorMap::default();
    map.ty = TYPES
        .get(ty)
        .ok_or_else(|| Raised::value("a tensor map's elements must be whole bytes"))?
        .0
        .into();
    (map.size, map.strides, map.box_size) = extents;
    (map.swizzle, map.fills_nan) = (swizzle, fills_nan);
    Ok(map.encode(address).map_err(Raised::value)?.into())
}
