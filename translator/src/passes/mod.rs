//! The passes. Each takes a function, and gives one that is nearer to Vulkan, with what it learnt
//! on the way. `pipeline.rs` has their order.

pub(crate) mod emulate;
pub(crate) mod endless;
pub(crate) mod floats;
pub(crate) mod images;
pub(crate) mod memory;
pub(crate) mod optimize;
pub(crate) mod products;
pub(crate) mod regions;
pub(crate) mod reports;
pub(crate) mod rolling;
pub(crate) mod warps;
pub(crate) mod workarounds;
