//! Tests that span the stages.

mod analyses;
mod fixture;
mod layers;
mod passes;
mod random;
mod schemes;
