//! Loads, stores and atomics: their bounds, their values, and the checks on them.

use smallvec::SmallVec;

use super::clock::{self, Thread, Time};
use super::code::{Facts, Step};
use super::findings::Object;
use super::grid::Stop;
use super::lanes::{Mask, Origin, each};
use super::pages::{DEFINED, PAGE, Page, UNWRITTEN};
use super::races::{self, Class, Observer, Stamp};
use super::survey::Provenance;
use super::warp::Turn;
use crate::ir::{Access, Agent, Area, AtomicOp, Mark, Op, Order, Scope, Space, Symbol, windows};
use crate::manifest::status::SiteKind;

/// The spaces of a cluster share one set of pages, under these tags.
const LOCAL: u64 = 1 << 62;
const FRAGMENTS: u64 = 1 << 61;

/// One lane's part of an access.
#[derive(Clone, Copy)]
struct Request<'a> {
    step: &'a Step,
    op: Op,
    access: Access,
    facts: Facts,
    lane: usize,
    thread: Thread,
    now: Time,
    address: u64,
    /// The address among the pages.
    key: u64,
}

impl Request<'_> {
    fn bytes(&self) -> (usize, usize) {
        ((self.key % PAGE) as usize, self.access.size() as usize)
    }

    /// Who makes the access, if not the thread itself. An `mbarrier` is always the thread's own business.
    fn agent(&self) -> Option<Agent> {
        let Some(Mark::Async(agent)) = self.step.mark else { return None };
        match (agent, self.op) {
            _ if self.access.space == Space::Shared && self.access.order != Order::Weak => None,
            (Agent::BulkWrite, Op::Load(_)) => Some(Agent::BulkRead),
            _ => Some(agent),
        }
    }
}

impl Turn<'_, '_> {
    pub(super) fn access(
        &mut self,
        step: &Step,
        op: Op,
        facts: Facts,
        mask: Mask,
    ) -> Result<(), Stop> {
        let (access, now) = (op.access().expect("it is an access"), self.run.tick());
        let addresses = self.used(step, 0, mask, "is used as an address").lanes;
        for arg in 1..step.args.len() {
            self.check_product_is_done(
                step,
                mask,
                self.warp.registers[step.args[arg] as usize].taint.issued,
            );
            if access.space == Space::Global {
                self.used(step, arg, mask, "is stored in global memory");
            }
        }
        for lane in each(mask) {
            let (thread, address) = (self.warp.first + lane as Thread, addresses[lane]);
            let mut request =
                Request { step, op, access, facts, lane, thread, now, address, key: address };
            if let Space::Bytes(Area::Surface(image)) = access.space {
                self.packed_texels(step, op, image, lane);
                continue;
            }
            request.key = self.locate(&request)?;
            self.perform(&request)?;
        }
        Ok(())
    }

    /// Checks all bounds but those of an allocation.
    fn locate(&mut self, request: &Request) -> Result<u64, Stop> {
        let (code, &Request { access, mut address, .. }) = (self.run.code, request);
        let (key, limit) = match access.space {
            Space::Global => (address, None),
            Space::Shared => {
                let key = self.block.shared_key(address);
                if self.block.is_in_cluster(address) {
                    address &= windows::IN_BLOCK;
                }
                if code.is_tensor_memory(address) {
                    return Ok(key);
                }
                (key, Some(code.dynamic_shared.end))
            }
            Space::Local => {
                let thread = self.block.rank * code.threads() + request.thread % 1024;
                (
                    LOCAL | (u64::from(thread) * u64::from(code.local_bytes) + address),
                    Some(code.local_bytes),
                )
            }
            Space::Param => {
                (address, Some(self.run.launch.arguments.len().next_multiple_of(4) as u32))
            }
            Space::Fragments => return Ok(FRAGMENTS | u64::from(self.block.rank) << 32 | address),
            _ => return Ok(address * u64::from(access.size())),
        };
        if access.space == Space::Local && request.step.mark == Some(Mark::Print) {
            return Ok(key);
        }
        let is_misaligned = address % u64::from(access.size()) != 0;
        let fits = |offset: u64, size: u64| {
            !is_misaligned && offset < size && offset + u64::from(access.size()) <= size
        };
        if let (Provenance::Symbol(symbol), true) = (request.facts.provenance, code.checks.memory) {
            let (name, range) = &code.symbols[&symbol];
            let base = if access.space == Space::Global { self.run.variables } else { 0 };
            let (offset, size) =
                (address.wrapping_sub(base + range.start), range.end - range.start);
            if !fits(offset, size) {
                return Err(self.bad_access(request, Some(name.to_string()), offset, size));
            }
        }
        match limit.map(u64::from) {
            Some(limit) if !fits(address, limit) => {
                Err(self.bad_access(request, None, address, limit))
            }
            None if is_misaligned => Err(self.bad_access(request, None, address, 0)),
            _ => Ok(key),
        }
    }

    fn bad_access(
        &mut self,
        request: &Request,
        variable: Option<String>,
        place: u64,
        size: u64,
    ) -> Stop {
        let (access, writes) = (request.access, !matches!(request.op, Op::Load(_)));
        let space = format!("{:?}", access.space).to_lowercase();
        let kind = SiteKind::Access { space, variable, bytes: access.size(), writes };
        let is_misaligned = !request.address.is_multiple_of(access.size().into());
        let detail = vec![place as u32, (place >> 32) as u32, is_misaligned.into(), size as u32];
        Stop::Fault {
            site: self.run.add_site(kind, request.step.place),
            thread: request.thread,
            detail,
        }
    }

    /// The pointer that a global address was made from, if that is known.
    fn base(&self, request: &Request) -> Option<u64> {
        match request.facts.provenance {
            Provenance::Argument(offset) => {
                let bytes = self
                    .run
                    .launch
                    .arguments
                    .get(offset as usize..)?
                    .get(..self.run.code.pointer.bits() as usize / 8)?;
                Some(bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
            }
            Provenance::Loaded(register) => {
                Some(self.warp.registers[register as usize].lanes[request.lane])
            }
            _ => None,
        }
    }

    fn page(&mut self, request: &Request) -> Option<&mut Page> {
        let (run, &Request { key, access, .. }) = (&mut *self.run, request);
        match access.space {
            Space::Global => {
                let fetch = |start| {
                    let allocation =
                        run.memory.allocation(key).filter(|range| range.contains(&key))?;
                    Some(Page::fetch(run.memory, start, allocation))
                };
                let is_inside = |page: &&mut Page| {
                    page.allocation.contains(&key)
                        && key + u64::from(access.size()) <= page.allocation.end
                };
                run.global.at(key, fetch).filter(is_inside)
            }
            Space::Param => run.arguments.at(key, |_| None),
            Space::Array(_) => run.status.at(key, |_| Some(Page::new(false))),
            _ => self.cluster.pages.at(key, |start| {
                let mut page = Page::new(run.code.checks.init);
                let zeroed = run.code.zeroed_shared.iter().cloned().flatten();
                zeroed
                    .filter(|address| address / PAGE == start / PAGE)
                    .map(|address| (address % PAGE) as usize)
                    .for_each(|at| page.mark(at..at + 1, DEFINED));
                Some(page)
            }),
        }
    }

    fn perform(&mut self, request: &Request) -> Result<(), Stop> {
        let &Request { step, op, access, lane, address, .. } = request;
        let ((offset, _), size) = (request.bytes(), usize::from(access.bytes));
        let Some(page) = self.page(request) else {
            return Err(self.bad_access(request, None, address, 0));
        };
        let allocation = page.allocation.clone();
        let mut old = [(0, DEFINED); 4];
        let old = &mut old[..access.count.into()];
        for (index, element) in old.iter_mut().enumerate() {
            *element = page.read(offset + index * size, size);
        }
        if access.space == Space::Global && self.run.code.checks.memory {
            self.check_provenance(request, allocation);
        }
        if !matches!(op, Op::Store(_)) {
            for (index, (bits, state)) in old.iter_mut().enumerate() {
                if *state == UNWRITTEN {
                    let known = self.run.log.known_origin(step.place);
                    let origin = known.or_else(|| {
                        let object = self.object(request);
                        self.run.log.unwritten(step.place, object)
                    });
                    *state = origin.unwrap_or(DEFINED);
                }
                self.warp.registers[step.result(index)].set_lane(
                    lane,
                    *bits,
                    Some(*state).filter(|&state| state != DEFINED),
                );
            }
        }
        let new = self.new_elements(request, old);
        let is_unchanged =
            new.iter().zip(&*old).all(|(new, old)| new.0 == old.0 && old.1 != UNWRITTEN);
        if !new.is_empty() {
            let page = self.page(request).expect("it was just read");
            for (index, &(bits, state)) in new.iter().enumerate() {
                page.write(offset + index * size, size, bits, state);
            }
            self.run.changes += u64::from(!is_unchanged && access.space != Space::Local);
        }
        if access.order != Order::Weak && !matches!(op, Op::Store(_)) {
            self.warp.note_poll(address, old[0].0);
        }
        if self.run.code.checks.race {
            self.order(request, !new.is_empty(), is_unchanged);
        }
        Ok(())
    }

    /// What the access leaves in memory: nothing, for a load or a compare-and-swap that fails.
    fn new_elements(
        &mut self,
        request: &Request,
        old: &[(u64, Origin)],
    ) -> SmallVec<[(u64, Origin); 4]> {
        let &Request { step, op, access, lane, .. } = request;
        let is_global = access.space == Space::Global;
        let operand = |&arg: &u32| {
            let register = &self.warp.registers[arg as usize];
            let origin = register.taint.of(lane).filter(|_| !is_global);
            (
                register.lanes[lane] & crate::ir::low_mask(8 * u32::from(access.bytes)),
                origin.unwrap_or(DEFINED),
            )
        };
        let operands: SmallVec<[_; 4]> = step.args[1..].iter().map(operand).collect();
        let Op::Atomic(_, kind) = op else { return operands };
        if is_global && kind != AtomicOp::Swap && old[0].1 != DEFINED {
            self.run.log.undefined(old[0].1, step.place, request.thread, "is changed by an atomic");
        }
        match kind {
            AtomicOp::Swap => operands,
            AtomicOp::CompareSwap
                if old.iter().zip(&operands).any(|(old, expected)| old.0 != expected.0) =>
            {
                SmallVec::new()
            }
            AtomicOp::CompareSwap => operands[old.len()..].into(),
            _ => {
                let state = if is_global { DEFINED } else { old[0].1.min(operands[0].1) };
                smallvec::smallvec![(kind.on_host(access, old[0].0, &[operands[0].0]), state)]
            }
        }
    }

    fn check_provenance(&mut self, request: &Request, allocation: std::ops::Range<u64>) {
        if let Some(base) =
            self.base(request).filter(|base| !(allocation.start..=allocation.end).contains(base))
            && let Some(own) = self.run.memory.allocation(base)
        {
            let names = || [base, request.address].map(|address| self.run.memory.name(address));
            let writes = !matches!(request.op, Op::Load(_));
            self.run.log.stray(
                request.step.place,
                request.thread,
                writes,
                request.address,
                own,
                names,
            );
        }
    }

    /// The variable or buffer that the access lies in.
    fn object(&self, &Request { access, address, .. }: &Request) -> Object {
        let run = &*self.run;
        let address =
            if access.space == Space::Shared { address & windows::IN_BLOCK } else { address };
        let base = if access.space == Space::Global { run.variables } else { 0 };
        let holds = |(symbol, (_, range)): &(&Symbol, &(_, std::ops::Range<u64>))| {
            let space = match symbol {
                Symbol::Variable(_) => Space::Global,
                Symbol::Shared(_) | Symbol::DynamicShared => Space::Shared,
                Symbol::Slot(_) | Symbol::LocalEnd => Space::Local,
            };
            space == access.space && range.contains(&address.wrapping_sub(base))
        };
        let space = format!("{:?}", access.space).to_lowercase();
        let (name, start) = match run.code.symbols.iter().find(holds) {
            Some((Symbol::DynamicShared, (name, range))) => (name.to_string(), range.start),
            Some((_, (name, range))) => (format!("{space} variable `{name}`"), base + range.start),
            None if access.space == Space::Global => (
                run.memory.name(address),
                run.memory.allocation(address).map_or(0, |range| range.start),
            ),
            None => (format!("{space} memory"), 0),
        };
        Object { name, offset: address - start }
    }

    /// Looks for races, and passes on what a strong access acquires and releases.
    fn order(&mut self, request: &Request, writes: bool, is_unchanged: bool) {
        let &Request { op, access, lane, thread, now, key, .. } = request;
        let is_strong = access.order != Order::Weak;
        if is_strong {
            let pages = match access.space {
                Space::Global => &mut self.run.global,
                Space::Array(_) => &mut self.run.status,
                _ => &mut self.cluster.pages,
            };
            let own = &mut self.warp.knowledge[lane];
            if matches!(op, Op::Store(_)) {
                pages.published.remove(&key);
            } else if let Some(published) = pages.published.get(&key) {
                own.acquire(thread, access, published);
            }
            if writes && own.has_anything_to_release(access) {
                own.release(thread, now, access, pages.published.entry(key).or_default());
            }
        }
        if matches!(access.space, Space::Global | Space::Shared) {
            let class = match (is_strong, writes) {
                (false, true) => Class::Write,
                (false, false) => Class::Read,
                (true, true) => Class::StrongWrite,
                (true, false) => Class::StrongRead,
            };
            self.find_races(request, class, is_unchanged);
        }
    }

    fn find_races(&mut self, request: &Request, class: Class, is_unchanged: bool) {
        let &Request { step, access, lane, thread, now, key, .. } = request;
        let (bytes, agent, is_shared) =
            (request.bytes(), request.agent(), access.space == Space::Shared);
        let assumes_lockstep = is_shared
            && class == Class::StrongRead
            && access.order == Order::Volatile
            && !request.facts.steers;
        let flags = u32::from(access.scope != Scope::Device) * races::BLOCK_SCOPE
            + u32::from(assumes_lockstep) * races::ASSUMES_LOCKSTEP;
        let mut new =
            Stamp::new(thread, now, step.place, agent.map_or(races::THREADS, races::branch), flags);
        let (block_met, clock) = (self.block.met, &self.warp.knowledge[lane].clock);
        let observer = Observer {
            clock,
            block_met,
            warp_met: self.warp.met,
            is_lockstep: self.run.code.is_lockstep,
        };
        let pages = if is_shared { &mut self.cluster.pages } else { &mut self.run.global };
        let shadow = &mut pages.at(key, |_| None).expect("it was just read").shadow;

        let (mut found, mut unfenced) = (Vec::new(), None);
        if !class.writes() {
            let writes = shadow.writes(bytes.0, bytes.1);
            let is_own = |old: &Stamp| {
                old.thread == thread && old.time > block_met && old.branch() == races::THREADS
            };
            let shares = &self.cluster.shared_values;
            if (!writes.is_empty() && writes.iter().all(|piece| piece.iter().any(is_own)))
                || (!shares.is_empty() && shares.get(&(key, thread)) > Some(&block_met))
            {
                new = new.with(races::OWN_VALUE);
            }
            if is_shared
                && agent.is_some_and(Agent::has_own_proxy)
                && !self.run.code.is_tensor_memory(request.address)
            {
                let is_unfenced = |old: &&Stamp| {
                    old.time != 0
                        && old.branch() == races::THREADS
                        && !clock.covers(&clock::key(races::FENCED, old.thread), old.time)
                };
                unfenced = writes.as_flattened().iter().find(is_unfenced).copied();
            }
        }
        shadow.access(bytes, (new, class), &observer, &mut found);

        // Threads that store one value may each read it back, and only the stores are worth a note.
        let shares_value =
            class.writes() && is_unchanged && found.iter().any(|(_, other)| other.writes());
        for &(old, other) in &found {
            let is_harmless = shares_value && other.writes();
            if is_harmless {
                self.cluster.shared_values.extend([((key, thread), now), ((key, old.thread), now)]);
            } else if (new.has(races::OWN_VALUE)
                && other == Class::Write
                && old.branch() == races::THREADS)
                || (shares_value && old.has(races::OWN_VALUE))
            {
                continue;
            }
            if !self.run.log.count_race([old, new], is_harmless) {
                let object = self.object(request);
                self.run.log.race([(old, other), (new, class)], is_harmless, object);
            }
        }
        if let Some(old) = unfenced.filter(|_| found.is_empty()) {
            let object = self.object(request);
            self.run.log.unfenced([old, new], object);
        }
    }
}
