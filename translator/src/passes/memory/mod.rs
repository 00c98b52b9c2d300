//! From PTX's state spaces to the arrays that Vulkan has, a pass at a time.

mod arguments;
mod atomics;
mod check;
mod findings;
mod generic;
mod global;
mod guards;
mod heap_table;

mod place;
mod reshape;
mod wide;

pub(crate) use self::arguments::read_arguments;
pub(crate) use self::check::add_checks;
pub(crate) use self::generic::resolve_generic;
pub(crate) use self::global::bind_globals;
pub(crate) use self::guards::Confinement;
pub(crate) use self::place::{HiddenMemory, Layout, Workgroup, place_memory};
pub(crate) use self::wide::lock_wide_accesses;
