//! A pass for each driver fault that needs one. Each does nothing unless the target has its fault.

mod cut_loops;
mod idle_loads;
mod joins;
mod loop_results;
mod ordering;
mod trip_counts;
mod zero_tests;
mod zeros;

pub(crate) use self::cut_loops::detect_cut_loops;
pub(crate) use self::idle_loads::spread_device_loads;
pub(crate) use self::joins::avoid_joining_words;
pub(crate) use self::loop_results::keep_loop_results;
pub(crate) use self::ordering::{first_device_ordering, refuse_lost_ordering};
pub(crate) use self::trip_counts::hide_loop_limits;
pub(crate) use self::zero_tests::hide_sign_masks;
pub(crate) use self::zeros::hide_zeros;
