//! Runs of `mma` that share factors and feed one another, which are gathered into tiles.
//!
//! The elements are small integers, so every order of summing gives the same result.

use random_kernels::seeds;

use crate::case::mode_of;
use crate::writer::{Reg, Writer};

const THREADS: usize = 64;
/// The bits of 0, 1, -1 and 2 in f16.
const HALVES: [(u32, i32); 4] = [(0, 0), (0x3c00, 1), (0xbc00, -1), (0x4000, 2)];

/// A register of A or B, with each thread's elements.
type Factor = (Reg, Vec<Vec<i32>>);
/// The four registers of C or D, each with every thread's element.
type Sums = [(Reg, Vec<i32>); 4];

/// `m16n8k16` on f16 or `m16n8k32` on s8, which differ only in the elements to a register.
struct Products {
    w: Writer,
    is_float: bool,
}

impl Products {
    fn factor(&mut self) -> Factor {
        let w = &mut self.w;
        let mut element = || match self.is_float {
            true => w.pick(&HALVES),
            false => {
                let byte = w.rng.u8(..);
                (byte.into(), byte.cast_signed().into())
            }
        };
        let count = if self.is_float { 2 } else { 4 };
        let threads: Vec<Vec<(u32, i32)>> =
            (0..THREADS).map(|_| (0..count).map(|_| element()).collect()).collect();
        let pack =
            |own: &Vec<(u32, i32)>| own.iter().rfold(0, |word, x| word << (32 / count) | x.0);
        let (_, base) = w.buffer(threads.iter().map(pack).collect());
        let address = w.element(base, 4);
        let numbers = threads.iter().map(|own| own.iter().map(|x| x.1).collect()).collect();
        (def!(w, 32, "ld.global.b32 $, [{address}];"), numbers)
    }

    fn bits(&self, number: i32) -> u32 {
        if self.is_float { (number as f32).to_bits() } else { number as u32 }
    }

    fn constant(&mut self, number: i32) -> Sums {
        let bits = self.bits(number);
        [(); 4].map(|()| (def!(self.w, 32, "mov.b32 $, {bits};"), vec![number; THREADS]))
    }

    /// The layouts are those of the ISA's figures for these shapes.
    fn multiply(&mut self, a: [&Factor; 4], b: [&Factor; 2], c: &Sums) -> Sums {
        let d: Sums = std::array::from_fn(|index| {
            let sum = |thread: usize| {
                let (warp, row, column) =
                    (thread & !31, thread % 32 / 4, thread % 4 * 2 + index % 2);
                let term = |(half, member): (usize, usize)| -> i32 {
                    let x = &a[2 * half + index / 2].1[warp + 4 * row + member];
                    x.iter().zip(&b[half].1[warp + 4 * column + member]).map(|(x, y)| x * y).sum()
                };
                c[index].1[thread] + (0..8).map(|word| term((word / 4, word % 4))).sum::<i32>()
            };
            (self.w.reg(32), (0..THREADS).map(sum).collect())
        });
        let list = |all: &[Reg]| all.iter().map(Reg::to_string).collect::<Vec<_>>().join(", ");
        let [sums, addends] = [&d, c].map(|sums| list(&sums.each_ref().map(|sum| sum.0)));
        let (a, b) = (list(&a.map(|factor| factor.0)), list(&b.map(|factor| factor.0)));
        let form = match self.is_float {
            true => "m16n8k16.row.col.f32.f16.f16.f32",
            false => "m16n8k32.row.col.s32.s8.s8.s32",
        };
        emit!(self.w, "mma.sync.aligned.{form} {{{sums}}}, {{{a}}}, {{{b}}}, {{{addends}}};");
        d
    }

    fn doubled(&mut self, sums: &Sums) -> Sums {
        let ty = if self.is_float { "f32" } else { "s32" };
        sums.each_ref().map(|(x, numbers)| {
            (def!(self.w, 32, "add.{ty} $, {x}, {x};"), numbers.iter().map(|x| 2 * x).collect())
        })
    }
}

#[test]
fn tiles_give_the_hosts_products() {
    for seed in seeds(6) {
        let mut p = Products { w: Writer::new(seed), is_float: seed % 2 == 0 };
        let (down, across, depth) =
            (p.w.rng.usize(1..=3), p.w.rng.usize(2..=3), p.w.rng.usize(2..=4));
        let factors: Vec<Factor> = (0..11).map(|_| p.factor()).collect();
        let (buffer, out) = p.w.buffer(vec![0; 4 * THREADS * down * across * (depth + 1)]);
        let (out, mut expected) = (p.w.element(out, 4), Vec::new());
        let mut store = |p: &mut Products, sums: &Sums| {
            for (register, numbers) in sums {
                emit!(p.w, "st.global.b32 [{out}+{}], {register};", 4 * expected.len());
                expected.extend(numbers.iter().map(|&number| p.bits(number)));
            }
        };
        // An exit that threads may take, and an arrival at a barrier, need the other schemes.
        match seed / 2 % 3 {
            0 => {}
            1 => drop(def!(p.w, 1, "setp.ge.u32 $, %thread, {0}; @$ ret;", p.w.unknown(64))),
            _ => emit!(p.w, "bar.arrive 1, 128;"),
        }
        let mut tiles: Vec<Sums> = (0..down * across).map(|tile| p.constant(tile as i32)).collect();
        let mut seen = Vec::new();
        for k in 0..depth {
            for (tile, sums) in tiles.iter_mut().enumerate() {
                let nth = |index: usize| &factors[index % factors.len()];
                let a = std::array::from_fn(|register| nth(3 * k + 4 * (tile % down) + register));
                let b = std::array::from_fn(|register| nth(5 * k + 2 * (tile / down) + register));
                *sums = p.multiply(a, b, sums);
                match p.w.rng.u32(..16) {
                    0 => *sums = p.doubled(sums),
                    1 => store(&mut p, sums),
                    2 => seen.push(sums.clone()),
                    _ => {}
                }
            }
        }
        tiles.iter().chain(&seen).for_each(|sums| store(&mut p, sums));
        let case = p.w.finish(1, THREADS as u32);
        case.expect(&case.run_apart(mode_of(seed)), buffer, &expected);
    }
}
