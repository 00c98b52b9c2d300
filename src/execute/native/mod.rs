//! Runs a case through whichever `libcuda.so.1` is installed: NVIDIA's, or ours under `exec`.

mod images;
mod memory;
mod modules;
mod output;

use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use cuda_api::driver::{self, result};
use cuda_api::types::{Handle, LaunchAttribute, LaunchConfig};
use cuda_api::{In, Out, Status};
use ptx2spv_runner as runner;

use self::memory::Storage;
use super::{Outcome, Programs, Session, argument, blame};
use crate::array::Array;
use crate::case::{Argument, Case, Launch, Place, Pointer, Viewed};
use crate::failure::{Exit, Failure};

const MALLOC_LIMIT: u32 = 2;
const MAX_DYNAMIC_SHARED: u32 = 8;

pub(super) struct Native {
    name: String,
    timeout: Option<Duration>,
    /// Every variable of every module, with its first contents.
    variables: Vec<(Storage, Vec<u8>)>,
    objects: Vec<Storage>,
    addresses: Vec<Vec<u8>>,
    launches: Vec<Call>,
    printed: String,
    fault: Option<Failure>,
}

/// A function, with the bytes of its arguments and the offset of each.
struct Call(Handle, Vec<u8>, Vec<u32>);

/// Makes the first device's primary context the current one.
pub(super) fn start() -> Result<(), Failure> {
    driver::load().map_err(|error| {
        Failure::new(Exit::Device, format!("`--native` needs a CUDA driver: {error}"))
    })?;
    let context = driver::cuInit(0)
        .and_then(|()| result(|context| driver::cuDevicePrimaryCtxRetain(context, 0)));
    context.and_then(driver::cuCtxSetCurrent).map_err(|status| {
        Failure::new(Exit::Device, format!("the CUDA driver cannot start: {status}"))
    })
}

/// Turns a code into a failure at a place in the case.
fn refused<'a>(place: &'a Place, what: &'a str) -> impl Fn(Status) -> Failure + 'a {
    move |status| {
        let is_input =
            [Status::INVALID_VALUE, Status::INVALID_PTX, Status::NOT_FOUND, Status::NOT_SUPPORTED]
                .contains(&status);
        Failure {
            exit: if is_input { Exit::BadInput } else { Exit::Device },
            ..place.error(format!("the CUDA driver refuses {what}: {status}"))
        }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Refuses by name what a case can say and the driver API cannot.
fn check_statable(case: &Case, programs: &Programs) -> Result<(), Failure> {
    fn is_local(argument: &Argument) -> bool {
        matches!(argument, Argument::Shared(_))
            || matches!(argument, Argument::Struct(fields) if fields.iter().any(|(_, field)| is_local(field)))
    }
    let views = case.memory.views.iter().filter_map(|view| match view.of {
        Viewed::Nothing => Some((&view.place, "an independent sampler")),
        Viewed::Surface(_) if view.reading != runner::Reading::Element => {
            Some((&view.place, "a surface with a `read` mode"))
        }
        _ => None,
    });
    let launches = case.launches.iter().zip(&programs.of_launch).flat_map(|(launch, &program)| {
        let flaws = [
            (programs.all[program].parsed().address_bits() == 32, "`.address_size 32`"),
            (launch.arguments.iter().any(is_local), "a `shared` argument"),
            (launch.global_offset != [0; 3], "`global_offset`"),
            (!launch.envregs.is_empty(), "`envreg`"),
            (!case.memory.tensor_maps.is_empty(), "our layout of a tensor map"),
        ];
        flaws.into_iter().filter(|&(is_there, _)| is_there).map(|(_, what)| (&launch.place, what))
    });
    let mut flaws = launches.chain(views);
    flaws.next().map_or(Ok(()), |(place, what)| {
        Err(place.error(format!(
            "`--native` cannot run this: CUDA's driver API has no way to state {what}"
        )))
    })
}

impl Native {
    pub(super) fn new(
        case: &Case,
        programs: Programs,
        timeout: Option<Duration>,
    ) -> Result<Self, Failure> {
        check_statable(case, &programs)?;
        start()?;
        let (first, mut name) = (&case.launches[0].place, [0; 256]);
        driver::cuDeviceGetName(Out::from(&mut name[..]), 256, 0)
            .map_err(refused(first, "its name"))?;
        if let Some(bytes) = case.malloc_heap {
            driver::cuCtxSetLimit(MALLOC_LIMIT, bytes).map_err(refused(first, "`malloc_heap`"))?;
        }
        let modules = programs
            .sources
            .iter()
            .map(|sources| modules::load(sources, first))
            .collect::<Result<Vec<_>, _>>()?;
        let objects =
            case.memory.objects.iter().map(|object| Storage::allocate(object, &modules, &programs));
        let objects = objects.collect::<Result<Vec<_>, _>>()?;
        let addresses: Vec<_> = objects.iter().map(Storage::address).collect();
        let handles = case.memory.views.iter().map(|view| {
            images::bind(view, &objects, &modules).map_err(refused(&view.place, "this"))
        });
        let handles = handles.collect::<Result<Vec<_>, _>>()?;

        let call = |(launch, &number): (&Launch, &usize)| {
            let (pointer, handle) = (
                |to: Pointer| runner::Argument::Scalar(to.bytes(&addresses)),
                |view: usize| handles[view].into(),
            );
            let plain = runner::Launch::new(&launch.kernel, launch.grid, launch.block);
            let plain = launch
                .arguments
                .iter()
                .fold(plain, |plain, written| plain.arg(argument(written, &pointer, &handle)));
            let program = &programs.all[number];
            let bytes = program.pack(&plain).map_err(|error| blame(error, &launch.place))?;
            let offsets = program
                .parsed()
                .parameters(&launch.kernel)?
                .iter()
                .map(|parameter| parameter.offset)
                .collect();
            let function = result(|function| {
                driver::cuModuleGetFunction(
                    function,
                    modules[number],
                    (&*c_string(&launch.kernel)).into(),
                )
            });
            Ok(Call(function.map_err(refused(&launch.place, "the kernel"))?, bytes, offsets))
        };
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            timeout,
            variables: memory::variables(&modules, &programs)
                .map_err(refused(first, "a variable"))?,
            launches: case
                .launches
                .iter()
                .zip(&programs.of_launch)
                .map(call)
                .collect::<Result<_, Failure>>()?,
            objects,
            addresses,
            printed: String::new(),
            fault: None,
        })
    }

    fn write_initial_memory(&self, case: &Case) -> Result<(), Failure> {
        for (variable, bytes) in &self.variables {
            variable.write(0, bytes, &case.launches[0].place)?;
        }
        for (object, memory) in case.memory.objects.iter().zip(&self.objects) {
            memory.write(0, &object.initial.bytes, &object.place)?;
        }
        let mut pointers = case.memory.pointers.iter();
        pointers.try_for_each(|(holder, at, pointer, place)| {
            self.objects[*holder].write(*at, &pointer.bytes(&self.addresses), place)
        })
    }

    /// Runs one launch, and gives its time.
    fn launch(
        &self,
        launch: &Launch,
        Call(function, bytes, offsets): &Call,
    ) -> Result<Duration, Status> {
        driver::cuFuncSetAttribute(
            *function,
            MAX_DYNAMIC_SHARED,
            launch.shared.try_into().unwrap_or(i32::MAX),
        )?;
        let arguments = Vec::from_iter(
            offsets
                .iter()
                .map(|&offset| In::from(bytes.get(offset as usize..).unwrap_or_default())),
        );
        let attribute = |id, [x, y, z]: [u32; 3]| LaunchAttribute {
            id,
            value: [u64::from(y) << 32 | u64::from(x), z.into(), 0, 0, 0, 0, 0, 0],
        };
        let cooperative =
            launch.cooperative.then(|| attribute(LaunchAttribute::COOPERATIVE, [1, 0, 0]));
        let cluster = launch.cluster.map(|sides| attribute(LaunchAttribute::CLUSTER, sides));
        let attributes = Vec::from_iter(cooperative.into_iter().chain(cluster));
        let Launch { grid, block, shared, .. } = *launch;
        let config = LaunchConfig {
            grid,
            block,
            shared,
            stream: 0,
            attributes: In::from(&attributes[..]),
            attribute_count: attributes.len() as u32,
        };
        let new_event = || result(|event| driver::cuEventCreate(event, 0));
        let (start, end) = (new_event()?, new_event()?);
        driver::cuEventRecord(start, 0)?;
        driver::cuLaunchKernelEx(In::from(&config), *function, In::from(&arguments[..]), In::NULL)?;
        driver::cuEventRecord(end, 0)?;
        let queued = Instant::now();
        while let Some(limit) =
            self.timeout.filter(|_| driver::cuEventQuery(end) == Err(Status::NOT_READY))
        {
            if queued.elapsed() > limit {
                return Err(Status::LAUNCH_TIMEOUT);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        driver::cuCtxSynchronize()?;
        let milliseconds = result(|time| driver::cuEventElapsedTime(time, start, end))?;
        driver::cuEventDestroy_v2(start).and(driver::cuEventDestroy_v2(end))?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

impl Session for Native {
    fn device_name(&self) -> String {
        self.name.clone()
    }

    fn run(&mut self, case: &Case) -> Result<Vec<Duration>, Failure> {
        // A fault ends the context, so there can be no other run.
        if self.fault.is_some() {
            return Ok(Vec::new());
        }
        self.write_initial_memory(case)?;
        let mut times = Vec::new();
        let (ended, printed) = output::capture(|| {
            let mut launches = case.launches.iter().zip(&self.launches);
            launches.try_for_each(|(launch, call)| {
                self.launch(launch, call)
                    .map(|time| times.push(time))
                    .map_err(|status| (launch, status))
            })
        })?;
        self.printed = printed;
        let Err((Launch { place, kernel, .. }, status)) = ended else { return Ok(times) };
        let failed = |how: &str| Failure {
            exit: Exit::Kernel,
            ..place.error(format!("kernel `{kernel}` {how}"))
        };
        match status {
            Status::LAUNCH_TIMEOUT => return Err(failed("timed out")),
            _ if status.is_sticky() => self.fault = Some(failed(&format!("failed with {status}"))),
            _ => {
                return Err(refused(place, "the launch, with its grid, block and shared memory")(
                    status,
                ));
            }
        }
        Ok(times)
    }

    fn outcome(&self, case: &Case) -> Result<Outcome, Failure> {
        if let (Some(_), Some(_), Some(expectation)) =
            (&self.fault, &case.fault, case.expectations.first())
        {
            return Err(expectation.place.error("`--native` cannot run this: CUDA's driver API has no way to read memory after a fault"));
        }
        let mut results = Vec::new();
        for (object, memory) in case.memory.objects.iter().zip(&self.objects) {
            let bytes = if self.fault.is_some() { Ok(Vec::new()) } else { memory.read() };
            results.push(Array {
                ty: object.initial.ty,
                bytes: bytes.map_err(refused(&object.place, "a copy"))?,
            });
        }
        let (addresses, printed, fault) =
            (self.addresses.clone(), self.printed.clone(), self.fault.clone());
        Ok(Outcome {
            results,
            addresses,
            printed,
            fault,
            findings: Default::default(),
            has_own_messages: false,
        })
    }
}
