//! Tests that span the stages.

mod random;
