//! Each instruction's rows and meaning, by family.

mod async_copy;
mod atomics;
mod barriers;
mod control;
mod float;
mod hints;
mod images;
mod integer;
mod mbarrier;
mod memory;
mod moves;
mod tensor;
mod warp;

use super::Row;
use crate::front::syntax::ast::Instruction;

/// The whole table, under the headings of `docs/instructions.md`. The first row that fits is taken.
pub(super) const GROUPS: &[(&str, &[Row])] = &[
    ("Integer arithmetic", integer::arithmetic::ROWS),
    ("Integer products", integer::multiply::ROWS),
    ("Bits and fields", integer::bits::ROWS),
    ("Logic and shifts", integer::logic::ROWS),
    ("Integer comparison and selection", integer::compare::ROWS),
    ("Video", integer::video::ROWS),
    ("Float arithmetic", float::arithmetic::ROWS),
    ("Float comparisons", float::compare::ROWS),
    ("Conversions", float::convert::ROWS),
    ("Conversions of tf32 and narrow pairs", float::narrow::ROWS),
    ("Moves and addresses", moves::ROWS),
    ("Loads and stores", memory::ROWS),
    ("Atomics and fences", atomics::ROWS),
    ("Control flow", control::ROWS),
    ("Warps", warp::ROWS),
    ("Barriers", barriers::ROWS),
    ("`mbarrier`", mbarrier::ROWS),
    ("Asynchronous copies", async_copy::ROWS),
    ("Tensor instructions", tensor::ROWS),
    ("Textures and surfaces", images::ROWS),
    ("Hints", hints::ROWS),
];

pub(super) const COMPILE_FOR_SM_80: &str = "it needs Hopper or later; compile for sm_80";

/// What to tell the user of an instruction that is known, and left out on purpose.
pub(super) fn advice_for(instruction: &Instruction) -> Option<&'static str> {
    let has = |wanted: &str| {
        instruction.modifiers.iter().any(|modifier| modifier.text.starts_with(wanted))
    };
    match &*instruction.opcode.text {
        "wgmma" | "tcgen05" | "tensormap" | "multimem" | "clusterlaunchcontrol" | "fabric" => {
            Some(COMPILE_FOR_SM_80)
        }
        _ if has("tensor") || has("multicast") || has("block_scale") || has("kind::") => {
            Some(COMPILE_FOR_SM_80)
        }
        "st" | "red" if has("async") || has("bulk") => Some(COMPILE_FOR_SM_80),
        "tex" if has("2dms") || has("a2dms") => Some("CUDA cannot bind a multisample texture"),
        "cvt"
            if has("rs") && instruction.modifiers.iter().any(|word| word.text.ends_with("x4")) =>
        {
            Some("the ISA does not say which random bits round each element")
        }
        "fma" if has("oob") => Some(COMPILE_FOR_SM_80),
        "mma" if has("sp") => Some("use the dense form"),
        _ => None,
    }
}
