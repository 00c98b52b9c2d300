//! Finds accesses that no barrier orders. Running in lockstep would hide a missing one.

use rustc_hash::FxHashMap;

use crate::ir::Area;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Touch {
    pub(super) thread: usize,
    pub(super) subgroup: usize,
    /// How many barriers of its own that subgroup had passed.
    pub(super) subgroup_barriers: u32,
    pub(super) writes: bool,
    pub(super) is_atomic: bool,
}

/// The accesses to each byte since the last barrier of the workgroup.
#[derive(Default)]
pub(super) struct Races(FxHashMap<(Area, usize), Vec<Touch>>);

impl Races {
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }

    pub(super) fn note(&mut self, area: Area, byte: usize, new: Touch) -> Result<(), String> {
        let races = |old: &&Touch| {
            let is_ordered = old.thread == new.thread
                || (old.subgroup == new.subgroup && old.subgroup_barriers < new.subgroup_barriers);
            !is_ordered && (old.writes || new.writes) && !(old.is_atomic && new.is_atomic)
        };
        let touches = self.0.entry((area, byte)).or_default();
        if let Some(old) = touches.iter().find(races) {
            return Err(format!(
                "threads {} and {} race for byte {byte} of {area:?}",
                old.thread, new.thread
            ));
        }
        if touches.last() != Some(&new) {
            touches.push(new);
        }
        Ok(())
    }
}
