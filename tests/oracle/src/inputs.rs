//! Seeded operands that are hard to get right: ties and their neighbours, cancellation, and results
//! at either end of the range.

use fastrand::Rng;

use crate::{F16, F32, F64, Float, Form, Mode, Op, Operands};

/// An endless sample of operands for one form.
pub struct Sampler {
    form: Form,
    rng: Rng,
}

impl Sampler {
    pub fn new(form: Form, seed: u64) -> Self {
        Self { form, rng: Rng::with_seed(seed) }
    }

    /// Random bits, often with long runs.
    fn pattern(&mut self, bits: u32) -> u64 {
        let (all, choice) = (u64::MAX >> (64 - bits), self.rng.u64(..));
        let place = |byte: u32| ((choice >> (8 * byte) & 0xff) as u32 * bits) >> 8;
        let (random, run) = (self.rng.u64(..), all >> place(1));
        all & match choice & 7 {
            0 => random & !run,
            1 => random | run,
            2 => random & run,
            3 => run ^ all >> place(2),
            4 => (random & !run).wrapping_add(random & 3).wrapping_sub(1),
            5 => 1 << place(1) | 1 << place(2),
            _ => random,
        }
    }

    /// A number whose exponent is within `spread` of `exponent`, as far as the format reaches.
    fn near(&mut self, float: Float, exponent: i32, spread: i32) -> u64 {
        let field =
            (exponent + float.bias() + self.rng.i32(-spread..=spread)).clamp(0, 2 * float.bias());
        let sign = if self.rng.bool() { float.sign() } else { 0 };
        sign | (field as u64) << float.mantissa_bits | self.pattern(float.mantissa_bits)
    }

    fn any(&mut self, float: Float) -> u64 {
        let (bias, precision) = (float.bias(), float.mantissa_bits as i32);
        match self.rng.u8(..16) {
            0 | 1 => {
                let (least_normal, one) = (1 << precision, (bias as u64) << precision);
                let edges = [
                    0,
                    0,
                    1,
                    least_normal - 1,
                    least_normal,
                    one,
                    float.max,
                    float.max + 1,
                    float.sign() - 1,
                ];
                edges[self.rng.usize(..edges.len())].min(float.sign() - 1)
                    | self.rng.u64(..) & float.sign()
            }
            2 => self.near(float, -bias, 2),
            3 => self.near(float, precision - bias, precision),
            4 => self.near(float, bias, 2),
            5..8 => self.near(float, 0, bias),
            8..12 => self.near(float, 0, 3),
            _ => self.near(float, 0, precision),
        }
    }

    /// `bits`, or a close neighbour.
    fn beside(&mut self, float: Float, bits: u64) -> u64 {
        bits.wrapping_add_signed(self.rng.i64(-2..=2)) & u64::MAX >> (64 - float.bits())
    }

    /// An exponent for a result: ordinary, or where it underflows or overflows.
    fn result_exponent(&mut self, float: Float) -> i32 {
        let (bias, precision) = (float.bias(), float.mantissa_bits as i32);
        [0, bias, 1 - bias, -bias - self.rng.i32(0..=precision + 1)][self.rng.usize(..4)]
    }

    /// A term that cancels `other`, or whose bits reach across its last place.
    fn term_beside(&mut self, float: Float, other: u64) -> u64 {
        match self.rng.u8(..4) {
            0 => self.beside(float, other ^ float.sign()),
            1 => self.near(float, exponent_of(float, other), 2),
            _ => self.near(float, exponent_of(float, other), 3 * float.mantissa_bits as i32),
        }
    }

    fn nearest(&self, op: Op, x: u64, y: u64) -> u64 {
        Form { op, mode: Mode::Rn, ftz: false, ..self.form }.expected([x, y, 0])
    }

    /// A factor whose product with `x` is nearly a short number, or has a chosen exponent.
    fn factor(&mut self, x: u64) -> u64 {
        let float = self.form.float;
        let exponent = self.result_exponent(float);
        if self.rng.bool() {
            return self.near(float, exponent - exponent_of(float, x), 1);
        }
        let product = self.near(float, exponent, 1);
        self.beside(float, self.nearest(Op::Div, product, x))
    }

    /// Operands whose result is within a few last places of the least normal number, where `.ftz`
    /// draws its line.
    fn beside_least_normal(&mut self) -> Option<Operands> {
        let float = self.form.float;
        let (least, x) = (1 << float.mantissa_bits, self.near(float, -2, 1));
        let sign = self.rng.u64(..) & float.sign();
        Some(match self.form.op {
            Op::Mul | Op::Fma => [x, self.beside(float, self.nearest(Op::Div, least, x)), 0],
            Op::Div => {
                let y = self.near(float, 2, 1);
                [self.beside(float, self.nearest(Op::Mul, least, y)), y, 0]
            }
            Op::Rcp => [sign | self.beside(float, (2 * float.bias() as u64 - 1) * least), 0, 0],
            Op::Convert { to: F32, .. } if float == F64 => {
                let near = 2f64.powi(-126).to_bits() - (self.rng.u64(..6) << 28);
                [sign | self.beside(float, near), 0, 0]
            }
            _ => return None,
        })
    }

    fn related(&mut self, x: u64) -> Operands {
        let float = self.form.float;
        if let Some(operands) = self.beside_least_normal().filter(|_| self.rng.u8(..8) == 0) {
            return operands;
        }
        match self.form.op {
            Op::Add | Op::Sub => [x, self.term_beside(float, x), 0],
            Op::Mul => [x, self.factor(x), 0],
            Op::Fma => {
                let y = self.factor(x);
                [x, y, self.term_beside(float, self.nearest(Op::Mul, x, y))]
            }
            Op::Div | Op::ApproxDiv => {
                let exponent = self.result_exponent(float);
                let quotient = self.near(float, exponent, 1);
                [self.beside(float, self.nearest(Op::Mul, quotient, x)), x, 0]
            }
            Op::Sqrt => [self.beside(float, self.nearest(Op::Mul, x, x)), 0, 0],
            Op::Min | Op::Max | Op::Compare(_) => {
                [x, self.beside(float, x) ^ self.rng.u64(..) & float.sign(), 0]
            }
            Op::Convert { to, .. } => {
                let exponent = self.result_exponent(to);
                [self.near(float, exponent, 1), 0, 0]
            }
            Op::ToInteger(to) => [self.near(float, to.bits as i32 - 1, 2), 0, 0],
            Op::Approx("ex2") => [self.near(float, 6, 1), 0, 0],
            _ => [self.near(float, 2, 6), 0, 0],
        }
    }
}

fn exponent_of(float: Float, bits: u64) -> i32 {
    ((bits & !float.sign()) >> float.mantissa_bits) as i32 - float.bias()
}

impl Iterator for Sampler {
    type Item = Operands;

    fn next(&mut self) -> Option<Operands> {
        let Form { op, float, mode, .. } = self.form;
        let mut operands = match op {
            Op::FromInteger(from) => [self.pattern(from.bits), 0, 0],
            Op::FromScale => [self.pattern(8), 0, 0],
            Op::MixedFma => [self.any(F16), self.any(F16), self.any(float)],
            _ => {
                let x = self.any(float);
                match op {
                    _ if self.rng.u8(..3) != 0 => self.related(x),
                    Op::Fma => [x, self.any(float), self.any(float)],
                    _ if self.form.is_binary() => [x, self.any(float), 0],
                    _ => [x, 0, 0],
                }
            }
        };
        if let (Op::Convert { to, .. }, Mode::Rs) = (op, mode) {
            operands[1] = self.pattern(float.mantissa_bits - to.mantissa_bits);
        }
        Some(operands)
    }
}
