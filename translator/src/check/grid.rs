//! Runs the clusters of a grid, one after another unless they wait for each other.

use rustc_hash::FxHashMap;

use super::clock::{Thread, Time};
use super::code::{Code, Place};
use super::collectives::{Barrier, open_barriers};
use super::findings::Log;
use super::lanes::{Register, each};
use super::order::Phases;
use super::pages::{DEFINED, PAGE, Page, Pages};
use super::warp::{Turn, Warp};
use super::{Launch, Memory, Outcome};
use crate::front::link::Linked;
use crate::ir::{Input, LOCKS, Op, Symbol, windows};
use crate::manifest::status::{self, SiteKind};
use crate::manifest::{Hidden, Status};

/// The status buffer has room for the bits of so many sites more than the kernel's own.
const MORE_SITES: u32 = 1024;

/// After so many rounds with no thread ending, more clusters start, since the open ones may wait for them.
const PATIENCE: u32 = 8;

/// Why a launch ends early.
pub(super) enum Stop {
    Fault { site: u32, thread: Thread, detail: Vec<u32> },
    GivenUp,
}

/// The state of a whole launch.
pub(super) struct Run<'a> {
    pub(super) code: &'a Code,
    pub(super) launch: Launch<'a>,
    pub(super) memory: &'a mut dyn Memory,
    pub(super) variables: u64,
    pub(super) global: Pages,
    pub(super) arguments: Pages,
    pub(super) status: Pages,
    pub(super) log: Log,
    /// Count what could end another thread's wait: changes of memory and exits, and arrivals at barriers.
    pub(super) changes: u64,
    pub(super) arrivals: u64,
    /// Room for the arguments of an edge.
    pub(super) moved: Vec<Register>,
    now: Time,
    groups_run: u32,
    sites: Vec<(SiteKind, u32)>,
    waiting_sites: Vec<u32>,
    spare_registers: Vec<Vec<Register>>,
}

/// What the blocks of a cluster share.
#[derive(Default)]
pub(super) struct ClusterState {
    /// Their shared and local memory.
    pub(super) pages: Pages,
    pub(super) phases: FxHashMap<u64, Phases>,
    /// When a thread last stored at an address what another stored there too.
    pub(super) shared_values: FxHashMap<(u64, Thread), Time>,
}

#[derive(Default)]
pub(super) struct BlockState {
    pub(super) rank: u32,
    /// The blocks in its cluster.
    ranks: u32,
    pub(super) barriers: [Barrier; 32],
    pub(super) exited_warps: u32,
    /// When all its threads last met at a barrier.
    pub(super) met: Time,
}

impl BlockState {
    /// Whether a shared address names a block of the cluster, as one from `mapa` does.
    pub(super) fn is_in_cluster(&self, address: u64) -> bool {
        self.ranks > 1 && (1..=self.ranks.into()).contains(&(address >> windows::RANK_SHIFT))
    }

    /// Where a shared address lies among the cluster's pages.
    pub(super) fn shared_key(&self, address: u64) -> u64 {
        let rank = if self.is_in_cluster(address) {
            (address >> windows::RANK_SHIFT) - 1
        } else {
            self.rank.into()
        };
        rank << 32 | address & windows::IN_BLOCK
    }
}

struct Cluster {
    state: ClusterState,
    blocks: Vec<(BlockState, Vec<Warp>)>,
}

impl Cluster {
    fn warps(&self) -> impl Iterator<Item = &Warp> {
        self.blocks.iter().flat_map(|(_, warps)| warps)
    }

    /// Gives each warp turns until none but spinning lanes can go on. Says whether all have ended.
    fn run(&mut self, run: &mut Run) -> Result<bool, Stop> {
        let changes = run.changes;
        let arrivals = run.arrivals;
        loop {
            for (block, warps) in &mut self.blocks {
                for index in 0..warps.len() {
                    Turn { run, cluster: &mut self.state, block, warp: &mut warps[index] }
                        .take()?;
                    open_barriers(run, block, warps);
                }
            }
            let is_spinning = self.warps().any(|warp| !warp.paused.is_empty());
            if is_spinning || self.warps().all(|warp| warp.ready.is_empty()) {
                break;
            }
        }
        if self.warps().all(|warp| warp.live == 0) {
            return Ok(true);
        }
        let is_stuck = |warp: &Warp| {
            warp.ready.is_empty() && warp.paused.iter().all(|&(_, only_waits)| only_waits)
        };
        if (changes, arrivals) == (run.changes, run.arrivals) && self.warps().all(is_stuck) {
            return Err(self.deadlock(run));
        }
        Ok(false)
    }

    fn deadlock(&self, run: &mut Run) -> Stop {
        let mut first = None;
        for warp in self.warps() {
            warp.explain_wait(run);
            let waiting = each(warp.waiting).map(|lane| (warp.at[lane], lane as Thread));
            let spinning =
                warp.paused.iter().map(|(group, _)| (group.step, group.mask.trailing_zeros()));
            for (step, lane) in waiting.chain(spinning) {
                let site = run.add_site(SiteKind::Wait, run.code.steps[step as usize].place);
                run.waiting_sites.push(site);
                first.get_or_insert(Stop::Fault {
                    site,
                    thread: warp.first + lane,
                    detail: Vec::new(),
                });
            }
        }
        first.expect("a cluster that has not ended has a live lane")
    }
}

/// The coordinates of item `index` in a box, x running fastest.
fn unravel(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}

impl Run<'_> {
    pub(super) fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
    }

    /// Now and then, asks whether to go on.
    pub(super) fn look_up(&mut self) -> Result<(), Stop> {
        self.groups_run = self.groups_run.wrapping_add(1);
        if self.groups_run.is_multiple_of(1 << 14) && self.memory.should_stop() {
            return Err(Stop::GivenUp);
        }
        if self.now > Time::MAX - (1 << 28) {
            self.log.too_long();
            return Err(Stop::GivenUp);
        }
        Ok(())
    }

    pub(super) fn add_site(&mut self, kind: SiteKind, place: Place) -> u32 {
        let site = (kind, self.code.places[place as usize]);
        self.sites.iter().position(|other| *other == site).unwrap_or_else(|| {
            self.sites.push(site);
            self.sites.len() - 1
        }) as u32
    }

    /// A thread's `%ctaid` and `%tid`. The blocks of a cluster have neighbouring numbers.
    fn coordinates(&self, thread: Thread) -> [[u32; 3]; 2] {
        let (cluster, block) = (self.code.cluster, thread >> 10);
        let (ranks, clusters) = (
            cluster.iter().product::<u32>(),
            [0, 1, 2].map(|axis| self.launch.grid[axis] / cluster[axis]),
        );
        let (outer, inner) = (unravel(block / ranks, clusters), unravel(block % ranks, cluster));
        [
            [0, 1, 2].map(|axis| outer[axis] * cluster[axis] + inner[axis]),
            unravel(thread % 1024, self.code.block),
        ]
    }

    fn locks_start(&self) -> u32 {
        status::WAITING_SITES + (self.code.sites.len() as u32 + MORE_SITES).div_ceil(32)
    }

    /// The value of a constant, an input or a symbol in lane 0 of the warp that starts with `first`.
    fn unpinned(&mut self, op: Op, first: Thread) -> u64 {
        let records_start = self.locks_start() + LOCKS;
        let word = match op {
            Op::Const(bits) => return bits,
            Op::Address(symbol @ Symbol::Variable(_)) => {
                return self.variables + self.code.symbols[&symbol].1.start;
            }
            Op::Address(symbol) => return self.code.symbols[&symbol].1.start,
            Op::Input(Input::ThreadIndex) => first % 1024,
            Op::Input(Input::WorkgroupId(axis)) => self.coordinates(first)[0][usize::from(axis)],
            Op::Input(Input::Argument(offset)) => self.arguments.word(offset / 4),
            Op::Input(Input::Hidden(hidden)) => (self.launch.hidden)(hidden) as u32,
            Op::Input(Input::VariablesAddress(high)) => {
                (self.variables >> if high { 32 } else { 0 }) as u32
            }
            Op::Input(Input::LocksStart) => self.locks_start(),
            Op::Input(Input::RecordsStart) => records_start,
            Op::Input(Input::StatusWords) => records_start + self.launch.record_bytes / 4,
            Op::Undef => 0,
            other => unreachable!("a launch fixes {other:?}"),
        };
        word.into()
    }

    fn start_warp(&mut self, first: Thread) -> Warp {
        let (code, spare) = (self.code, self.spare_registers.pop());
        let is_new = spare.is_none();
        let mut registers =
            spare.unwrap_or_else(|| vec![Register::default(); code.registers as usize]);
        for &(index, op) in &code.unpinned {
            let is_index = op == Op::Input(Input::ThreadIndex);
            if is_new || is_index || matches!(op, Op::Input(Input::WorkgroupId(_))) {
                let value = self.unpinned(op, first);
                registers[index as usize].lanes =
                    std::array::from_fn(|lane| value + if is_index { lane as u64 } else { 0 });
            }
        }
        Warp::new(registers, first, u32::MAX >> 32u32.saturating_sub(code.threads() - first % 1024))
    }

    fn start_cluster(&mut self, number: u32) -> Cluster {
        let ranks: u32 = self.code.cluster.iter().product();
        let block = |rank| {
            let firsts = (0..self.code.threads())
                .step_by(32)
                .map(|thread| (number * ranks + rank) << 10 | thread);
            (
                BlockState { rank, ranks, ..BlockState::default() },
                firsts.map(|first| self.start_warp(first)).collect(),
            )
        };
        Cluster { state: ClusterState::default(), blocks: (0..ranks).map(block).collect() }
    }

    fn run_grid(&mut self) -> Result<(), Stop> {
        let mut numbers =
            0..self.launch.grid.iter().product::<u32>() / self.code.cluster.iter().product::<u32>();
        let (mut open, mut width, mut idle_rounds) = (Vec::new(), 1usize, 0);
        loop {
            open.extend(
                numbers.by_ref().take(width - open.len()).map(|number| self.start_cluster(number)),
            );
            if open.is_empty() {
                return Ok(());
            }
            let changes = self.changes;
            idle_rounds += 1;
            for mut cluster in std::mem::take(&mut open) {
                if cluster.run(self)? {
                    let warps = cluster.blocks.into_iter().flat_map(|(_, warps)| warps);
                    self.spare_registers.extend(warps.map(|warp| warp.registers));
                    idle_rounds = 0;
                } else {
                    open.push(cluster);
                }
            }
            if idle_rounds >= PATIENCE && (changes == self.changes || idle_rounds >= PATIENCE << 10)
            {
                idle_rounds = 0;
                if numbers.is_empty() {
                    self.global.refresh(self.memory);
                } else {
                    width *= 2;
                }
            }
        }
    }

    fn conclude(mut self, module: &Linked, stop: Option<Stop>) -> Outcome {
        self.global.flush(self.memory);
        let records_start = self.locks_start() + LOCKS;
        let records = self.status.word(status::RECORD_WORDS).min(self.launch.record_bytes / 4);
        let mut words: Vec<u32> =
            (0..records_start + records).map(|index| self.status.word(index)).collect();
        if let Some(Stop::Fault { site, thread, detail }) = stop {
            let fault = [&[site + 1], self.coordinates(thread).as_flattened(), &detail].concat();
            words[status::FAULT_SITE as usize..][..fault.len()].copy_from_slice(&fault);
        }
        for &site in self
            .waiting_sites
            .iter()
            .filter(|&&site| site < self.code.sites.len() as u32 + MORE_SITES)
        {
            words[(status::WAITING_SITES + site / 32) as usize] |= 1 << (site % 32);
        }
        let (code, prints) = (self.code, self.code.prints.clone().unwrap_or_default());
        let status = Status {
            sites: self
                .sites
                .iter()
                .map(|(kind, position)| code.source_lines.site(module, kind, *position))
                .collect(),
            records_start,
            prints: code.prints.is_some(),
            formats: prints.formats,
            copies_strings: prints.copies_strings,
            ..Status::default()
        };
        Outcome {
            words,
            status,
            findings: self.log.findings(code, module, |thread| self.coordinates(thread)),
        }
    }
}

pub(super) fn run(
    code: &Code,
    module: &Linked,
    launch: Launch,
    memory: &mut dyn Memory,
) -> Outcome {
    let mut arguments = Pages::default();
    for (address, &byte) in (0..).zip(launch.arguments) {
        let page = arguments.at(address, |_| Some(Page::new(false))).expect("it was just made");
        page.write((address % PAGE) as usize, 1, byte.into(), DEFINED);
    }
    let Launch { grid, arguments: bytes, hidden, images, texels, record_bytes } = launch;
    let mut run = Run {
        code,
        variables: hidden(Hidden::VariablesAddress),
        launch: Launch { grid, arguments: bytes, hidden, images, texels, record_bytes },
        memory,
        global: Pages::default(),
        arguments,
        status: Pages::default(),
        log: Log::new(code.checks),
        changes: 0,
        arrivals: 0,
        moved: Vec::new(),
        now: 0,
        groups_run: 0,
        sites: code.sites.clone(),
        waiting_sites: Vec::new(),
        spare_registers: Vec::new(),
    };
    let stop = run.run_grid().err();
    run.conclude(module, stop)
}
