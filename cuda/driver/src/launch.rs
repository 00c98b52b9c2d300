//! Launches of kernels.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuda_api::types::{
    Arguments, AttributeValue, Handle, KernelNode, LaunchAttribute, LaunchConfig,
};
use cuda_api::{In, Result, Status, call, lacks, require, say};
use ptx2spv_runner::translator::manifest::Parameter;
use ptx2spv_runner::{Batch, Error, Launch, Prepared, Printed};

use crate::code::Function;
use crate::context::Context;
use crate::device::{MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID, MULTIPROCESSORS};
use crate::operation::Operation;
use crate::process::Process;
use crate::stream::{Lane, lane};
use crate::{errors, event, findings, images, memory, occupancy};

/// The keys of a launch's `extra`.
const END: usize = 0;
const BUFFER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// A launch with its own copy of the arguments.
#[derive(Clone)]
pub struct KernelLaunch {
    pub function: Arc<Function>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub shared: u32,
    pub arguments: Vec<u8>,
    pub is_cooperative: bool,
    /// What has been set on its node, to be read back.
    pub attributes: BTreeMap<u32, AttributeValue>,
}

impl KernelLaunch {
    pub fn new(context: &Arc<Context>, node: &KernelNode) -> Result<Self> {
        let &KernelNode { grid, block, shared, .. } = node;
        let function = Function::in_context(node.function, context)?;
        let fits = |sides: [u32; 3], limits: [u32; 3]| {
            (0..3).all(|axis| (1..=limits[axis]).contains(&sides[axis]))
        };
        require(
            fits(grid, MAX_GRID)
                && fits(block, MAX_BLOCK)
                && block.iter().product::<u32>() <= MAX_BLOCK_THREADS,
        )?;
        require(shared == 0 || shared <= function.entry.max_dynamic_shared()?)?;
        let mut arguments = pack(&function.entry.parameters, node.arguments, node.extra)?;
        memory::redirect_registered(&mut arguments);
        Ok(Self {
            cluster: function.entry.preferred_cluster(),
            function,
            grid,
            block,
            shared,
            arguments,
            is_cooperative: false,
            attributes: BTreeMap::new(),
        })
    }

    /// Makes it cooperative, if all its blocks would be resident at once.
    pub fn cooperative(self) -> Result<Self> {
        let resident = occupancy::blocks(
            &self.function.entry,
            self.block.iter().product(),
            self.shared.into(),
        )?;
        if self.grid.map(u64::from).iter().product::<u64>() > u64::from(resident * MULTIPROCESSORS)
        {
            return Err(Status::COOPERATIVE_LAUNCH_TOO_LARGE);
        }
        Ok(Self { is_cooperative: true, ..self })
    }

    pub fn enqueue(self: &Arc<Self>, lane: &Lane) -> Result {
        let (process, Function { module, entry, .. }) = (lane.context.process, &*self.function);
        entry.warn()?;
        let views = images::Reachable::by(module)?;
        let launch = Launch::new(&entry.name, self.grid, self.block).shared(self.shared);
        let launch =
            views.offer(launch.packed(self.arguments.clone()).cooperative(self.is_cooperative));
        let launch = self.cluster.into_iter().fold(launch, Launch::cluster);
        let launch = process.settings.timeout.into_iter().fold(launch, Launch::timeout);
        let prepared = module.loaded.prepare(launch).map_err(|error| errors::report(&error))?;
        let views = views.used_by(&prepared).map_err(errors::status)?;
        let recording = process.recorder.as_ref().and_then(|recorder| recorder.wanted(self));
        let own = self.clone();
        lane.enqueue(move |batch| {
            views.refresh(batch)?;
            let run = |batch: &mut Batch| own.run(process, batch, prepared);
            let printed = match recording {
                Some(recording) => recording.take(batch, &own, &views, run)?,
                None => run(batch)?,
            };
            if !printed.text.is_empty() {
                process.hold(&printed.text);
            }
            Ok(())
        });
        Ok(())
    }

    fn run(
        &self,
        process: &Process,
        batch: &mut Batch,
        prepared: Prepared,
    ) -> Result<Printed, Error> {
        let (name, outcome) = (&self.function.entry.name, batch.launch(prepared));
        match &outcome {
            Ok(printed) => findings::add(&printed.findings, false),
            Err(Error::Fault(fault)) => findings::add(&fault.findings, true),
            Err(_) => {}
        }
        match (&outcome, process.settings.timeout) {
            (Ok(printed), _) if printed.is_cut_short => {
                say(format_args!(
                    "warning: `{name}` printed more than there is room for; some is lost"
                ));
            }
            (Err(Error::TimedOut), Some(limit)) => {
                say(format_args!("kernel `{name}` has run for {limit:?}"))
            }
            _ => {}
        }
        outcome
    }
}

/// The arguments as the kernel reads them, from a pointer to each or from one buffer.
fn pack(parameters: &[Parameter], each: Arguments, extra: In<usize>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; parameters.last().map_or(0, |last| last.offset + last.size) as usize];
    if extra.is_null() || extra.get()? == END {
        for (index, &Parameter { offset, size, .. }) in parameters.iter().enumerate() {
            bytes[offset as usize..][..size as usize]
                .copy_from_slice(each.nth(index)?.list(size as usize)?);
        }
        return Ok(bytes);
    }
    require(each.is_null())?;
    let (mut buffer, mut size) = (In::NULL, In::<usize>::NULL);
    for key in (0..).step_by(2) {
        match extra.nth(key)? {
            END => break,
            BUFFER => buffer = extra.cast().nth(key + 1)?,
            BUFFER_SIZE => size = extra.cast().nth(key + 1)?,
            _ => return Err(Status::INVALID_VALUE),
        }
    }
    // A C struct of the arguments may end in padding.
    require(size.get()? >= bytes.len())?;
    Ok(buffer.list(bytes.len())?.to_vec())
}

#[call(11060, ptsz)]
fn cuLaunchKernelEx(
    config: In<LaunchConfig>,
    function: Handle,
    arguments: Arguments,
    extra: In<usize>,
) -> Result {
    let LaunchConfig { grid, block, shared, stream, attributes, attribute_count } = config.get()?;
    let lane = lane(stream)?;
    let mut launch = KernelLaunch::new(
        &lane.context,
        &KernelNode { function, grid, block, shared, arguments, extra },
    )?;
    let mut events = Vec::new();
    for attribute in attributes.list(attribute_count as usize)? {
        match (attribute.id, attribute.value[0]) {
            (LaunchAttribute::PROGRAMMATIC_EVENT | LaunchAttribute::COMPLETION_EVENT, event) => {
                events.push(event as Handle)
            }
            _ => launch = with_attribute(launch, attribute)?,
        }
    }
    lane.submit(Operation::Kernel(launch.into()))?;
    events.into_iter().try_for_each(|event| event::cuEventRecord(event, stream))
}

/// Most attributes are hints, or allow an overlap that a launch can do without.
pub fn with_attribute(
    launch: KernelLaunch,
    &LaunchAttribute { id, value }: &LaunchAttribute,
) -> Result<KernelLaunch> {
    let words = [value[0] as u32, (value[0] >> 32) as u32, value[1] as u32];
    match id {
        LaunchAttribute::COOPERATIVE if words[0] != 0 => launch.cooperative(),
        LaunchAttribute::COOPERATIVE => Ok(KernelLaunch { is_cooperative: false, ..launch }),
        LaunchAttribute::CLUSTER if words.contains(&0) => Ok(launch),
        LaunchAttribute::CLUSTER => {
            let divides = (0..3).all(|axis| launch.grid[axis].is_multiple_of(words[axis]));
            if !divides
                || words.into_iter().fold(1, u32::saturating_mul) > occupancy::MAX_CLUSTER_BLOCKS
            {
                return Err(Status::INVALID_CLUSTER_SIZE);
            }
            Ok(KernelLaunch { cluster: Some(words), ..launch })
        }
        LaunchAttribute::DEVICE_UPDATABLE if words[0] != 0 => {
            Err(lacks("a node that kernels update"))
        }
        _ => require(id <= 16).map(|()| launch),
    }
}

#[call(4000, ptsz)]
fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: Handle,
    arguments: Arguments,
    extra: In<usize>,
) -> Result {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let config =
        LaunchConfig { grid, block, shared, stream, attributes: In::NULL, attribute_count: 0 };
    cuLaunchKernelEx(In::from(&config), function, arguments, extra)
}

#[call(9000, ptsz)]
fn cuLaunchCooperativeKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: Handle,
    arguments: Arguments,
) -> Result {
    let (lane, grid, block) =
        (lane(stream)?, [grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let node = KernelNode { function, grid, block, shared, arguments, extra: In::NULL };
    lane.submit(Operation::Kernel(KernelLaunch::new(&lane.context, &node)?.cooperative()?.into()))
}
