//! Mixtures of modifiers that the rows admit, but the ISA does not.

use std::sync::LazyLock;

use super::pattern::Rules;
use crate::front::lower::{Inst, Modifier as M, Opcode, Type};
use crate::front::syntax::ast::Unit;

pub(super) fn of_instruction(unit: &Unit, inst: &Inst) -> Option<String> {
    let fault = RULES.matching(inst).next().copied().or_else(|| beyond_patterns(unit, inst))?;
    Some(format!("`{}` {fault}", inst.name()))
}

/// The faults that depend on the unit, the operands or the sizes of types.
fn beyond_patterns(unit: &Unit, inst: &Inst) -> Option<&'static str> {
    let is_for_one_family = unit
        .target
        .iter()
        .any(|word| word.text.starts_with("sm_") && word.text.ends_with(['a', 'f']));
    let needs_one_family = match inst.opcode {
        Opcode::Setmaxnreg => true,
        Opcode::Redux => inst.ty() == Type::F32,
        Opcode::Cvt => {
            let formats = [Type::E2M1X2, Type::E2M3X2, Type::E3M2X2, Type::UE8M0X2, Type::S2F6X2];
            inst.has(M::Rs) || inst.types.iter().any(|ty| formats.contains(ty))
        }
        _ => false,
    };
    Some(match inst.opcode {
        _ if needs_one_family && !is_for_one_family => {
            "needs a target that ends in `a` or `f`, such as `sm_100a`"
        }
        _ if inst.has(M::L2CacheHint) && inst.cache_policy.is_none() => {
            "needs a cache policy as its last operand"
        }
        Opcode::Shfl | Opcode::Vote
            if !inst.has(M::Sync) && unit.arch()? >= 70 && unit.version >= (6, 4) =>
        {
            "needs `.sync` from `sm_70` on"
        }
        Opcode::Wmma if !inst.has(M::Aligned) && unit.version >= (6, 3) => {
            "needs `.aligned` from `.version 6.3` on"
        }
        Opcode::Wmma
            if inst.has(M::Satfinite) && inst.ty() != Type::S32 && unit.version >= (6, 5) =>
        {
            "has no `.satfinite` from `.version 6.5` on"
        }
        Opcode::Cvt if inst.has(M::Sat) && cannot_overflow(inst.types[0], inst.types[1]) => {
            "cannot overflow, and so takes no `.sat`"
        }
        _ => return None,
    })
}

/// Whether both are integers, and `to` holds every number of `from`.
fn cannot_overflow(to: Type, from: Type) -> bool {
    use crate::front::lower::Kind::{Signed, Unsigned};
    match (to.kind, from.kind) {
        (Signed, Signed) | (Unsigned, Unsigned) => to.bits >= from.bits,
        (Signed, Unsigned) => to.bits > from.bits,
        _ => false,
    }
}

static RULES: LazyLock<Rules<&str>> = LazyLock::new(|| Rules::new(MIXTURES));

/// The first rule that matches says what is wrong.
#[rustfmt::skip]
const MIXTURES: &[(&str, &str)] = &[
    ("ld|ldu|st|mov f16|f16x2", "has no such type; use `.b16` or `.b32`"),
    ("mov pred v2|v4", "cannot move a vector of predicates"),
    ("mov|ldu v4 b64|u64|s64|f64", "moves more than 128 bits"),
    ("mov|ldu|ld|st v2|v4|v8 b128", "moves more than 128 bits"),
    ("ld|st v8 b64|u64|s64|f64", "moves more than 256 bits"),
    ("ld|st v8 b32|u32|s32|f32 $space !global", "can move 256 bits only in global memory"),
    ("ld|st v4 b64|u64|s64|f64 $space !global", "can move 256 bits only in global memory"),
    ("ld|st $l2 !v4|v8", "takes an L2 priority only when it moves 256 bits"),
    ("ld|st $l2 v4 !b64|u64|s64|f64", "takes an L2 priority only when it moves 256 bits"),
    ("ld|st $l2 v8 !b32|u32|s32|f32", "takes an L2 priority only when it moves 256 bits"),
    ("ld|st L2::evict_unchanged", "has no `.L2::evict_unchanged`"),
    ("ld|st volatile|relaxed|acquire|release const|param|param::entry|param::func", "orders memory that no other thread writes"),
    ("ld|st relaxed|acquire|release local", "orders memory that no other thread writes"),
    ("ld|st volatile ca|cg|cs|lu|cv|wb|wt|nc|$l1|L2::cache_hint", "cannot be both volatile and cached"),
    ("ld|st $l1 ca|cg|cs|lu|cv|wb|wt", "has both an eviction priority and a cache operator"),
    ("ld|st|atom|red $l1|$prefetch|L2::cache_hint|unified|mmio $space !global", "has a modifier that is for global memory only"),
    ("ld nc !global", "needs `.global` with `.nc`"),
    ("ld nc weak|lu|cv", "cannot have `.nc` with `.weak`, `.lu` or `.cv`"),
    ("ld|st mmio !sys", "needs `.sys` with `.mmio`"),
    ("ld|st mmio v2|v4|v8|$l1|$prefetch|L2::cache_hint", "takes no vector and no cache hint with `.mmio`"),
    ("cvta|isspacep param::func", "has no `.param::func`"),
    ("atom|red add s64", "has no `.s64`; use `.u64`"),
    ("atom|red v2|v4|v8 $shared", "takes a vector only in global memory"),
    ("atom|red min|max noftz !v2|v4|v8", "needs a vector"),
    ("atom|red v8 f16x2|bf16x2", "moves more than 128 bits"),
    ("fence sync_restrict::shared::cta|sync_restrict::shared::cluster|mbarrier_init|async::generic !alias !cluster", "needs `.cluster`"),
    ("fence sync_restrict::shared::cta|mbarrier_init !alias !release", "needs `.release`"),
    ("fence sync_restrict::shared::cluster !alias !acquire", "needs `.acquire`"),
    ("fence async::generic !sync_restrict::shared::cta|sync_restrict::shared::cluster", "needs `.sync_restrict`"),
    ("fence alias acquire|release|cluster|global|$shared", "takes no further modifier with `.alias`"),
    ("fence async acquire|release|cluster|shared", "takes only `.global`, `.shared::cta` or `.shared::cluster` with `.async`"),
    ("mbarrier release|relaxed|acquire !cta|cluster", "needs a scope with its ordering"),
    ("mbarrier cta|cluster !release|relaxed|acquire", "needs an ordering with its scope"),
    ("mbarrier noComplete relaxed|cluster|shared::cluster", "cannot reach past the block, or be relaxed, with `.noComplete`"),
    ("cp bulk wait_all", "does not exist; use `wait_group 0`"),
    ("cp read !bulk", "takes `.read` only with `.bulk`"),
    ("cp reduce and|or|xor !b32|b64", "needs `.b32` or `.b64`"),
    ("cp reduce add|inc|dec|min|max b32|b64", "needs a type with a sign"),
    ("cp reduce inc|dec !u32", "needs `.u32`"),
    ("cp reduce add s64", "has no `.s64`; use `.u64`"),
    ("cp reduce min|max shared::cluster u64", "has no 64-bit form in shared memory"),
    ("cp reduce add f16|bf16 !noftz", "needs `.noftz`"),
    ("cp reduce min|max noftz", "takes no `.noftz`"),
    ("mma to:f16 from:f32", "needs one type for C and D"),
    ("mma to:f32 from:f16 !m8n8k4", "needs one type for C and D"),
    ("wmma u8|u4 s8|s4", "needs one type for A and B"),
    ("suld|sust|sured !trap|clamp|zero", "needs `.trap`, `.clamp` or `.zero`"),
    ("sured add s64", "has no `.s64`; use `.u64`"),
    ("prefetch local $l2", "has a modifier that is for global memory only"),
];

#[test]
fn every_word_exists() {
    RULES.assert_words_exist();
}
