//! `tcgen05`. Each of 128 threads fills its own lane of tensor memory, and at the end reads it back.

use fastrand::Rng;

use crate::descriptor::{append, relocate};
use crate::kernel::{AWAIT_GATE, Kernel, OPEN_GATE, load, registers, stage, store};
use crate::matrix::{self, Matrix, bits_of, pack, scaled, transposed, words};
use crate::scaled::random_scale;

/// The columns in use: D from 0, then A, and the scales of A and of B.
const COLUMNS: usize = 32;
const FIRST_OF_A: usize = 16;
const FIRST_SCALES: [usize; 2] = [24, 28];

/// Tensor memory, by lane and column.
type Cells = Vec<Vec<u32>>;

fn noise(rng: &mut Rng) -> Cells {
    (0..128).map(|_| (0..COLUMNS).map(|_| rng.u32(..)).collect()).collect()
}

/// `work` finds the allocation's address in `%r1`, and that of its warp's first lane in `%r2`. It leaves
/// `count` registers from `%d0` on.
fn check(name: &str, (cells, image): (&Cells, &[u8]), work: &str, wanted: &Cells) {
    let count = wanted[0].len();
    let body = format!(
        ".shared .align 4 .b32 given;
        {OPEN_GATE} {} {}
        setp.lt.u32 %p, %t, 32;
        @%p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [given], 64;
        @%p tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [given], {COLUMNS};
        bar.sync 0; ld.shared.b32 %r1, [given];
        and.b32 %r2, %t, 96; mad.lo.u32 %r2, %r2, 65536, %r1;
        tcgen05.st.sync.aligned.32x32b.x{COLUMNS}.b32 [%r2], {};
        tcgen05.wait::st.sync.aligned; bar.sync 0;
        {work}
        tcgen05.wait::ld.sync.aligned; {} bar.sync 0;
        setp.lt.u32 %p, %t, 32;
        @%p tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, {COLUMNS};",
        stage(image.len()),
        load("c", COLUMNS),
        registers("c", COLUMNS),
        store("d", count),
    );
    let kernel = Kernel {
        target: "sm_100a",
        threads: 128,
        shared: image.len().max(16),
        body: &body,
        ..Kernel::WARP
    };
    kernel.gives(name, [&[], image, &words(cells.concat()), &[]], &words(wanted.concat()));
}

/// Has one thread issue an instruction, and all wait for it and read their lanes.
fn issue(instruction: &str) -> String {
    format!(
        "@%first {instruction}
        @%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [gate];
        {AWAIT_GATE}
        tcgen05.ld.sync.aligned.32x32b.x{COLUMNS}.b32 {}, [%r2];",
        registers("d", COLUMNS)
    )
}

fn as_words(ty: &str, elements: &[i64]) -> Vec<u32> {
    let bytes = pack(ty, elements.iter().copied());
    bytes
        .chunks(4)
        .map(|word| word.iter().rfold(0, |all, &byte| all << 8 | u32::from(byte)))
        .collect()
}

/// A type's code in the instruction descriptor.
fn code(ty: &str) -> u32 {
    match ty {
        "f16" | "e4m3" | "u8" => 0,
        "f32" | "bf16" | "e5m2" | "s8" | "e2m1" => 1,
        _ => 2,
    }
}

/// Gives a factor random scales, and gives its lines as they then count.
fn scale(
    rng: &mut Rng,
    cells: &mut Cells,
    first: usize,
    (ty, blocks): (&str, usize),
    lines: &Matrix,
) -> Matrix {
    let mut scales = vec![Vec::new(); lines.len()];
    for (line, own) in scales.iter_mut().enumerate() {
        let bytes: Vec<u8>;
        (*own, bytes) = (0..4).map(|_| random_scale(rng, ty)).unzip();
        for lane in (line % 32..128).step_by(32) {
            cells[lane][first + line / 32] = u32::from_le_bytes(bytes[..].try_into().unwrap());
        }
    }
    scaled(lines, |line, along| scales[line][along * blocks / lines[0].len()])
}

/// `types` are those of D, A and B.
fn multiply(
    rng: &mut Rng,
    kind: &str,
    types: [&str; 3],
    scales: Option<(&str, usize)>,
    swizzle: usize,
) {
    let m = if scales.is_none() && rng.bool() { 64 } else { 128 };
    let (n, k) = (if m == 64 { 8 } else { 16 }, 256 / bits_of(types[1]));
    let [c, a, b] = [(0, m, n), (1, m, k), (2, n, k)]
        .map(|(ty, rows, columns)| matrix::random(rng, types[ty], rows, columns));
    let (in_tensor_memory, adds, negates) =
        (rng.u8(..3) == 0, rng.u8(..4) > 0, types[0] != "s32" && rng.bool());
    let transposes =
        [!in_tensor_memory, true].map(|may| may && bits_of(types[1]) == 16 && rng.bool());
    let (mut cells, mut image) = (noise(rng), Vec::new());
    let lane = |row: usize| if m == 64 { row / 16 * 32 + row % 16 } else { row };
    let put = |cells: &mut Cells, sums: &Matrix| {
        for (row, column) in (0..m * n).map(|at| (at / n, at % n)) {
            cells[lane(row)][column] = as_words(types[0], &[sums[row][column]])[0];
        }
    };
    put(&mut cells, &c);
    (0..m).for_each(|row| {
        cells[lane(row)][FIRST_OF_A..][..8].copy_from_slice(&as_words(types[1], &a[row]))
    });

    let factors = [&a, &b];
    let descriptors = [0, 1].map(|side| {
        let lines = (types[1 + side], factors[side]);
        relocate(side, append(rng, &mut image, lines, swizzle, transposes[side]) | 1 << 46)
    });
    let full = [0, 1].map(|side| match scales {
        Some(scales) => scale(rng, &mut cells, FIRST_SCALES[side], scales, factors[side]),
        None => factors[side].clone(),
    });
    let signed = scaled(&full[0], |_, _| if negates { -1 } else { 1 });
    let mut wanted = cells.clone();
    put(
        &mut wanted,
        &matrix::product(kind, &signed, &transposed(&full[1]), &scaled(&c, |_, _| adds.into())),
    );

    let fields = [
        (4, if scales.is_some() { 0 } else { code(types[0]) }),
        (7, code(types[1])),
        (10, code(types[2])),
        (13, negates.into()),
        (15, transposes[0].into()),
        (16, transposes[1].into()),
        (17, n as u32 / 8),
        (23, scales.is_some_and(|(ty, _)| ty == "ue8m0").into()),
        (24, m as u32 / 16),
    ];
    let form: u32 = fields.into_iter().map(|(first, value)| value << first).sum();
    let first = if in_tensor_memory { format!("[%r1+{FIRST_OF_A}]") } else { "%wide0".into() };
    let (modifiers, operands) = scales.map_or_else(Default::default, |(_, blocks)| {
        (
            format!(".block_scale.scale_vec::{blocks}X"),
            FIRST_SCALES.map(|first| format!("[%r1+{first}],")).concat(),
        )
    });
    let product = format!(
        "tcgen05.mma.cta_group::1.kind::{kind}{modifiers} [%r1], {first}, %wide1, {form:#x}, {operands} %p;"
    );
    let work = format!(
        "{} setp.ne.u32 %p, {}, 0; {}",
        descriptors.concat(),
        u8::from(adds),
        issue(&product)
    );
    check(&product, (&cells, &image), &work, &wanted);
}

#[test]
fn products_of_each_kind() {
    let mut rng = Rng::with_seed(7);
    for (kind, types, swizzle) in [
        ("f16", ["f32", "f16", "f16"], 0),
        ("f16", ["f16", "f16", "f16"], 64),
        ("f16", ["f32", "bf16", "bf16"], 128),
        ("tf32", ["f32", "tf32", "tf32"], 32),
        ("f8f6f4", ["f32", "e4m3", "e5m2"], 128),
        ("i8", ["s32", "s8", "u8"], 0),
    ] {
        multiply(&mut rng, kind, types, None, swizzle);
    }
}

#[test]
fn products_with_scales() {
    let mut rng = Rng::with_seed(8);
    multiply(&mut rng, "mxf8f6f4", ["f32", "e5m2", "e4m3"], Some(("ue8m0", 1)), 32);
    multiply(&mut rng, "mxf4", ["f32", "e2m1", "e2m1"], Some(("ue8m0", 2)), 0);
    multiply(&mut rng, "mxf4nvf4", ["f32", "e2m1", "e2m1"], Some(("ue4m3", 4)), 64);
}

#[test]
fn loads_of_each_shape() {
    let cells = noise(&mut Rng::with_seed(9));
    // The lane and the column of thread `t`'s register `i`.
    type Place = fn(usize, usize) -> (usize, usize);
    let shapes: [(&str, &str, Place); 4] = [
        ("16x64b.x8", "", |t, i| (t / 4 + t % 2 * 8, t / 2 % 2 + 2 * i)),
        ("16x128b.x4", "", |t, i| (t / 4 + i % 2 * 8, t % 4 + i / 2 * 4)),
        ("16x256b.x2", "", |t, i| (t / 4 + i / 2 % 2 * 8, t % 4 * 2 + i % 2 + i / 4 * 8)),
        ("16x32bx2.x8", ", 11", |t, i| (t % 16, t / 16 * 11 + i)),
    ];
    for (shape, split, place) in shapes {
        let register = |thread: usize, i| {
            let (lane, column) = place(thread % 32, i);
            cells[thread / 32 * 32 + lane][column]
        };
        let wanted = (0..128).map(|thread| (0..8).map(|i| register(thread, i)).collect()).collect();
        let work =
            format!("tcgen05.ld.sync.aligned.{shape}.b32 {}, [%r2]{split};", registers("d", 8));
        check(shape, (&cells, &[]), &work, &wanted);
    }
}

#[test]
fn copies_from_shared_memory() {
    let mut rng = Rng::with_seed(10);
    for (shape, rows, bytes, swizzle) in [("128x256b", 128, 32, 64), ("32x128b.warpx4", 32, 16, 0)]
    {
        let (cells, lines, mut image) =
            (noise(&mut rng), matrix::random(&mut rng, "u8", rows, bytes), Vec::new());
        let descriptor = append(&mut rng, &mut image, ("u8", &lines), swizzle, false) | 1 << 46;
        let mut wanted = cells.clone();
        for (lane, own) in wanted.iter_mut().enumerate() {
            own[..bytes / 4].copy_from_slice(&as_words("u8", &lines[lane % rows]));
        }
        let work = relocate(0, descriptor)
            + &issue(&format!("tcgen05.cp.cta_group::1.{shape} [%r1], %wide0;"));
        check(shape, (&cells, &image), &work, &wanted);
    }
}

#[test]
fn products_in_a_row_add_up_whoever_issues_them() {
    let mut rng = Rng::with_seed(18);
    let (mut cells, mut image) = (noise(&mut rng), Vec::new());
    let (mut sums, mut products) = (vec![vec![0; 16]; 128], String::new());
    for number in 0..3 {
        let [a, b] = [128, 16].map(|lines| matrix::random(&mut rng, "f16", lines, 16));
        sums = matrix::product("", &a, &transposed(&b), &sums);
        for (side, lines) in [a, b].iter().enumerate() {
            products +=
                &relocate(side, append(&mut rng, &mut image, ("f16", lines), 32, false) | 1 << 46);
        }
        products += &format!(
            "setp.ne.u32 %p, {number}, 0;
            @%first tcgen05.mma.cta_group::1.kind::f16 [%r1], %wide0, %wide1, 0x8040010, %p;"
        );
    }
    let before = cells.clone();
    cells
        .iter_mut()
        .zip(&sums)
        .for_each(|(lane, row)| lane[..16].copy_from_slice(&as_words("f32", row)));
    let alone = format!("@!%first bra past; {} past:", products.replace("@%first", ""));
    for work in [products, alone] {
        check("three products", (&before, &image), &(work + &issue("mov.u32 %r0, 0;")), &cells);
    }
}
