//! The intermediate representation.
//!
//! A [`Function`] is a graph of blocks in SSA form, with block parameters for phis. Its rules:
//! - A value's definition dominates its uses. Constants, inputs and symbols are *unpinned*: they are
//!   in no block, and can be used anywhere.
//! - A [`Var`] is a mutable cell, for code that is easier to write without SSA. `optimize::ssa`
//!   turns cells into values.
//! - A function is in a [`Phase`], which says which operations it may hold.
//! - A pass builds a new function with [`rewrite`], through a [`Builder`] that folds and shares
//!   operations as it goes.
//!
//! [`verify`] checks these rules after each pass in debug builds.

mod aligned;
mod arena;
mod atomic;
mod build;
mod builder;
mod cfg;
mod flow;
mod fold;
mod function;
pub(crate) mod image;
mod known;
mod locks;
mod loops;
pub(crate) mod numbers;
mod op;
#[cfg(test)]
pub(crate) mod parse;
mod phase;
mod print;
mod product;
mod rewrite;
mod scalar;
mod sites;
mod tree;
mod verify;
pub(crate) mod windows;

pub(crate) use self::arena::{Id, IdMap};
pub(crate) use self::build::{Build, IsValue};
pub(crate) use self::builder::Builder;
pub(crate) use self::cfg::Cfg;
pub(crate) use self::function::*;
pub(crate) use self::known::Known;
pub(crate) use self::locks::LOCKS;
pub(crate) use self::loops::Loops;
pub(crate) use self::op::*;
pub(crate) use self::phase::Phase;
pub(crate) use self::product::{Element, Product, Terms};
pub(crate) use self::rewrite::{Rewrite, rewrite, rewrite_with};
pub(crate) use self::scalar::{Native, Scalar, Ty, low_mask};
pub(crate) use self::sites::{Mark, Sites};
pub(crate) use self::tree::{Node, Structured};
pub(crate) use self::verify::{verify, verify_tree};
