//! Random kernels built around the things that a translator's cheap paths can get wrong.
//!
//! Each file hides one hazard behind random pieces of code, so that only an analysis that proves
//! its cheap path safe passes. For a long run, name the seeds:
//! `PTX2SPV_SEEDS=0..1000 cargo test --test hazards`.

#[macro_use]
mod writer;

mod bad_addresses;
mod case;
mod grid_barriers;
mod loops;
mod nans;
mod pointers;
mod routes;
mod waits;
mod wide_accesses;
mod zeros;
