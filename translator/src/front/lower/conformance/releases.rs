//! The first version of the ISA, and the first architecture, that has each form.

use std::sync::LazyLock;

use super::pattern::Rules;
use crate::error::Span;
use crate::front::lower::{Inst, special};
use crate::front::syntax::arch_number;
use crate::front::syntax::ast::Unit;

#[derive(Clone, Copy, Default)]
pub(super) struct Release {
    version: (u32, u32),
    arch: u32,
}

const fn since(major: u32, minor: u32, arch: u32) -> Release {
    Release { version: (major, minor), arch }
}

impl Release {
    /// What a unit would have to state, if it states less.
    pub(super) fn shortfall(self, unit: &Unit) -> Option<String> {
        let (major, minor) = self.version;
        let version = (unit.version < self.version).then(|| format!("`.version {major}.{minor}`"));
        let target = (unit.arch()? < self.arch).then(|| format!("`.target sm_{}`", self.arch));
        let needs: Vec<String> = version.into_iter().chain(target).collect();
        (!needs.is_empty()).then(|| needs.join(" and ") + " or later")
    }
}

pub(super) fn of_instruction(unit: &Unit, inst: &Inst) -> Option<String> {
    let latest = RULES.matching(inst).fold(Release::default(), |latest, release| Release {
        version: latest.version.max(release.version),
        arch: latest.arch.max(release.arch),
    });
    Some(format!("`{}` needs {}", inst.name(), latest.shortfall(unit)?))
}

/// An architecture may be newer than the unit's `.version`.
pub(super) fn of_target(unit: &Unit) -> Option<(Span, String)> {
    let (word, arch) =
        unit.target.iter().find_map(|word| Some((word, arch_number(&word.text)?)))?;
    let version = match arch {
        ..20 => (1, 0),
        20..30 => (2, 0),
        30 => (3, 0),
        35 => (3, 1),
        32 | 50 => (4, 0),
        37 | 52 => (4, 1),
        53 => (4, 2),
        60..70 => (5, 0),
        70 => (5, 1),
        72 => (6, 1),
        75 => (6, 3),
        80 => (7, 0),
        86 => (7, 1),
        87 => (7, 4),
        89 | 90 => (7, 8),
        100 | 101 => (8, 6),
        120 => (8, 7),
        103 | 121 => (8, 8),
        _ => return None,
    };
    let needs = Release { version, arch }.shortfall(unit)?;
    Some((word.span, format!("`{}` needs {needs}", word.text)))
}

/// Nothing, for a name that is no special register.
pub(super) fn of_special_register(name: &str) -> Option<Release> {
    // Most names are those of numbered registers.
    if name.len() < 4 || (name.len() < 8 && name.ends_with(|c: char| c.is_ascii_digit())) {
        return None;
    }
    Some(match name.strip_prefix('%')? {
        "tid" | "ntid" | "ctaid" | "nctaid" | "gridid" | "clock" => since(1, 0, 10),
        "laneid" | "warpid" | "smid" => since(1, 3, 10),
        "nwarpid" | "nsmid" | "clock64" => since(2, 0, 20),
        "lanemask_eq" | "lanemask_le" | "lanemask_lt" | "lanemask_ge" | "lanemask_gt" => {
            since(2, 0, 20)
        }
        "globaltimer" | "globaltimer_lo" | "globaltimer_hi" => since(3, 1, 30),
        "dynamic_smem_size" | "total_smem_size" => since(4, 1, 20),
        "clock_hi" => since(5, 0, 20),
        "is_explicit_cluster" | "cluster_ctarank" | "cluster_nctarank" => since(7, 8, 90),
        rest if rest.starts_with("reserved_smem_offset_") => since(7, 6, 80),
        _ if special::is_vector(name) => since(7, 8, 90),
        _ => return None,
    })
}

static RULES: LazyLock<Rules<Release>> = LazyLock::new(|| Rules::new(FORMS));

/// A form needs the latest version, and the latest architecture, of all the rules that it matches.
#[rustfmt::skip]
const FORMS: &[(&str, Release)] = &[
    ("atom|brkpt", since(1, 0, 11)),
    ("red", since(1, 2, 11)),
    ("atom|red $shared|b64|u64", since(1, 2, 12)),
    ("mad f32 $rnd|ftz", since(1, 4, 20)),
    ("div|rcp|sqrt $rnd f32", since(1, 4, 20)),
    ("div|rcp|sqrt rz|rm|rp", since(1, 4, 20)),
    ("ld|st|atom|red !$space", since(2, 0, 20)),
    ("atom|red $shared b64|u64", since(2, 0, 20)),
    ("fma|atom|red f32", since(2, 0, 20)),
    ("bar red|arrive", since(2, 0, 20)),
    ("ld|st ca|cg|cs|lu|cv|wb|wt", since(2, 0, 20)),
    ("membar sys", since(2, 0, 20)),
    ("popc|clz|bfind|brev|bfe|bfi|prmt|copysign|testp|cvta|isspacep|ldu|prefetch|prefetchu", since(2, 0, 20)),
    ("vadd|vsub|vabsdiff|vmin|vmax|vshl|vshr|vset|vmad", since(2, 0, 20)),
    ("rcp approx f64", since(2, 1, 20)),
    ("tld4", since(2, 2, 20)),
    ("mad cc", since(3, 0, 20)),
    ("madc", since(3, 0, 20)),
    ("pmevent mask", since(3, 0, 20)),
    ("tex cube|acube", since(3, 0, 20)),
    ("shfl|vadd2|vsub2|vavrg2|vabsdiff2|vmin2|vmax2|vset2", since(3, 0, 30)),
    ("vadd4|vsub4|vavrg4|vabsdiff4|vmin4|vmax4|vset4", since(3, 0, 30)),
    ("cvta|isspacep const", since(3, 1, 20)),
    ("tex base|level|grad", since(3, 1, 20)),
    ("atom|red and|or|xor|min|max b64|u64|s64", since(3, 1, 32)),
    ("ld nc", since(3, 1, 32)),
    ("shf", since(3, 1, 32)),
    ("rsqrt ftz f64", since(4, 0, 20)),
    ("istypep", since(4, 0, 30)),
    ("txq|suq num_mipmap_levels|array_size", since(4, 1, 20)),
    ("txq num_samples", since(4, 1, 30)),
    ("sust p a1d|a2d", since(4, 1, 30)),
    ("suq memory_layout", since(4, 2, 20)),
    ("add|sub|mul|fma|set|setp|tex f16|f16x2", since(4, 2, 53)),
    ("add|sub|mad|addc|subc|madc cc u64|s64", since(4, 3, 20)),
    ("tld4 a2d|cube|acube", since(4, 3, 30)),
    ("txq level", since(4, 3, 30)),
    ("lop3", since(4, 3, 50)),
    ("atom|red $scope|f64", since(5, 0, 60)),
    ("dp4a|dp2a", since(5, 0, 61)),
    ("fns|barrier|brx", since(6, 0, 30)),
    ("shfl|vote sync", since(6, 0, 30)),
    ("bar warp", since(6, 0, 30)),
    ("neg f16|f16x2", since(6, 0, 53)),
    ("fence|match", since(6, 0, 70)),
    ("ld|st|atom|red weak|relaxed|acquire|release|acq_rel", since(6, 0, 70)),
    ("wmma", since(6, 0, 70)),
    ("wmma m8n32k16|m32n8k16", since(6, 1, 70)),
    ("activemask", since(6, 2, 30)),
    ("atom|red noftz", since(6, 2, 60)),
    ("nanosleep", since(6, 2, 70)),
    ("atom|red b16|f16", since(6, 3, 70)),
    ("wmma aligned", since(6, 3, 70)),
    ("wmma s32|u8|s8", since(6, 3, 72)),
    ("wmma m8n8k32|m8n8k128", since(6, 3, 75)),
    ("mma", since(6, 4, 70)),
    ("abs f16|f16x2", since(6, 5, 53)),
    ("set to:u16|to:s16|to:u32|to:s32 from:f16|from:f16x2", since(6, 5, 53)),
    ("cvt pack", since(6, 5, 72)),
    ("cvt u4|s4|u2|s2", since(6, 5, 75)),
    ("ldmatrix", since(6, 5, 75)),
    ("mma s32|m16n8k8", since(6, 5, 75)),
    ("ex2 f16|f16x2", since(7, 0, 75)),
    ("tanh", since(7, 0, 75)),
    ("mma b1", since(7, 0, 75)),
    ("redux|mbarrier|cp", since(7, 0, 80)),
    ("cvt tf32|to:f16x2 from:f32", since(7, 0, 80)),
    ("fma|cvt relu", since(7, 0, 80)),
    ("min|max NaN|f16|f16x2", since(7, 0, 80)),
    ("neg|abs|min|max|fma|cvt|mma|wmma bf16|bf16x2", since(7, 0, 80)),
    ("mma tf32|f64|m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256", since(7, 0, 80)),
    ("wmma f64|m16n16k8", since(7, 0, 80)),
    ("mbarrier parity", since(7, 1, 80)),
    ("mma|wmma and", since(7, 1, 80)),
    ("cvt from:bf16", since(7, 1, 80)),
    ("min|max xorsign", since(7, 2, 86)),
    ("alloca|stacksave|stackrestore", since(7, 3, 52)),
    ("ld|st $l1", since(7, 4, 70)),
    ("ld $prefetch", since(7, 4, 75)),
    ("applypriority|discard|createpolicy", since(7, 4, 80)),
    ("ld|st|atom|red|cp L2::cache_hint|L2::256B", since(7, 4, 80)),
    ("cp|prefetch $prefetch|$l2", since(7, 4, 80)),
    ("membar alias", since(7, 5, 60)),
    ("fence alias", since(7, 5, 70)),
    ("szext|bmsk", since(7, 6, 70)),
    ("cvta|isspacep param", since(7, 7, 70)),
    ("ld|st|atom|red|cvta|isspacep|wmma|ldmatrix|mbarrier shared::cta", since(7, 8, 10)),
    ("cp arrive shared::cta", since(7, 8, 80)),
    ("bar|barrier cta", since(7, 8, 20)),
    ("movmatrix", since(7, 8, 75)),
    ("cvt e4m3x2|e5m2x2", since(7, 8, 89)),
    ("mapa|getctarank|stmatrix|griddepcontrol", since(7, 8, 90)),
    ("ld|st|atom|red|cvta|isspacep|fence|barrier cluster|shared::cluster", since(7, 8, 90)),
    ("add|sub|mul|set|setp|ex2|tanh|atom|red bf16|bf16x2", since(7, 8, 90)),
    ("cvt bf16 !f32", since(7, 8, 90)),
    ("cvt from:bf16 ftz", since(7, 8, 90)),
    ("cvt rn|rz tf32", since(7, 8, 90)),
    ("mbarrier try_wait", since(7, 8, 90)),
    ("mma f64 !m8n8k4", since(7, 8, 90)),
    ("mbarrier cta", since(8, 0, 80)),
    ("elect|setmaxnreg", since(8, 0, 90)),
    ("add|min|max u16x2|s16x2|relu", since(8, 0, 90)),
    ("barrier release|acquire|relaxed", since(8, 0, 90)),
    ("mbarrier relaxed|expect_tx|complete_tx|cluster|shared::cluster", since(8, 0, 90)),
    ("cp bulk", since(8, 0, 90)),
    ("fence async|mbarrier_init", since(8, 0, 90)),
    ("sured min|max b64|u64|s64", since(8, 1, 50)),
    ("cvt satfinite f16|bf16|to:f16x2|to:bf16x2|tf32", since(8, 1, 70)),
    ("atom|red v2|v4|v8", since(8, 1, 90)),
    ("ld|st mmio", since(8, 2, 70)),
    ("lop3 and|or", since(8, 2, 70)),
    ("ld|st|cvta|isspacep param::entry|param::func", since(8, 3, 10)),
    ("mov|ld|ldu|st b128", since(8, 3, 70)),
    ("cvta|isspacep param::entry", since(8, 3, 70)),
    ("atom b128", since(8, 3, 90)),
    ("ld|st|atom b128 sys", since(8, 4, 70)),
    ("mma e4m3|e5m2", since(8, 4, 89)),
    ("cp bulk global shared::cta mbarrier::complete_tx::bytes !shared::cluster", since(8, 6, 90)),
    ("fence sync_restrict::shared::cta|sync_restrict::shared::cluster", since(8, 6, 90)),
    ("mbarrier relaxed arrive|arrive_drop|test_wait|try_wait", since(8, 6, 90)),
    ("add|sub|fma to:f32 from:f16|from:bf16", since(8, 6, 100)),
    ("add|sub|mul|fma f32x2", since(8, 6, 100)),
    ("cvt rn|rz satfinite tf32", since(8, 6, 100)),
    ("cvt ue8m0x2|e2m1x2|e2m3x2|e3m2x2", since(8, 6, 100)),
    ("redux f32", since(8, 6, 100)),
    ("mma e4m3|e5m2 m16n8k16|f16", since(8, 7, 89)),
    ("cvt rs", since(8, 7, 100)),
    ("min|max f32 #4", since(8, 8, 100)),
    ("ld|st $l2", since(8, 8, 100)),
    ("ld|st v8 b32|u32|s32|f32", since(8, 8, 100)),
    ("ld|st v4 b64|u64|s64|f64", since(8, 8, 100)),
    ("ld|st volatile local", since(9, 1, 10)),
    ("cvt s2f6x2", since(9, 1, 100)),
    ("cvt to:e2m3x2|to:e3m2x2 from:f16x2", since(9, 1, 100)),
    ("cvt $small from:bf16x2", since(9, 1, 100)),
    ("cvt $small to:bf16x2", since(9, 2, 100)),
    ("add|sub|neg|min|max u8x4|s8x4", since(9, 2, 120)),
    ("add sat u32|u16x2|s16x2", since(9, 2, 120)),
    ("clmad", since(9, 3, 80)),
];

#[test]
fn every_word_exists() {
    RULES.assert_words_exist();
}
