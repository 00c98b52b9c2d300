//! `mma`, with fragments laid out by the formulas of the ISA's "Matrix Fragments" sections.

use fastrand::Rng;

use crate::fragments;
use crate::kernel::{Kernel, registers};
use crate::matrix::{self, Matrix, bits_of, dimensions, pack, stored};

/// One instruction: its modifiers after `.sync.aligned`, taken apart.
struct Form<'a> {
    text: &'a str,
    dimensions: [usize; 3],
    layouts: [&'a str; 2],
    /// Of A, B, C and D.
    types: [&'a str; 4],
}

impl<'a> Form<'a> {
    fn new(text: &'a str) -> Self {
        let words: Vec<&str> = text.split('.').collect();
        let types = [words[4], words[5], words[6], words[3]].map(|ty| stored(text, ty));
        Self { text, dimensions: dimensions(words[0]), layouts: [words[1], words[2]], types }
    }

    /// Whether the warp computes four products.
    fn has_quads(&self) -> bool {
        self.dimensions == [8, 8, 4] && self.types[0] == "f16"
    }

    fn elements(&self, operand: usize) -> usize {
        let [m, n, k] = self.dimensions;
        [m * k, k * n, m * n, m * n][operand] / if self.has_quads() { 8 } else { 32 }
    }

    /// The row and column of a lane's element `i`.
    fn place(&self, operand: usize, lane: usize, i: usize) -> (usize, usize) {
        let (group, member, high) = (lane / 4, lane % 4, lane / 16 * 4);
        let per_register = (32 / bits_of(self.types[0])).max(1);
        match (operand, self.has_quads()) {
            (0, false) if self.dimensions[0] == 8 => (group, member * per_register + i),
            (_, false) => fragments::place(operand, self.types[0], lane, i),
            (0, true) if self.layouts[0] == "row" => (member + high, i),
            (0, true) => (i + high, member),
            (1, true) if self.layouts[1] == "row" => (member, i + high),
            (1, true) => (i, member + high),
            (_, true) if self.types[operand] == "f16" => (member + high, i),
            (_, true) => ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)),
        }
    }

    /// The fragments of all lanes, one after the other.
    fn fragments(&self, operand: usize, products: &[[Matrix; 4]]) -> Vec<u8> {
        let element = |index: usize| {
            let (lane, i) = (index / self.elements(operand), index % self.elements(operand));
            let (row, column) = self.place(operand, lane, i);
            products[lane / 4 % products.len()][operand][row][column]
        };
        pack(self.types[operand], (0..32 * self.elements(operand)).map(element))
    }

    fn body(&self) -> String {
        let bytes = if self.types[0] == "f64" { 8 } else { 4 };
        let count =
            |operand: usize| self.elements(operand) * bits_of(self.types[operand]) / 8 / bytes;
        let [a, b, c, d] = [0, 1, 2, 3].map(|operand| {
            let name = &"abcd"[operand..=operand];
            let access = |i: usize| match name {
                "d" => format!("st.global.b{} [%at+{}], %d{i};", 8 * bytes, i * bytes),
                _ => format!("ld.global.b{} %{name}{i}, [%at+{}];", 8 * bytes, i * bytes),
            };
            let start = format!("mad.wide.u32 %at, %lane, {}, %p{name};", count(operand) * bytes);
            (
                start + &(0..count(operand)).map(access).collect::<String>(),
                registers(name, count(operand)),
            )
        });
        let multiply =
            format!("mma.sync.aligned.{} {}, {}, {}, {};", self.text, d.1, a.1, b.1, c.1);
        [a.0, b.0, c.0, multiply, d.0].join("\n")
    }
}

fn check(forms: &[&str]) {
    let mut rng = Rng::with_seed(1);
    for form in forms.iter().map(|text| Form::new(text)) {
        let ([m, n, k], types) = (form.dimensions, form.types);
        let random_product = |_| {
            let [a, b, c] = [(0, m, k), (1, k, n), (2, m, n)]
                .map(|(i, rows, columns)| matrix::random(&mut rng, types[i], rows, columns));
            let d = matrix::product(form.text, &a, &b, &c);
            [a, b, c, d]
        };
        let products: Vec<_> =
            (0..if form.has_quads() { 4 } else { 1 }).map(random_product).collect();
        let [a, b, c, d] = [0, 1, 2, 3].map(|operand| form.fragments(operand, &products));
        let kernel = Kernel { bits: bits_of(types[0]).max(32), body: &form.body(), ..Kernel::WARP };
        kernel.gives(form.text, [&a, &b, &c, &[]], &d);
    }
}

#[test]
fn four_small_products_in_every_layout() {
    check(&[
        "m8n8k4.row.col.f32.f16.f16.f32",
        "m8n8k4.col.row.f16.f16.f16.f16",
        "m8n8k4.row.row.f32.f16.f16.f16",
        "m8n8k4.col.col.f32.f16.f16.f32",
    ]);
}

#[test]
fn floats() {
    check(&[
        "m16n8k8.row.col.f16.f16.f16.f16",
        "m16n8k16.row.col.f32.f16.f16.f32",
        "m16n8k8.row.col.f32.bf16.bf16.f32",
        "m16n8k16.row.col.f32.bf16.bf16.f32",
        "m16n8k4.row.col.f32.tf32.tf32.f32",
        "m16n8k8.row.col.f32.tf32.tf32.f32",
        "m16n8k16.row.col.f16.e5m2.e4m3.f16",
        "m16n8k32.row.col.f32.e4m3.e5m2.f32",
        "m8n8k4.row.col.f64.f64.f64.f64.rz",
        "m16n8k8.row.col.f64.f64.f64.f64",
    ]);
}

#[test]
fn integers_and_bits() {
    check(&[
        "m8n8k16.row.col.s32.s8.u8.s32",
        "m16n8k16.row.col.s32.u8.s8.s32.satfinite",
        "m16n8k32.row.col.s32.s8.s8.s32",
        "m8n8k32.row.col.s32.u4.s4.s32",
        "m16n8k32.row.col.s32.s4.s4.s32.satfinite",
        "m16n8k64.row.col.s32.u4.u4.s32",
        "m8n8k128.row.col.s32.b1.b1.s32.xor.popc",
        "m16n8k128.row.col.s32.b1.b1.s32.and.popc",
        "m16n8k256.row.col.s32.b1.b1.s32.xor.popc",
    ]);
}

#[test]
fn floats_of_fewer_than_8_bits() {
    check(&[
        "m16n8k32.row.col.f32.e3m2.e2m1.f32.kind::f8f6f4",
        "m16n8k32.row.col.f16.e2m1.e2m3.f16.kind::f8f6f4",
    ]);
}
