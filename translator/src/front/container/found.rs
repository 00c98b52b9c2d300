//! The units found so far in one input, and the choice among a unit's alternatives.

use std::collections::BTreeSet;

use super::text;
use crate::{Problem, Source, limits};

/// Code for later architectures may use instructions that are refused.
const BEST_ARCH: u32 = 89;

pub(super) struct Found<'a> {
    pub(super) name: &'a str,
    wanted: Option<u32>,
    units: Vec<Source>,
    /// Units that have PTX, but not for the wanted architecture.
    without_wanted: usize,
    /// Units that have no PTX.
    without_ptx: usize,
    ptx_archs: BTreeSet<u32>,
    pub(super) machine_archs: BTreeSet<u32>,
    text_bytes: u64,
}

impl<'a> Found<'a> {
    pub(super) fn new(name: &'a str, wanted: Option<u32>) -> Self {
        Self {
            name,
            wanted,
            units: Vec::new(),
            without_wanted: 0,
            without_ptx: 0,
            ptx_archs: BTreeSet::new(),
            machine_archs: BTreeSet::new(),
            text_bytes: 0,
        }
    }

    /// Grows with each unit that has PTX.
    pub(super) fn count(&self) -> usize {
        self.units.len() + self.without_wanted
    }

    /// The architecture to take of a unit that has PTX for `archs`.
    pub(super) fn choose(&mut self, archs: impl IntoIterator<Item = u32>) -> Option<u32> {
        let archs = BTreeSet::from_iter(archs);
        self.ptx_archs.extend(&archs);
        let chosen = match self.wanted {
            Some(wanted) => archs.get(&wanted),
            None => archs.range(..=BEST_ARCH).next_back().or(archs.first()),
        };
        self.without_ptx += usize::from(archs.is_empty());
        self.without_wanted += usize::from(chosen.is_none() && !archs.is_empty());
        chosen.copied()
    }

    /// Counts text against the limit, before any memory is taken for it.
    pub(super) fn reserve(&mut self, bytes: u64) -> Result<(), Problem> {
        self.text_bytes = self.text_bytes.saturating_add(bytes);
        if self.text_bytes > limits::TEXT_BYTES { Err(too_much_text()) } else { Ok(()) }
    }

    /// Adds units of one architecture, but `sm_90a` only where there is no `sm_90`.
    pub(super) fn add(&mut self, sources: Vec<Source>) {
        let target = |source: &Source| text::target(&source.text).map(str::to_owned);
        let plainest = sources.iter().filter_map(target).min();
        self.units.extend(sources.into_iter().filter(|source| target(source) <= plainest));
    }

    /// Gives the units names of their own, if there are several.
    pub(super) fn number_units(&mut self) {
        if self.units.len() > 1 {
            for (index, unit) in self.units.iter_mut().enumerate() {
                unit.name = format!("{}#{}", unit.name, index + 1);
            }
        }
    }

    pub(super) fn finish(
        mut self,
        why_nothing: impl FnOnce() -> &'static str,
    ) -> Result<Vec<Source>, Problem> {
        let Some(first) = self.units.first_mut() else {
            return Err(Problem::invalid(self.lack().unwrap_or_else(|| why_nothing().to_owned())));
        };
        let left_out = [
            (self.without_wanted, "no PTX for that architecture"),
            (self.without_ptx, "machine code only"),
        ];
        for (count, why) in left_out.into_iter().filter(|&(count, _)| count > 0) {
            first.warnings.push(format!("translation units left out for having {why}: {count}"));
        }
        Ok(self.units)
    }

    /// What there is instead of the PTX that was looked for.
    fn lack(&self) -> Option<String> {
        let list = |archs: &BTreeSet<u32>| {
            archs.iter().map(|arch| format!("sm_{arch}")).collect::<Vec<_>>().join(", ")
        };
        if let (Some(wanted), false) = (self.wanted, self.ptx_archs.is_empty()) {
            return Some(format!(
                "there is no PTX for sm_{wanted}, only for {}",
                list(&self.ptx_archs)
            ));
        }
        let arch = self.machine_archs.first()?;
        Some(format!(
            "there is only machine code (for {}), and no PTX: to keep the PTX, compile with \
             `nvcc -gencode arch=compute_{arch},code=compute_{arch}`",
            list(&self.machine_archs)
        ))
    }
}

pub(super) fn too_much_text() -> Problem {
    Problem::too_large("the size of the PTX in bytes", limits::TEXT_BYTES)
}
