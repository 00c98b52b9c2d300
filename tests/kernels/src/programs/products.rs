//! Runs of `mma` that share factors and feed one another, which are gathered into tiles.
//!
//! The elements are small integers, so every order of summing gives the same result.

use super::Program;

/// The bits of 0, 1, -1 and 2 in f16.
const HALVES: [(u32, i32); 4] = [(0, 0), (0x3c00, 1), (0xbc00, -1), (0x4000, 2)];

/// A register of A or B, with each thread's elements.
type Factor = (String, Vec<Vec<i32>>);
/// The four registers of C or D, each with every thread's element.
type Sums = [(String, Vec<i32>); 4];

/// `m16n8k16` on f16 or `m16n8k32` on s8, which differ only in the elements to a register.
struct Products {
    p: Program,
    is_float: bool,
}

impl Program {
    /// A few tiles of sums, each through a few products. With `is_float` they are of f16, else of s8.
    pub fn with_products(seed: u64, is_float: bool) -> Self {
        let mut w = Products { p: Program::new(seed, &[64, 128]), is_float };
        let rng = &mut w.p.rng;
        let (down, across, depth) = (rng.usize(1..=3), rng.usize(2..=3), rng.usize(2..=4));
        let factors: Vec<Factor> = (0..11).map(|_| w.factor()).collect();
        // An exit that threads may take, and an arrival at a barrier, need the other schemes.
        match w.p.rng.u32(..3) {
            0 => {}
            1 => {
                let zero = w.p.load(&vec![0; w.p.threads]);
                emit!(w.p, "setp.ne.u32 %p, {zero}, 0; @%p ret;");
            }
            _ => emit!(w.p, "bar.arrive 1, 256;"),
        }
        let mut tiles: Vec<Sums> = (0..down * across).map(|tile| w.constant(tile as i32)).collect();
        let mut seen = Vec::new();
        for k in 0..depth {
            for (tile, sums) in tiles.iter_mut().enumerate() {
                let nth = |index: usize| &factors[index % factors.len()];
                let a = std::array::from_fn(|register| nth(3 * k + 4 * (tile % down) + register));
                let b = std::array::from_fn(|register| nth(5 * k + 2 * (tile / down) + register));
                *sums = w.multiply(a, b, sums);
                match w.p.rng.u32(..16) {
                    0 => *sums = w.doubled(sums),
                    1 => w.store(sums),
                    2 => seen.push(sums.clone()),
                    _ => {}
                }
            }
        }
        tiles.iter().chain(&seen).for_each(|sums| w.store(sums));
        w.p
    }
}

impl Products {
    fn factor(&mut self) -> Factor {
        let rng = &mut self.p.rng;
        let mut element = || match self.is_float {
            true => HALVES[rng.usize(..4)],
            false => {
                let byte = rng.u8(..);
                (byte.into(), byte.cast_signed().into())
            }
        };
        let count = if self.is_float { 2 } else { 4 };
        let threads: Vec<Vec<(u32, i32)>> =
            (0..self.p.threads).map(|_| (0..count).map(|_| element()).collect()).collect();
        let pack =
            |own: &Vec<(u32, i32)>| own.iter().rfold(0, |word, x| word << (32 / count) | x.0);
        let numbers = threads.iter().map(|own| own.iter().map(|x| x.1).collect()).collect();
        (self.p.load(&threads.iter().map(pack).collect::<Vec<_>>()), numbers)
    }

    fn bits(&self, number: i32) -> u32 {
        if self.is_float { (number as f32).to_bits() } else { number as u32 }
    }

    fn constant(&mut self, number: i32) -> Sums {
        let bits = self.bits(number);
        [(); 4].map(|()| (def!(self.p, "mov.b32 $, {bits};"), vec![number; self.p.threads]))
    }

    fn store(&mut self, sums: &Sums) {
        for (register, numbers) in sums {
            let words: Vec<u32> = numbers.iter().map(|&number| self.bits(number)).collect();
            self.p.store(register, &words);
        }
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
            (self.p.register(), (0..self.p.threads).map(sum).collect())
        });
        let [sums, addends] = [&d, c].map(|sums| sums.each_ref().map(|sum| &*sum.0).join(", "));
        let (a, b) = (a.map(|factor| &*factor.0).join(", "), b.map(|factor| &*factor.0).join(", "));
        let form = match self.is_float {
            true => "m16n8k16.row.col.f32.f16.f16.f32",
            false => "m16n8k32.row.col.s32.s8.s8.s32",
        };
        emit!(self.p, "mma.sync.aligned.{form} {{{sums}}}, {{{a}}}, {{{b}}}, {{{addends}}};");
        d
    }

    fn doubled(&mut self, sums: &Sums) -> Sums {
        let ty = if self.is_float { "f32" } else { "s32" };
        sums.each_ref().map(|(x, numbers)| {
            (def!(self.p, "add.{ty} $, {x}, {x};"), numbers.iter().map(|x| 2 * x).collect())
        })
    }
}
