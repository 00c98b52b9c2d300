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
pub(super) mod tensor;
mod tensor_maps;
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
    ("Tensor maps", tensor_maps::ROWS),
    ("Tensor instructions", tensor::ROWS),
    ("Warpgroup products", tensor::warpgroup::ROWS),
    ("Tensor memory", tensor::memory::ROWS),
    ("Textures and surfaces", images::ROWS),
    ("Hints", hints::ROWS),
];

const ONLY_IN_FIGURES: &str = "the ISA gives its layout only in figures";

/// What to tell the user of an instruction that is known, and left out on purpose.
pub(super) fn advice_for(instruction: &Instruction) -> Option<&'static str> {
    let has = |wanted: &str| {
        instruction.modifiers.iter().any(|modifier| modifier.text.starts_with(wanted))
    };
    match &*instruction.opcode.text {
        "multimem" | "fabric" => Some("there is only one device"),
        "clusterlaunchcontrol" => Some("a cluster cannot be cancelled; use a static schedule"),
        _ if has("cta_group::2") => Some("pairs of blocks are not supported; use `.cta_group::1`"),
        "tcgen05" if ["sp", "ws", "ashift", "shift", "4x256b", "b8x16"].into_iter().any(has) => {
            Some(ONLY_IN_FIGURES)
        }
        "cp" if has("im2col::w") => Some(ONLY_IN_FIGURES),
        "mma" if has("sp") && has("block_scale") => Some(ONLY_IN_FIGURES),
        "tex" if has("2dms") || has("a2dms") => Some("CUDA cannot bind a multisample texture"),
        "cvt"
            if has("rs") && instruction.modifiers.iter().any(|word| word.text.ends_with("x4")) =>
        {
            Some("the ISA does not say which random bits round each element")
        }
        "fma" if has("oob") => {
            Some("the ISA does not say which NaN stands for an element outside a tensor")
        }
        _ => None,
    }
}
