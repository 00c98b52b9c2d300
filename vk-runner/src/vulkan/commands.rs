//! Recording and submitting work. Steps run in order, each seeing all that went before.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::{DescriptorSet, Gpu, Owned, Span, failed};
use crate::{Error, locked};

/// How often a wait looks whether it is interrupted, or another thread has given up on the device.
const PATIENCE: Duration = Duration::from_millis(250);

/// One command buffer, used again and again.
pub(crate) struct Commands {
    pub(crate) gpu: Arc<Gpu>,
    pool: Owned<vk::CommandPool>,
    buffer: vk::CommandBuffer,
    fence: Owned<vk::Fence>,
    timestamps: Owned<vk::QueryPool>,
    /// What each recorded step uses.
    kept: Vec<Box<dyn Any + Send>>,
}

impl Commands {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self, Error> {
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family);
        let queries =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
        // SAFETY: each structure is complete, and names only objects of this device.
        unsafe {
            let pool = gpu.own("vkCreateCommandPool", gpu.raw.create_command_pool(&pool, None))?;
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool.handle)
                .command_buffer_count(1);
            Ok(Self {
                gpu: gpu.clone(),
                buffer: gpu
                    .raw
                    .allocate_command_buffers(&one)
                    .map_err(failed("vkAllocateCommandBuffers"))?[0],
                pool,
                fence: gpu.own("vkCreateFence", gpu.raw.create_fence(&Default::default(), None))?,
                timestamps: gpu
                    .own("vkCreateQueryPool", gpu.raw.create_query_pool(&queries, None))?,
                kept: Vec::new(),
            })
        }
    }

    /// The number of steps that wait to be submitted.
    pub(crate) fn steps(&self) -> usize {
        self.kept.len()
    }

    pub(crate) fn usable(&self) -> Result<(), Error> {
        if self.gpu.is_abandoned() {
            return Err(Error::NoDevice(
                "it was lost, or is still busy with a kernel that was given up on".into(),
            ));
        }
        Ok(())
    }

    /// Starts a step, which the caller records in the command buffer. `used` lives until it has run.
    pub(super) fn step(&mut self, used: impl Any + Send) -> Result<vk::CommandBuffer, Error> {
        self.usable()?;
        if self.kept.is_empty() {
            let begin = vk::CommandBufferBeginInfo::default()
                .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
            // SAFETY: the last submission was waited for.
            unsafe {
                let no_flags = vk::CommandPoolResetFlags::empty();
                self.gpu
                    .raw
                    .reset_command_pool(self.pool.handle, no_flags)
                    .map_err(failed("vkResetCommandPool"))?;
                self.gpu
                    .raw
                    .begin_command_buffer(self.buffer, &begin)
                    .map_err(failed("vkBeginCommandBuffer"))?;
            }
        }
        self.kept.push(Box::new(used));
        self.barrier(Stage::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
        Ok(self.buffer)
    }

    fn barrier(&self, stage: Stage, access: Access) {
        let barriers = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(access)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the command buffer is recording.
        unsafe {
            self.gpu.raw.cmd_pipeline_barrier(
                self.buffer,
                Stage::ALL_COMMANDS,
                stage,
                flags,
                &barriers,
                &[],
                &[],
            )
        };
    }

    /// Submits what is recorded, and waits for it. Past the deadline the device is given up.
    pub(crate) fn flush(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        self.usable()?;
        let kept = std::mem::take(&mut self.kept);
        if kept.is_empty() {
            return Ok(());
        }
        self.barrier(Stage::HOST, Access::HOST_READ | Access::HOST_WRITE);
        let (raw, fence, buffers) = (&self.gpu.raw, self.fence.handle, [self.buffer]);
        // SAFETY: the command buffer is recording, and the fence is not in use.
        unsafe {
            raw.end_command_buffer(self.buffer).map_err(failed("vkEndCommandBuffer"))?;
            raw.reset_fences(&[fence]).map_err(failed("vkResetFences"))?;
        }
        // Invalid work could crash the driver before it is reported.
        self.gpu.physical.instance.take_findings()?;
        let submit = [vk::SubmitInfo::default().command_buffers(&buffers)];
        let queue = locked(&self.gpu.queue);
        // SAFETY: the queue is locked, and `kept` holds all that the commands use.
        let submitted = unsafe { raw.queue_submit(*queue, &submit, fence) };
        if submitted == Err(vk::Result::ERROR_DEVICE_LOST) {
            self.gpu.abandon();
        }
        submitted.map_err(failed("vkQueueSubmit"))?;
        drop(queue);
        self.wait(deadline)?;
        self.gpu.physical.instance.take_findings()
    }

    fn wait(&self, deadline: Option<Instant>) -> Result<(), Error> {
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let limit = left.unwrap_or(PATIENCE).min(PATIENCE).as_nanos() as u64;
            // SAFETY: the fence was submitted.
            let failure =
                match unsafe { self.gpu.raw.wait_for_fences(&[self.fence.handle], true, limit) } {
                    Ok(()) => return Ok(()),
                    Err(vk::Result::TIMEOUT) if self.gpu.is_interrupted() => Error::Interrupted,
                    Err(vk::Result::TIMEOUT) if left.is_none_or(|left| left > PATIENCE) => {
                        self.usable()?;
                        continue;
                    }
                    Err(vk::Result::TIMEOUT) => Error::TimedOut,
                    Err(other) => failed("vkWaitForFences")(other),
                };
            self.gpu.abandon();
            return Err(failure);
        }
    }

    /// Copies between two spans that do not overlap. Each run is an offset in `to`, one in `from`, and a
    /// size above 0.
    pub(crate) fn copy(
        &mut self,
        to: &Span,
        from: &Span,
        runs: impl IntoIterator<Item = [u64; 3]>,
    ) -> Result<(), Error> {
        assert!(!to.overlaps(from));
        let region = |[at, start, size]: [u64; 3]| {
            assert!(size > 0 && at + size <= to.size && start + size <= from.size);
            vk::BufferCopy { src_offset: from.offset + start, dst_offset: to.offset + at, size }
        };
        let regions: Vec<_> = runs.into_iter().map(region).collect();
        if !regions.is_empty() {
            let commands = self.step((to.clone(), from.clone()))?;
            let (to, from) = (to.buffer.buffer.handle, from.buffer.buffer.handle);
            // SAFETY: all ranges are in bounds, and none that is read is written.
            unsafe { self.gpu.raw.cmd_copy_buffer(commands, from, to, &regions) };
        }
        Ok(())
    }

    /// Sets each word of these runs, which are offsets and sizes in `to`. They are whole words of its
    /// buffer, and do not overlap.
    pub(crate) fn fill(
        &mut self,
        to: &Span,
        runs: impl IntoIterator<Item = [u64; 2]>,
        word: u32,
    ) -> Result<(), Error> {
        let commands = self.step(to.clone())?;
        for [at, size] in runs.into_iter().filter(|&[_, size]| size > 0) {
            let offset = to.offset + at;
            assert!(at + size <= to.size && (offset | size).is_multiple_of(4));
            // SAFETY: the range is aligned and in bounds.
            unsafe {
                self.gpu.raw.cmd_fill_buffer(commands, to.buffer.buffer.handle, offset, size, word)
            };
        }
        Ok(())
    }

    /// Records one dispatch.
    pub(crate) fn dispatch(
        &mut self,
        set: &Arc<DescriptorSet>,
        push_constants: &[u8],
        [x, y, z]: [u32; 3],
    ) -> Result<(), Error> {
        let commands = self.step(set.clone())?;
        let (raw, pipeline) = (&self.gpu.raw, &set.pipeline);
        let (layout, point) = (pipeline.layout.handle, vk::PipelineBindPoint::COMPUTE);
        // SAFETY: the set was made for this pipeline, and the caller keeps to the device's limits.
        unsafe {
            raw.cmd_bind_pipeline(commands, point, pipeline.pipeline.handle);
            raw.cmd_bind_descriptor_sets(commands, point, layout, 0, &[set.handle], &[]);
            if !push_constants.is_empty() {
                let stages = vk::ShaderStageFlags::COMPUTE;
                raw.cmd_push_constants(commands, layout, stages, 0, push_constants);
            }
            raw.cmd_dispatch(commands, x, y, z);
        }
        Ok(())
    }

    /// Runs all that is recorded and then one dispatch. Gives the time that the device spent on that.
    pub(crate) fn time_dispatch(
        &mut self,
        set: &Arc<DescriptorSet>,
        push_constants: &[u8],
        groups: [u32; 3],
        deadline: Option<Instant>,
    ) -> Result<Duration, Error> {
        let (gpu, queries) = (self.gpu.clone(), self.timestamps.handle);
        let commands = self.step(())?;
        let stamp = |query| {
            if gpu.timestamp_bits > 0 {
                // SAFETY: the command buffer is recording, and the pool has two queries.
                unsafe {
                    gpu.raw.cmd_reset_query_pool(commands, queries, query, 1);
                    gpu.raw.cmd_write_timestamp(commands, Stage::BOTTOM_OF_PIPE, queries, query);
                }
            }
        };
        stamp(0);
        self.dispatch(set, push_constants, groups)?;
        stamp(1);
        let submitted = Instant::now();
        self.flush(deadline)?;
        if gpu.timestamp_bits > 0 { self.time_between_stamps() } else { Ok(submitted.elapsed()) }
    }

    fn time_between_stamps(&self) -> Result<Duration, Error> {
        let mut stamps = [0u64; 2];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: both queries were written by work that has ended.
        unsafe {
            self.gpu.raw.get_query_pool_results(self.timestamps.handle, 0, &mut stamps, flags)
        }
        .map_err(failed("vkGetQueryPoolResults"))?;
        let ticks = stamps[1].wrapping_sub(stamps[0]) & u64::MAX >> (64 - self.gpu.timestamp_bits);
        Ok(Duration::from_nanos(
            (ticks as f64 * f64::from(self.gpu.limits().timestamp_period)) as u64,
        ))
    }
}
