//! The places in a kernel that can fault or wait. The status buffer names them by number. With them go the
//! marks on instructions.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Agent, Build, Builder, Op, Ty, Value, Values};
use crate::manifest::status::SiteKind;

/// Each site's kind and source position. A copy is cheap, since every pass makes one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sites(Rc<Table>);

#[derive(Clone, Debug, Default)]
struct Table {
    list: Vec<(SiteKind, u32)>,
    numbers: FxHashMap<(SiteKind, u32), u32>,
    /// By position.
    marks: FxHashMap<u32, Mark>,
}

/// What is known of a PTX instruction, beyond the operations that it became.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    AlignedBarrier,
    /// `vprintf`, which may read past its arguments, since their length is not always known.
    Print,
    /// Its accesses are this agent's.
    Async(Agent),
}

impl Sites {
    /// The sites, in the order of their numbers.
    pub(crate) fn list(&self) -> &[(SiteKind, u32)] {
        &self.0.list
    }

    pub(crate) fn mark_at(&self, position: u32) -> Option<Mark> {
        self.0.marks.get(&position).copied()
    }

    pub(crate) fn is_bulk_copy(&self, position: u32) -> bool {
        matches!(
            self.mark_at(position),
            Some(Mark::Async(Agent::SignallingCopy | Agent::BulkWrite))
        )
    }
}

impl Builder {
    /// Marks the instruction at the current position.
    pub(crate) fn mark(&mut self, mark: Mark) {
        Rc::make_mut(&mut self.function.sites.0).marks.insert(self.position, mark);
    }

    /// The number of the site of this kind at the current position.
    pub(crate) fn site(&mut self, kind: SiteKind) -> u32 {
        let Table { list, numbers, .. } = Rc::make_mut(&mut self.function.sites.0);
        *numbers.entry((kind, self.position)).or_insert_with_key(|site| {
            list.push(site.clone());
            list.len() as u32 - 1
        })
    }

    /// Reports an operand that is invalid or not supported, if `condition` holds. The thread goes on, since one
    /// that left would make all later barriers divergent. So what follows must end whatever the operand is.
    pub(crate) fn refuse_if(&mut self, condition: Value, cause: &str) {
        self.fault_if(condition, SiteKind::Refused { cause: cause.into() }, &[]);
    }

    /// Reports the current position, and ends the thread, if `condition` holds.
    pub(crate) fn fault_if(&mut self, condition: Value, kind: SiteKind, detail: &[Value]) {
        if self.as_constant(condition) != Some(0) {
            let site = self.site(kind);
            let args: Values = [condition, self.word(site)].iter().chain(detail).copied().collect();
            self.push(Op::Fault, Ty::Unit, &args);
        }
    }
}
