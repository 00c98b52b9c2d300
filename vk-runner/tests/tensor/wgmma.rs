//! `wgmma`, with seeded layouts, signs and homes for A.

use fastrand::Rng;

use crate::descriptor::{append, relocate};
use crate::fragments::{A, SUMS, fragments};
use crate::kernel::{Kernel, load, registers, stage, store};
use crate::matrix::{self, bits_of, dimensions, scaled, transposed};
use crate::sparse::Sparse;

fn check(rng: &mut Rng, form: &str, is_sparse: bool, swizzle: usize) {
    let parts: Vec<_> = form.split('.').collect();
    let ([m, n, k], [sums, left, right]) = (dimensions(parts[0]), [parts[1], parts[2], parts[3]]);
    let sparse = is_sparse.then(|| Sparse::random(rng, left, m, k));
    let a = sparse.as_ref().map_or_else(|| matrix::random(rng, left, m, k), |a| a.dense.clone());
    let kept = sparse.as_ref().map_or(&a, |a| &a.kept);
    let (b, c) = (matrix::random(rng, right, k, n), matrix::random(rng, sums, m, n));

    let (is_float, is_half) = (sums != "s32", bits_of(left) == 16);
    let (in_registers, adds) = (rng.u8(..3) == 0, rng.u8(..4) > 0);
    let signs = [(); 2].map(|()| if is_float && rng.bool() { -1 } else { 1 });
    let transposes = [(); 2].map(|()| is_half && rng.bool());
    let signed = scaled(&a, |_, _| signs[0] * signs[1]);
    let d = matrix::product(form, &signed, &b, &scaled(&c, |_, _| adds.into()));

    let mut image = Vec::new();
    let descriptors = [(left, kept), (right, &transposed(&b))];
    let descriptors = [0, 1].map(|side| {
        relocate(side, append(rng, &mut image, descriptors[side], swizzle, transposes[side]))
    });
    let ((a, _), (c, count)) = (fragments(A, left, kept), fragments(SUMS, sums, &c));
    let first = if in_registers { registers("a", 4) } else { "%wide0".into() };
    let mut operands = vec![registers("c", count), first, "%wide1".into()];
    operands.extend(sparse.iter().map(|a| format!("%e0, {}", a.selector)));
    operands.push("%p".into());
    operands.extend(signs.iter().filter(|_| is_float).map(i64::to_string));
    let flags = &transposes[usize::from(in_registers)..];
    operands.extend(flags.iter().filter(|_| is_half).map(|&flag| u8::from(flag).to_string()));
    let product = format!(
        "wgmma.mma_async{}.sync.aligned.{form} {};",
        if is_sparse { ".sp" } else { "" },
        operands.join(", ")
    );
    let body = [
        &stage(image.len()),
        &descriptors.concat(),
        &[load("a", 4), load("c", count), load("e", usize::from(is_sparse))].concat(),
        &format!("setp.ne.u32 %p, {}, 0; wgmma.fence.sync.aligned;", u8::from(adds)),
        &product,
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
        &store("c", count),
    ]
    .join("\n");
    let kernel =
        Kernel { target: "sm_90a", threads: 128, shared: image.len(), body: &body, ..Kernel::WARP };
    let metadata = sparse.map_or(Vec::new(), |a| a.metadata);
    let name = format!("{product} with a swizzle of {swizzle}");
    kernel.gives(&name, [&a, &image, &c, &metadata], &fragments(SUMS, sums, &d).0);
}

#[test]
fn halves_in_each_layout() {
    let mut rng = Rng::with_seed(4);
    let forms = ["m64n8k16.f32.f16.f16", "m64n24k16.f16.f16.f16", "m64n72k16.f32.bf16.bf16"];
    for round in 0..12 {
        check(&mut rng, forms[round % 3], false, [0, 32, 64, 128][round % 4]);
    }
}

#[test]
fn other_types() {
    let mut rng = Rng::with_seed(5);
    for (form, swizzle) in [
        ("m64n256k16.f32.f16.f16", 32),
        ("m64n16k8.f32.tf32.tf32", 128),
        ("m64n40k32.f32.e4m3.e5m2", 0),
        ("m64n8k32.f16.e5m2.e4m3", 64),
        ("m64n16k32.s32.s8.u8.satfinite", 32),
        ("m64n24k32.s32.u8.s8", 128),
        ("m64n8k256.s32.b1.b1.and.popc", 0),
    ] {
        check(&mut rng, form, false, swizzle);
    }
}

#[test]
fn sparse_forms() {
    let mut rng = Rng::with_seed(6);
    for (form, swizzle) in [
        ("m64n16k32.f32.f16.f16", 0),
        ("m64n8k32.f32.bf16.bf16", 128),
        ("m64n8k16.f32.tf32.tf32", 64),
        ("m64n16k64.f32.e4m3.e5m2", 128),
        ("m64n8k64.s32.s8.u8", 0),
    ] {
        check(&mut rng, form, true, swizzle);
    }
}
