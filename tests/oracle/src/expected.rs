//! The result of each form, or for an approximate one its bounds.

use std::f64::consts::PI;

use crate::float::{Exact, Rule};
use crate::{BF16, F16, F32, F64, Float, Form, Integer, Mode, Op, Operands};

impl Form {
    /// Whether `.ftz` applies to the operands, and to the result.
    fn flushes(self) -> (bool, bool) {
        match self.op {
            Op::Convert { to, .. } => {
                (self.ftz && self.float == F32 && to != F16, self.ftz && to == F32)
            }
            _ => (self.ftz, self.ftz && self.result_float().is_some()),
        }
    }

    /// The result's bits: the nearest, for an approximate form.
    pub fn expected(self, operands: Operands) -> u64 {
        self.expected_of_each(&operands.map(|bits| [bits]))[0]
    }

    /// [`Self::expected`] for many values of each operand.
    pub fn expected_of_each<const N: usize>(self, operands: &[[u64; N]; 3]) -> [u64; N] {
        let (of_operands, of_result) = self.flushes();
        let mut results = [0; N];
        let mut operands = *operands;
        if of_operands {
            operands.as_flattened_mut().iter_mut().for_each(|x| *x = self.float.flushed(*x));
        }
        self.unflushed(&operands, &mut results);
        if let Some(float) = self.result_float().filter(|_| of_result) {
            for (i, result) in results.iter_mut().enumerate() {
                let is_least_normal = float == F32 && *result & !F32.sign() == 1 << 23;
                *result = if is_least_normal
                    && self.underflows(operands.each_ref().map(|operand| operand[i]))
                {
                    *result & F32.sign()
                } else {
                    float.flushed(*result)
                };
            }
        }
        results
    }

    /// Whether an f32 result is below 2^-126 when it is rounded with no lower limit on exponents.
    /// NVIDIA's GPUs flush by that rule.
    fn underflows(self, operands: Operands) -> bool {
        const DEEPER: Float = Float { exponent_bits: 9, max: 0xff7f_ffff, ..F32 };
        let exact = match self.op {
            Op::Mul | Op::Fma | Op::Div => self.exact(operands),
            Op::Rcp => Self { op: Op::Div, ..self }.exact([1f32.to_bits().into(), operands[0], 0]),
            Op::Convert { .. } => Some(self.float.exact(operands[0])),
            _ => None,
        };
        exact.is_some_and(|exact| {
            DEEPER.value(DEEPER.round(exact, self.mode)).abs() < 2f64.powi(-126)
        })
    }

    /// The result throughout a run of the last operand, if the form is monotonic there and gives
    /// both ends the same. That spares most of the work of trying every input.
    pub fn expected_throughout(self, first: Operands, last: Operands) -> Option<u64> {
        let index = usize::from(first[1] != last[1]);
        let (low, high) = (first[index], last[index]);
        let is_monotonic = match self.op {
            Op::FromInteger(from) => (low ^ high) >> (from.bits - 1) == 0,
            Op::Compare("eq" | "ne") | Op::FromScale | Op::Approx(_) => false,
            _ => {
                (low ^ high) < self.float.sign()
                    && self.float.is_finite(high)
                    && low & !self.float.sign() != 0
            }
        };
        let result = is_monotonic.then(|| self.expected(first))?;
        (result == self.expected(last)).then_some(result)
    }

    /// Whether the ISA allows `got`. One NaN is as good as another.
    pub fn accepts(self, operands: Operands, got: u64) -> bool {
        if self.is_approximate() {
            let read = |x| if self.ftz { self.float.flushed(x) } else { x };
            return self.is_within_bounds(operands.map(read), got);
        }
        let want = self.expected(operands);
        got == want
            || self.result_float().is_some_and(|float| float.is_nan(got) && float.is_nan(want))
    }

    pub fn is_approximate(self) -> bool {
        matches!(self.op, Op::Approx(_) | Op::ApproxDiv)
    }

    fn unflushed<const N: usize>(self, [a, b, c]: &[[u64; N]; 3], results: &mut [u64; N]) {
        let Self { op, float, mode, .. } = self;
        macro_rules! each {
            (|$i:ident| $result:expr) => {
                for $i in 0..N {
                    results[$i] = $result;
                }
            };
        }
        // The same, from the operands' values to a value that is then rounded.
        macro_rules! in_f64 {
            (|$x:ident, $y:pat_param| $result:expr) => {
                each!(|i| {
                    let ($x, $y) = (float.value(a[i]), float.value(b[i]));
                    float.round_value($result, mode)
                })
            };
        }
        // f64 holds a product of f32. It rounds a quotient or root of f32, or a sum of 16 bits, but
        // never onto or past a point where the second rounding changes.
        let (is_narrow, is_half) = (float.bits() < 64, float.bits() == 16);
        match op {
            Op::Add if is_half => in_f64!(|x, y| x + y),
            Op::Sub if is_half => in_f64!(|x, y| x - y),
            Op::Mul if is_narrow => in_f64!(|x, y| x * y),
            Op::Div if is_narrow => in_f64!(|x, y| x / y),
            Op::Rcp if is_narrow => in_f64!(|x, _| 1.0 / x),
            Op::Sqrt if is_narrow => in_f64!(|x, _| x.sqrt()),
            Op::Add | Op::Sub | Op::Mul | Op::Fma | Op::Div | Op::Sqrt => {
                each!(|i| self.arithmetic([a[i], b[i], c[i]]))
            }
            Op::Rcp => {
                each!(|i| Self { op: Op::Div, ..self }.arithmetic([1f64.to_bits(), a[i], 0]))
            }
            Op::MixedFma => each!(|i| {
                let [a, b] = [a[i], b[i]].map(|half| F32.round_value(F16.value(half), mode));
                Self { op: Op::Fma, ..self }.arithmetic([a, b, c[i]])
            }),
            Op::Min | Op::Max => {
                let wants_greater = op == Op::Max;
                each!(|i| {
                    let (x, y) = (float.value(a[i]), float.value(b[i]));
                    let first_wins =
                        y.is_nan() | (!x.is_nan() & (x.total_cmp(&y).is_gt() == wants_greater));
                    if x.is_nan() & y.is_nan() {
                        float.sign() - 1
                    } else if first_wins {
                        a[i]
                    } else {
                        b[i]
                    }
                })
            }
            Op::Compare(relation) => {
                let [less, equal, greater] = ["ne lt le num", "eq le ge num", "ne gt ge num"]
                    .map(|names| names.split(' ').any(|name| name == relation));
                each!(|i| {
                    let (x, y) = (float.value(a[i]), float.value(b[i]));
                    u64::from((less & (x < y)) | (equal & (x == y)) | (greater & (x > y)))
                })
            }
            Op::Approx(_) | Op::ApproxDiv => {
                each!(|i| float.round_value(self.true_value([a[i], b[i], 0]), mode))
            }
            Op::Whole => in_f64!(|x, _| whole(x, mode)),
            Op::Convert { to, satfinite } if mode == Mode::Rs => {
                let last_place = f64::from(1 << (float.mantissa_bits - to.mantissa_bits));
                each!(|i| to.round_value(
                    float.value(a[i]),
                    Rule { mode, satfinite, random: b[i] as f64 / last_place }
                ))
            }
            Op::Convert { to, satfinite } => {
                each!(|i| to.round_value(float.value(a[i]), Rule { satfinite, ..mode.into() }))
            }
            Op::ToInteger(to) => {
                let for_nan = u64::from(float == F64 || to.bits == 64) << (to.bits - 1);
                each!(|i| if float.is_nan(a[i]) {
                    for_nan
                } else {
                    to_integer(whole(float.value(a[i]), mode), to)
                })
            }
            Op::FromInteger(Integer { bits: 64, signed }) => each!(|i| {
                let number = if signed { i128::from(a[i] as i64) } else { a[i].into() };
                float.round(
                    Exact { negative: number < 0, significand: number.unsigned_abs(), exponent: 0 },
                    mode,
                )
            }),
            Op::FromInteger(from) => {
                let sign = u32::from(from.signed) << (from.bits - 1);
                each!(|i| float.round_value(f64::from(a[i] as u32 ^ sign) - f64::from(sign), mode))
            }
            Op::ToScale { satfinite } => each!(|i| {
                let bits = float.value(a[i]).abs().to_bits();
                let code = (bits >> 52) as i64 - 1023
                    + 127
                    + i64::from(mode == Mode::Rp && bits << 12 != 0);
                if float.is_nan(a[i]) {
                    0xff
                } else {
                    code.clamp(0, 0xff - i64::from(satfinite)) as u64
                }
            }),
            Op::FromScale => each!(|i| float.round_value(
                if a[i] == 0xff { f64::NAN } else { 2f64.powi(a[i] as i32 - 127) },
                mode
            )),
        }
    }

    /// The unrounded result of arithmetic, unless it is a zero, an infinity or NaN by rule.
    fn exact(self, [a, b, c]: Operands) -> Option<Exact> {
        let Self { op, float, mode, .. } = self;
        let (x, y, z) = (float.exact(a), float.exact(b), float.exact(c));
        match op {
            _ if !(float.is_finite(a) && float.is_finite(b) && float.is_finite(c)) => None,
            Op::Add => Some(x.plus(y, mode)),
            Op::Sub => Some(x.plus(Exact { negative: !y.negative, ..y }, mode)),
            Op::Mul => Some(x.times(y)),
            Op::Fma => Some(x.times(y).plus(z, mode)),
            Op::Div => (x.significand != 0 && y.significand != 0).then(|| x.over(y)),
            _ => (x.significand != 0 && !x.negative).then(|| x.root()),
        }
    }

    /// With integers, whatever the format.
    pub(crate) fn arithmetic(self, [a, b, c]: Operands) -> u64 {
        let Self { op, float, mode, .. } = self;
        if let Some(exact) = self.exact([a, b, c]) {
            return float.round(exact, mode);
        }
        // The result is a zero, an infinity or NaN, in every mode.
        let [x, y, z] = [a, b, c].map(|bits| float.value(bits));
        let special = match op {
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x * y,
            Op::Fma => x.mul_add(y, z),
            Op::Div => x / y,
            _ => x.sqrt(),
        };
        float.round_value(special, mode)
    }

    /// `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` read and write high words.
    fn is_coarse(self) -> bool {
        self.ftz && self.float.bits() == 64
    }

    fn true_value(self, [a, b, _]: Operands) -> f64 {
        let x = self.float.value(if self.is_coarse() { a & !0 << 32 } else { a });
        match self.op {
            Op::Approx("ex2") => x.exp2(),
            Op::Approx("lg2") => x.log2(),
            Op::Approx("sin") => x.sin(),
            Op::Approx("cos") => x.cos(),
            Op::Approx("tanh") => x.tanh(),
            Op::Approx("rsqrt") => 1.0 / x.sqrt(),
            Op::Approx(_) => 1.0 / x,
            _ => match self.float.value(b) {
                y if y.abs() > 2f64.powi(126) => x * 0f64.copysign(y),
                y => x / y,
            },
        }
    }

    fn is_within_bounds(self, operands: Operands, got: u64) -> bool {
        let float = self.float;
        let (x, value) = (float.value(operands[0]), float.value(got));
        if matches!(self.op, Op::Approx("sin" | "cos")) && x.is_finite() && x.abs() > 100.0 * PI {
            return value.abs() <= 1.0;
        }
        let want = self.true_value(operands);
        if want.is_nan() || value.is_nan() {
            return want.is_nan() && value.is_nan();
        }
        let nearest = || float.round_value(want, Mode::Rn);
        if x == 0.0 || x.is_infinite() || want.is_infinite() {
            return got == nearest();
        }
        if self.ftz && float.flushed(got) != got {
            return false;
        }
        let (error, relative) =
            ((value - want).abs(), |exponent: f64| exponent.exp2() * want.abs());
        let ulps = || got.abs_diff(nearest());
        let is_close = match self.op {
            _ if self.is_coarse() => got as u32 == 0 && error <= relative(-20.0),
            Op::Approx("ex2") if float == F16 => error <= relative(-9.9) || ulps() == 0,
            Op::Approx("ex2") if float == BF16 => error <= relative(-7.0) || ulps() == 0,
            Op::Approx("tanh") if float == F16 => error <= (-10.987f64).exp2(),
            Op::Approx("tanh") if float == BF16 => error <= (-8f64).exp2(),
            Op::Approx("tanh") => error <= relative(-11.0),
            Op::Approx("lg2") if 0.5 < x && x < 2.0 => error <= (-22f64).exp2(),
            Op::Approx("lg2") => error <= relative(-22.0),
            Op::Approx("sin" | "cos") if x.abs() <= 2.0 * PI => error <= (-20.5f64).exp2(),
            Op::Approx("sin" | "cos") => error <= (-14.7f64).exp2(),
            Op::Approx("rsqrt") if float == F32 => error <= relative(-22.9),
            _ => ulps() <= 2,
        };
        is_close || (self.ftz && value == 0.0 && got == float.flushed(nearest()))
    }
}

#[inline(always)]
fn whole(x: f64, mode: Mode) -> f64 {
    match mode {
        Mode::Rz => x.trunc(),
        Mode::Rm => x.floor(),
        Mode::Rp => x.ceil(),
        _ => x.round_ties_even(),
    }
}

/// Rust's casts saturate, as PTX's do.
#[inline(always)]
fn to_integer(whole: f64, to: Integer) -> u64 {
    let spare = 64 - to.bits;
    if to.signed {
        (whole as i64).clamp(i64::MIN >> spare, i64::MAX >> spare) as u64 & u64::MAX >> spare
    } else {
        (whole as u64).min(u64::MAX >> spare)
    }
}
