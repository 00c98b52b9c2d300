//! `wmma`, from matrices in memory to a matrix in memory.

use fastrand::Rng;

use crate::kernel::{Kernel, registers};
use crate::matrix::{self, Matrix, bits_of, dimensions, pack, transposed};

/// Bits of padding after each row or column, where an instruction gives a stride.
const PADDING: usize = 256;

/// The matrix in memory, with `padding` elements after each row or column. Those are as an output starts.
fn in_memory(matrix: &Matrix, ty: &str, layout: &str, padding: usize) -> Vec<u8> {
    let lines = if layout == "row" { matrix.clone() } else { transposed(matrix) };
    let padded = |line: Vec<i64>| {
        [pack(ty, line.into_iter()), vec![0xcd; padding * bits_of(ty) / 8]].concat()
    };
    lines.into_iter().flat_map(padded).collect()
}

/// `types` and `layouts` are those of A, B, C and D.
fn check(shape: &str, types: &str, layouts: &str, extra: &str, padded: bool) {
    let [types, layouts] = [types, layouts].map(|words| words.split(' ').collect::<Vec<_>>());
    let ([m, n, k], mut rng) = (dimensions(shape), Rng::with_seed(2));
    let sizes = [(m, k), (k, n), (m, n), (m, n)];
    let [a, b, c] = [0, 1, 2].map(|i| matrix::random(&mut rng, types[i], sizes[i].0, sizes[i].1));
    let d = matrix::product(extra, &a, &b, &c);
    let padding = |i: usize| if padded { PADDING / bits_of(types[i]) } else { 0 };
    let fragment = |i: usize| {
        let count = match types[i] {
            "f16" if i < 2 => 8,
            ty => sizes[i].0 * sizes[i].1 * bits_of(ty).min(32) / (32 * 32),
        };
        registers(&"abcd"[i..=i], count)
    };
    let access = |i: usize| {
        let (name, length) =
            (&"abcd"[i..=i], if layouts[i] == "row" { sizes[i].1 } else { sizes[i].0 });
        let modifiers = format!("{name}.sync.aligned.{}.{shape}.{}", layouts[i], types[i]);
        let stride = if padded { format!(", {}", length + padding(i)) } else { String::new() };
        match name {
            "d" => format!("wmma.store.{modifiers} [%pd], {}{stride};", fragment(i)),
            _ => format!("wmma.load.{modifiers} {}, [%p{name}]{stride};", fragment(i)),
        }
    };
    let factors =
        if types[0] == "f16" { String::new() } else { format!(".{}.{}", types[0], types[1]) };
    let modifiers =
        format!("{}.{}.{shape}.{}{factors}.{}{extra}", layouts[0], layouts[1], types[3], types[2]);
    let multiply =
        format!("wmma.mma.sync.aligned.{modifiers} {};", [3, 0, 1, 2].map(fragment).join(", "));
    let body = [access(0), access(1), access(2), multiply, access(3)].join("\n");

    let matrices = [a, b, c, d];
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|i| in_memory(&matrices[i], types[i], layouts[i], padding(i)));
    let kernel = Kernel { bits: bits_of(types[0]).max(32), body: &body, ..Kernel::WARP };
    kernel.gives(&body, [&a, &b, &c, &[]], &d);
}

#[test]
fn floats() {
    check("m16n16k16", "f16 f16 f16 f32", "col row col row", "", true);
    check("m8n32k16", "f16 f16 f32 f16", "row col row col", "", false);
    check("m32n8k16", "f16 f16 f16 f16", "col col row row", "", false);
    check("m8n32k16", "bf16 bf16 f32 f32", "col row col col", "", false);
    check("m16n16k8", "tf32 tf32 f32 f32", "col row row col", "", true);
    check("m8n8k4", "f64 f64 f64 f64", "col row row col", "", false);
    check("m8n8k4", "f64 f64 f64 f64", "row col col row", "", true);
}

#[test]
fn integers_and_bits() {
    check("m16n16k16", "u8 u8 s32 s32", "col row row col", "", false);
    check("m32n8k16", "s8 s8 s32 s32", "row col col row", ".satfinite", true);
    check("m8n8k32", "s4 s4 s32 s32", "row col row col", "", true);
    check("m8n8k128", "b1 b1 s32 s32", "row col col row", ".xor.popc", true);
}
