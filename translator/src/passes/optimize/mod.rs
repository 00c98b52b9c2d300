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
use crate::ir::Function;

/// Turns variables into values, and simplifies what that shows.
pub(crate) fn into_ssa(mut function: Function) -> Function {
    vars_to_values(&mut function);
    simplify(function)
}
