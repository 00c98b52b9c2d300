//! Passes that leave a function's meaning as it was, and make it smaller.

mod branches;
mod narrow;
mod promote;
mod simplify;
mod ssa;

pub(crate) use self::narrow::narrow_to_words;
pub(crate) use self::promote::promote_slots;
pub(crate) use self::simplify::{simplify, tidy};
pub(crate) use self::ssa::{demote_undominated, vars_to_values};
