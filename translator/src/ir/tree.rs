//! The region tree: a function as nested selections and loops, which is the form that SPIR-V wants.
//!
//! The tree is shallow whatever the graph was, so code may recurse on it. It is not in SSA form:
//! what crosses from one region to another, other than inward, is in a variable.

use super::{Block, Function, Value};

pub(crate) enum Node {
    Inst(Value),
    If {
        condition: Value,
        /// For true and for false.
        arms: [Vec<Node>; 2],
        /// The block whose branch this is, unless it tests a flag.
        origin: Option<Block>,
    },
    /// Runs its body until a `Break`.
    Loop(Vec<Node>),
    /// Leaves the innermost loop. It is the last node of its sequence.
    Break,
}

/// A function whose blocks have given way to a tree. A thread returns by reaching the end.
pub(crate) struct Structured {
    pub(crate) function: Function,
    pub(crate) body: Vec<Node>,
}
