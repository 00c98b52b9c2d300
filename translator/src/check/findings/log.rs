//! Collects the findings of a launch, and words them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Finding, FindingKind as Kind, Findings, Participant};
use crate::Checks;
use crate::check::clock::Thread;
use crate::check::code::{Code, Place};
use crate::check::lanes::{Mask, Origin};
use crate::check::pages::UNWRITTEN;
use crate::check::races::{BLOCK_SCOPE, Class, Stamp, THREADS};
use crate::error::Span;
use crate::front::link::Linked;

/// A byte of a variable or a buffer.
pub(in crate::check) struct Object {
    pub(in crate::check) name: String,
    pub(in crate::check) offset: u64,
}

struct Entry {
    kind: Kind,
    message: String,
    count: u64,
    parts: Vec<(Place, Thread, String)>,
}

pub(in crate::check) struct Log {
    checks: Checks,
    entries: Vec<Entry>,
    indices: FxHashMap<(Kind, [Place; 2]), usize>,
    /// Where undefined values have come from, each with its kind and its message.
    origins: Vec<(Kind, Place, String)>,
    origin_at: FxHashMap<Place, Origin>,
}

impl Log {
    pub(in crate::check) fn new(checks: Checks) -> Self {
        Self {
            checks,
            entries: Vec::new(),
            indices: FxHashMap::default(),
            origins: Vec::new(),
            origin_at: FxHashMap::default(),
        }
    }

    /// Counts a finding once more, if it is known.
    fn count(&mut self, kind: Kind, places: [Place; 2]) -> bool {
        self.indices.get(&(kind, places)).map(|&index| self.entries[index].count += 1).is_some()
    }

    fn add<const N: usize>(
        &mut self,
        kind: Kind,
        parts: [(Place, Thread); N],
        words: impl FnOnce() -> (String, [String; N]),
    ) {
        let places = [parts[0].0, parts[N - 1].0];
        let is_wanted = match kind {
            Kind::Mask | Kind::DivergentBarrier => self.checks.sync,
            Kind::EarlyResult | Kind::ProxyFence => self.checks.race,
            _ => true,
        };
        if is_wanted && !self.count(kind, places) {
            let (message, actions) = words();
            let parts = parts
                .into_iter()
                .zip(actions)
                .map(|((place, thread), action)| (place, thread, action));
            self.indices.insert((kind, places), self.entries.len());
            self.entries.push(Entry { kind, message, count: 1, parts: parts.collect() });
        }
    }

    pub(in crate::check) fn count_race(&mut self, stamps: [Stamp; 2], is_harmless: bool) -> bool {
        self.count(if is_harmless { Kind::SameValue } else { Kind::Race }, stamps.map(Stamp::place))
    }

    pub(in crate::check) fn race(
        &mut self,
        accesses: [(Stamp, Class); 2],
        is_harmless: bool,
        object: Object,
    ) {
        let action = |(stamp, class): (Stamp, Class)| {
            let how = match class {
                _ if stamp.branch() != THREADS => " asynchronously",
                Class::Read | Class::Write => "",
                _ if stamp.has(BLOCK_SCOPE) => ", atomically for its own block",
                _ => ", atomically or as `volatile`",
            };
            format!("{} it{how}", if class.writes() { "writes" } else { "reads" })
        };
        let Object { name, offset } = object;
        let (kind, message) = match is_harmless {
            true => (
                Kind::SameValue,
                format!("threads store the same value at offset {offset} of {name}"),
            ),
            false => (
                Kind::Race,
                format!("race at offset {offset} of {name}: nothing orders these accesses"),
            ),
        };
        self.add(kind, accesses.map(|(stamp, _)| (stamp.place(), stamp.thread)), || {
            (message, accesses.map(action))
        });
    }

    pub(in crate::check) fn unfenced(
        &mut self,
        stamps: [Stamp; 2],
        Object { name, offset }: Object,
    ) {
        self.add(Kind::ProxyFence, stamps.map(|stamp| (stamp.place(), stamp.thread)), || {
            let message = format!(
                "race at offset {offset} of {name}: no `fence.proxy.async` follows this store"
            );
            (message, ["writes it", "reads it through the async proxy"].map(String::from))
        });
    }

    pub(in crate::check) fn early_result(&mut self, places: [Place; 2], thread: Thread) {
        self.add(Kind::EarlyResult, places.map(|place| (place, thread)), || {
            let message = "race: the result of a product is read before its `wgmma.wait_group`";
            (message.into(), ["starts the product", "reads the result"].map(String::from))
        });
    }

    pub(in crate::check) fn stray(
        &mut self,
        place: Place,
        thread: Thread,
        writes: bool,
        address: u64,
        own: Range<u64>,
        names: impl FnOnce() -> [String; 2],
    ) {
        self.add(Kind::OutOfBounds, [(place, thread)], || {
            let ([from, to], verb) = (names(), if writes { "write" } else { "read" });
            let (offset, size) = (address.wrapping_sub(own.start) as i64, own.end - own.start);
            (
                format!("out-of-bounds global {verb} at offset {offset} of {from} ({size} bytes)"),
                [format!("{verb}s {to}")],
            )
        });
    }

    pub(in crate::check) fn divergent(&mut self, places: [Place; 2], threads: [Thread; 2]) {
        self.add(Kind::DivergentBarrier, [0, 1].map(|index| (places[index], threads[index])), || {
            let message = "divergent barrier: the lanes of a warp must all reach the same aligned barrier";
            (message.into(), ["waits here"; 2].map(String::from))
        });
    }

    pub(in crate::check) fn masks_differ(
        &mut self,
        places: [Place; 2],
        threads: [Thread; 2],
        mask: Mask,
    ) {
        self.add(Kind::Mask, [0, 1].map(|index| (places[index], threads[index])), || {
            let message = format!("divergent warp instruction: the mask {mask:#010x} names a lane that does not match it");
            (message, ["waits for that lane", "waits here, or with another mask"].map(String::from))
        });
    }

    pub(in crate::check) fn outside_own_mask(&mut self, place: Place, thread: Thread, mask: Mask) {
        self.add(Kind::Mask, [(place, thread)], || {
            (
                format!("a lane that the mask {mask:#010x} leaves inactive runs this instruction"),
                ["is not in the mask".into()],
            )
        });
    }

    pub(in crate::check) fn too_long(&mut self) {
        self.add(Kind::TooLong, [(0, 0)], || {
            ("the launch is too long to be checked".into(), ["starts here".into()])
        });
    }

    pub(in crate::check) fn known_origin(&self, place: Place) -> Option<Origin> {
        self.origin_at.get(&place).copied()
    }

    fn add_origin(&mut self, kind: Kind, place: Place, message: String) -> Option<Origin> {
        let origin =
            Origin::try_from(self.origins.len()).ok().filter(|&origin| origin < UNWRITTEN)?;
        self.origins.push((kind, place, message));
        self.origin_at.insert(place, origin);
        Some(origin)
    }

    pub(in crate::check) fn unwritten(
        &mut self,
        place: Place,
        Object { name, offset }: Object,
    ) -> Option<Origin> {
        let message = format!("uninitialized read of {name}, first at offset {offset}");
        self.checks.init.then(|| self.add_origin(Kind::Uninitialized, place, message))?
    }

    pub(in crate::check) fn inactive_lane(&mut self, place: Place, lane: usize) -> Option<Origin> {
        let message = || {
            format!(
                "this reads an inactive lane, first lane {lane}: it is outside the mask, or has exited"
            )
        };
        self.checks.sync.then(|| {
            self.known_origin(place)
                .or_else(|| self.add_origin(Kind::InactiveLane, place, message()))
        })?
    }

    /// An undefined value has had this effect.
    pub(in crate::check) fn undefined(
        &mut self,
        origin: Origin,
        place: Place,
        thread: Thread,
        effect: &str,
    ) {
        let (kind, first, _) = self.origins[usize::from(origin)];
        if !self.count(kind, [first, place]) {
            let message = self.origins[usize::from(origin)].2.clone();
            let actions = ["comes to depend on the value".into(), format!("uses it: it {effect}")];
            self.add(kind, [(first, thread), (place, thread)], || (message, actions));
        }
    }

    pub(in crate::check) fn findings(
        &self,
        code: &Code,
        module: &Linked,
        coordinates: impl Fn(Thread) -> [[u32; 3]; 2],
    ) -> Findings {
        let participant = |(place, thread, action): &(Place, Thread, String)| {
            let (position, [block, thread]) = (code.places[*place as usize], coordinates(*thread));
            let (file, mut location) =
                module.sources.locate(Span { start: position, end: position });
            let mnemonic = location.text.chars().skip(location.column as usize - 1);
            location.width =
                mnemonic.take_while(|&c| c.is_alphanumeric() || "._:".contains(c)).count().max(1)
                    as u32;
            let [source, inlined_at] = code.source_lines.at(module, position);
            Participant {
                action: action.clone(),
                file: file.into(),
                line: location.line,
                source,
                inlined_at,
                block,
                thread,
                location,
            }
        };
        let mut findings = Findings::default();
        for &Entry { kind, ref message, count, ref parts } in &self.entries {
            let participants = parts.iter().map(participant).collect();
            let finding = Finding {
                kind,
                kernel: code.name.clone(),
                message: message.clone(),
                count,
                participants,
            };
            if kind == Kind::TooLong
                || !code.suppressed.iter().any(|rule| finding.is_named_by(rule))
            {
                findings.add(&finding);
            }
        }
        findings
    }
}
