//! How many blocks a multiprocessor of the reported capability would hold. Registers never limit that.

use std::sync::Arc;

use cuda_api::types::{Handle, LaunchAttribute, LaunchConfig};
use cuda_api::{In, Out, Result, call, require};

use crate::code::Entry;
use crate::context;
use crate::device::{MULTIPROCESSORS, Multiprocessor};

const WARP: u32 = 32;
const SHARED_GRANULE: u64 = 128;

type SharedBytes = Option<extern "C" fn(threads: i32) -> u64>;

pub fn blocks(entry: &Entry, threads: u32, dynamic_shared: u64) -> Result<u32> {
    let unit = Multiprocessor::of(entry.process.settings.arch);
    if threads > entry.max_threads()? || dynamic_shared > entry.max_dynamic_shared()?.into() {
        return Ok(0);
    }
    let shared = entry.attributes()?.shared_bytes + dynamic_shared + u64::from(unit.reserved_bytes);
    let by_shared = u64::from(unit.shared_bytes) / shared.max(1).next_multiple_of(SHARED_GRANULE);
    Ok(unit.blocks.min(unit.threads / threads.next_multiple_of(WARP)).min(by_shared as u32))
}

fn entry(function: Handle, flags: u32) -> Result<Arc<Entry>> {
    context::current().and(require(flags <= 1))?;
    Entry::of(function)
}

#[call(6050)]
fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    count: Out<i32>,
    function: Handle,
    threads: i32,
    shared: u64,
) -> Result {
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(count, function, threads, shared, 0)
}

#[call(7000)]
fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    count: Out<i32>,
    function: Handle,
    threads: i32,
    shared: u64,
    flags: u32,
) -> Result {
    let entry = entry(function, flags)?;
    require(threads > 0)?;
    count.set(blocks(&entry, threads as u32, shared)? as i32)
}

#[call(6050)]
fn cuOccupancyMaxPotentialBlockSize(
    grid: Out<i32>,
    block: Out<i32>,
    function: Handle,
    shared_for: SharedBytes,
    shared: u64,
    limit: i32,
) -> Result {
    cuOccupancyMaxPotentialBlockSizeWithFlags(grid, block, function, shared_for, shared, limit, 0)
}

/// The largest of the blocks that keep the most threads resident.
#[call(7000)]
fn cuOccupancyMaxPotentialBlockSizeWithFlags(
    grid: Out<i32>,
    block: Out<i32>,
    function: Handle,
    shared_for: SharedBytes,
    shared: u64,
    limit: i32,
    flags: u32,
) -> Result {
    let entry = entry(function, flags)?;
    require(limit >= 0)?;
    let most = entry.max_threads()?.min(if limit == 0 { u32::MAX } else { limit as u32 });
    let (mut best_threads, mut best_blocks) = (0, 0);
    for threads in (1..=most.div_ceil(WARP)).rev().map(|warps| most.min(warps * WARP)) {
        let count =
            blocks(&entry, threads, shared_for.map_or(shared, |bytes| bytes(threads as i32)))?;
        if count * threads > best_blocks * best_threads {
            (best_threads, best_blocks) = (threads, count);
        }
    }
    grid.set((best_blocks * MULTIPROCESSORS) as i32)?;
    block.set(best_threads as i32)
}

#[call(10020)]
fn cuOccupancyAvailableDynamicSMemPerBlock(
    bytes: Out<u64>,
    function: Handle,
    count: i32,
    threads: i32,
) -> Result {
    let entry = entry(function, 0)?;
    require(count > 0 && threads > 0 && blocks(&entry, threads as u32, 0)? >= count as u32)?;
    let unit = Multiprocessor::of(entry.process.settings.arch);
    let share = u64::from(unit.shared_bytes / count as u32) / SHARED_GRANULE * SHARED_GRANULE;
    let free =
        share.saturating_sub(entry.attributes()?.shared_bytes + u64::from(unit.reserved_bytes));
    bytes.set(free.min(entry.max_dynamic_shared()?.into()))
}

/// The most blocks in a cluster, and the most that every GPU with clusters takes.
pub const MAX_CLUSTER_BLOCKS: u32 = 16;
const PORTABLE_CLUSTER_BLOCKS: i32 = 8;

#[call(11070)]
fn cuOccupancyMaxPotentialClusterSize(
    size: Out<i32>,
    function: Handle,
    config: In<LaunchConfig>,
) -> Result {
    entry(function, 0).and(config.get())?;
    size.set(PORTABLE_CLUSTER_BLOCKS)
}

#[call(11070)]
fn cuOccupancyMaxActiveClusters(
    count: Out<i32>,
    function: Handle,
    config: In<LaunchConfig>,
) -> Result {
    let (entry, config) = (entry(function, 0)?, config.get()?);
    let given = config
        .attributes
        .list(config.attribute_count as usize)?
        .iter()
        .find(|one| one.id == LaunchAttribute::CLUSTER);
    let given =
        given.map(|one| [one.value[0] as u32, (one.value[0] >> 32) as u32, one.value[1] as u32]);
    let [ranks, threads] = [given.or(entry.preferred_cluster()).unwrap_or([1; 3]), config.block]
        .map(|sides| sides.into_iter().fold(1, u32::saturating_mul));
    require(ranks > 0 && threads > 0)?;
    count.set((blocks(&entry, threads, config.shared.into())? * MULTIPROCESSORS / ranks) as i32)
}
