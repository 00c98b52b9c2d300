//! Facts about a function. An analysis changes nothing, and what it cannot prove it denies.

pub(crate) mod addresses;
pub(crate) mod conflicts;
pub(crate) mod early_exits;
pub(crate) mod lanes;
pub(crate) mod loop_exits;
pub(crate) mod uniformity;
pub(crate) mod waits;
