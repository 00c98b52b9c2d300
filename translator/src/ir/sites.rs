//! The places in a kernel that can fault or wait. The status buffer names them by number.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Build, Builder, Op, Ty, Value, Values};
use crate::manifest::status::SiteKind;

/// Each site's kind and source position. A copy is cheap, since every pass makes one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sites(Rc<Table>);

#[derive(Clone, Debug, Default)]
struct Table {
    list: Vec<(SiteKind, u32)>,
    numbers: FxHashMap<(SiteKind, u32), u32>,
}

impl Sites {
    /// The sites, in the order of their numbers.
    pub(crate) fn list(&self) -> &[(SiteKind, u32)] {
        &self.0.list
    }
}

impl Builder {
    /// The number of the site of this kind at the current position.
    pub(crate) fn site(&mut self, kind: SiteKind) -> u32 {
        let Table { list, numbers } = Rc::make_mut(&mut self.function.sites.0);
        *numbers.entry((kind, self.position)).or_insert_with_key(|site| {
            list.push(site.clone());
            list.len() as u32 - 1
        })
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
