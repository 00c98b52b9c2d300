//! Plays the worst device that a target allows, on many operands at once.
//!
//! A routine is recorded once, and each step then runs as a tight loop over a batch. A step is left
//! out if its operands are those of the last batch, as most are when inputs are tried in order.

use std::collections::HashMap;

use crate::ir::numbers::host::{decode, encode, evaluate};
use crate::ir::numbers::{Device, Format, soft};
use crate::ir::{Build, IsValue, Native, Scalar, Ty};

pub(super) const LANES: usize = 512;

/// The values of up to three operands, in every lane.
pub(super) type Batch = [[u64; LANES]; 3];

/// A value in every lane.
#[repr(C, align(64))]
struct Words {
    narrow: [u32; LANES],
    /// In place of `narrow`, for a `B64`.
    wide: [u64; LANES],
    /// The numbers of the batches that last computed it, and that last changed it.
    computed: u64,
    changed: u64,
}

impl Words {
    #[inline(always)]
    fn get(&self, ty: Ty, lane: usize) -> u64 {
        if ty == Ty::B64 { self.wide[lane] } else { self.narrow[lane].into() }
    }

    #[inline(always)]
    fn fill(&mut self, ty: Ty, mut bits: impl FnMut(usize) -> u64) {
        let (mut narrow_changes, mut wide_changes) = (0, 0);
        for lane in 0..LANES {
            let bits = bits(lane);
            if ty == Ty::B64 {
                wide_changes |= bits ^ std::mem::replace(&mut self.wide[lane], bits);
            } else {
                narrow_changes |=
                    bits as u32 ^ std::mem::replace(&mut self.narrow[lane], bits as u32);
            }
        }
        if narrow_changes != 0 || wide_changes != 0 {
            self.changed = self.computed;
        }
    }

    /// [`Self::fill`], compiled for each width.
    #[inline(never)]
    fn fill_floats(&mut self, ty: Ty, bits: impl Fn(Format, usize) -> u64) {
        match ty {
            Ty::B64 => self.fill(Ty::B64, |lane| bits(Format::F64, lane)),
            _ => self.fill(Ty::B32, |lane| bits(Format::F32, lane)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Register(usize, Ty);

impl IsValue for Register {}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Operand(usize),
    Constant(u64),
    Scalar(Scalar, [Register; 3]),
    Flush(Register),
    /// Moves a result by up to this many ulp of f32.
    Blur(Register, u32),
    /// Goes on at a later step, if no lane's condition is as needed.
    Skip {
        condition: Register,
        needed: bool,
        to: usize,
    },
}

/// Each step writes the register of its own number.
#[derive(PartialEq)]
pub(super) struct Recording {
    steps: Vec<(Step, Ty)>,
    result: Register,
}

pub(super) struct Recorder {
    device: Device,
    steps: Vec<(Step, Ty)>,
    constants: HashMap<(Ty, u64), Register>,
}

impl Recorder {
    /// `device` gives the flaws to play.
    pub(super) fn record(device: Device, body: impl FnOnce(&mut Self) -> Register) -> Recording {
        let mut recorder = Self { device, steps: Vec::new(), constants: HashMap::new() };
        let result = body(&mut recorder);
        Recording { steps: recorder.steps, result }
    }

    pub(super) fn operand(&mut self, index: usize, ty: Ty) -> Register {
        self.push(Step::Operand(index), ty)
    }

    fn push(&mut self, step: Step, ty: Ty) -> Register {
        self.steps.push((step, ty));
        Register(self.steps.len() - 1, ty)
    }

    fn exact(&mut self, op: Scalar, operands: &[Register]) -> Register {
        let last = operands[operands.len() - 1];
        let padded = std::array::from_fn(|i| operands.get(i).copied().unwrap_or(last));
        self.push(Step::Scalar(op, padded), op.result_ty(operands[0].1, last.1))
    }

    fn flushed(&mut self, x: Register) -> Register {
        let is_flushed = match self.steps[x.0].0 {
            Step::Constant(bits) => flush(format_of(x), bits) == bits,
            step => matches!(step, Step::Flush(_)),
        };
        if is_flushed || x.1 == Ty::Bool || self.device.on(format_of(x)).keeps_denormals {
            return x;
        }
        self.push(Step::Flush(x), x.1)
    }

    fn flawed(&mut self, op: Native, operands: &[Register]) -> Register {
        use Native::*;
        let reads_floats = !matches!(op, FromSigned(_) | FromUnsigned(_) | FromHalf);
        let uses_f64 = (reads_floats && operands[0].1 == Ty::B64)
            || matches!(op, Widen | FromSigned(Ty::B64) | FromUnsigned(Ty::B64));
        if uses_f64 && !self.device.has_f64 {
            return soft::native(self, op, operands);
        }
        let behaviour = self.device.on(format_of(operands[0]));
        if op == Fma && !behaviour.fused_fma {
            let product = self.flawed(Mul, &operands[..2]);
            return self.flawed(Add, &[product, operands[2]]);
        }
        let has_halves = self.device.arithmetic.exact_f16_conversions;
        assert!(has_halves || !matches!(op, FromHalf | ToHalf), "{op:?} may be inexact");
        let writes_float = !matches!(op, ToSigned(_) | ToUnsigned(_) | ToHalf);
        let operands: Vec<_> =
            operands.iter().map(|&x| if reads_floats { self.flushed(x) } else { x }).collect();
        let result = self.exact(Scalar::Float(op), &operands);
        let ulps = match op {
            Div if !behaviour.exact_div_sqrt => 3,
            Sqrt if !behaviour.exact_div_sqrt => 5,
            InverseSqrt => 2,
            Exp2 => 64,
            _ => 0,
        };
        let result = if ulps > 0 { self.push(Step::Blur(result, ulps), result.1) } else { result };
        if writes_float { self.flushed(result) } else { result }
    }

    fn arm<const N: usize>(
        &mut self,
        condition: Register,
        needed: bool,
        body: impl FnOnce(&mut Self) -> [Register; N],
    ) -> [Register; N] {
        let skip = self.push(Step::Constant(0), Ty::Unit);
        let results = body(self);
        self.steps[skip.0].0 = Step::Skip { condition, needed, to: self.steps.len() };
        results
    }
}

fn format_of(x: Register) -> Format {
    if x.1 == Ty::B64 { Format::F64 } else { Format::F32 }
}

impl Build for Recorder {
    type Value = Register;

    fn ty(&self, value: Register) -> Ty {
        value.1
    }

    fn constant(&mut self, ty: Ty, bits: u64) -> Register {
        let bits = bits & ty.mask();
        if let Some(&known) = self.constants.get(&(ty, bits)) {
            return known;
        }
        let register = self.push(Step::Constant(bits), ty);
        self.constants.insert((ty, bits), register);
        register
    }

    fn scalar(&mut self, op: Scalar, operands: &[Register]) -> Register {
        let alike = match op {
            Scalar::Shl | Scalar::ShrU | Scalar::ShrS => &operands[..1],
            Scalar::Select => &operands[1..],
            _ => operands,
        };
        assert!(alike.iter().all(|x| x.1 == alike[0].1), "{op:?} has operands of two types");
        match op {
            Scalar::Float(native) => self.flawed(native, operands),
            _ => self.exact(op, operands),
        }
    }

    fn branch<const N: usize>(
        &mut self,
        condition: Register,
        then: impl FnOnce(&mut Self) -> [Register; N],
        otherwise: impl FnOnce(&mut Self) -> [Register; N],
    ) -> [Register; N] {
        let (then, otherwise) =
            (self.arm(condition, true, then), self.arm(condition, false, otherwise));
        std::array::from_fn(|i| self.select(condition, then[i], otherwise[i]))
    }
}

pub(super) struct Machine {
    recording: Recording,
    registers: Vec<Words>,
    kernels: Vec<Option<Kernel>>,
    batches: u64,
    results: [u64; LANES],
}

impl Machine {
    pub(super) fn new(recording: Recording) -> Self {
        let registers = recording.steps.iter().map(|&(step, _)| {
            let bits = if let Step::Constant(bits) = step { bits } else { 0 };
            Words { narrow: [bits as u32; LANES], wide: [bits; LANES], computed: 0, changed: 1 }
        });
        let kernels = recording.steps.iter().map(|&(step, ty)| match step {
            Step::Scalar(Scalar::Select, _) => Some(kernel(Scalar::Select, ty)),
            Step::Scalar(op, [first, ..]) => Some(kernel(op, first.1)),
            _ => None,
        });
        Self {
            registers: registers.collect(),
            kernels: kernels.collect(),
            recording,
            batches: 0,
            results: [0; LANES],
        }
    }

    /// # Panics
    /// If Vulkan leaves some step's result undefined.
    pub(super) fn run(&mut self, operands: &Batch) -> &[u64; LANES] {
        self.batches += 1;
        let mut next = 0;
        while let Some(&(step, ty)) = self.recording.steps.get(next) {
            let (earlier, later) = self.registers.split_at_mut(next);
            let (out, kernel) = (&mut later[0], self.kernels[next]);
            let last_computed = std::mem::replace(&mut out.computed, self.batches);
            let is_new = |x: &Register| earlier[x.0].changed > last_computed;
            let float = |x: Register, format: Format, lane| earlier[x.0].get(format.ty(), lane);
            next += 1;
            match step {
                Step::Operand(index) => out.fill_floats(ty, |_, lane| operands[index][lane]),
                Step::Scalar(op, operands) if operands.iter().any(is_new) => {
                    assert!(
                        kernel.unwrap()(operands.map(|x| &earlier[x.0]), out),
                        "{op:?} is undefined"
                    );
                }
                Step::Flush(x) if is_new(&x) => {
                    out.fill_floats(ty, |format, lane| flush(format, float(x, format, lane)))
                }
                Step::Blur(x, ulps) if is_new(&x) => {
                    out.fill_floats(ty, |format, lane| blur(format, float(x, format, lane), ulps))
                }
                Step::Skip { condition, needed, to }
                    if !earlier[condition.0].narrow.contains(&needed.into()) =>
                {
                    next = to
                }
                _ => {}
            }
        }
        let Register(index, ty) = self.recording.result;
        let result = &self.registers[index];
        if ty == Ty::B64 {
            return &result.wide;
        }
        if result.changed == self.batches {
            self.results
                .iter_mut()
                .zip(&result.narrow)
                .for_each(|(wide, &bits)| *wide = bits.into());
        }
        &self.results
    }
}

#[inline(always)]
fn flush(format: Format, bits: u64) -> u64 {
    if bits & format.infinity() == 0 { bits & format.sign_bit() } else { bits }
}

/// A normal number, moved by a pseudo-random part of `ulps` of f32.
#[inline(always)]
fn blur(format: Format, bits: u64, ulps: u32) -> u64 {
    let hash = (bits as u32 ^ (bits >> 32) as u32).wrapping_mul(0x9e37_79b9);
    let offset = (((hash >> 16) * (2 * ulps + 1)) >> 16) as i32 - ulps as i32;
    let moved = bits.wrapping_add_signed(i64::from(offset) << (format.mantissa_bits() - 23));
    let is_normal =
        |bits| (format.min_normal()..format.infinity()).contains(&(bits & format.infinity()));
    if is_normal(bits) && is_normal(moved) { moved } else { bits }
}

/// One operation on every lane, where `ty` is that of the operands which may be of either width.
/// False if it is undefined in any.
#[cfg_attr(not(debug_assertions), inline(always))]
fn each_lane(op: Scalar, ty: Ty, [x, y, z]: [&Words; 3], out: &mut Words) -> bool {
    let first = if op == Scalar::Select { Ty::Bool } else { ty };
    let second = if matches!(op, Scalar::Shl | Scalar::ShrU | Scalar::ShrS) { Ty::B32 } else { ty };
    let mut is_defined = true;
    out.fill(
        op.result_ty(ty, ty),
        #[inline(always)]
        |lane| {
            let bits = [x.get(first, lane), y.get(second, lane), z.get(ty, lane)];
            let result = match op {
                Scalar::Float(Native::Exp2) => Some(encode(ty, decode(ty, bits[0]).exp2())),
                Scalar::Float(native) => evaluate(native, ty, bits),
                _ => op.evaluate(first, bits),
            };
            is_defined &= result.is_some();
            result.unwrap_or(0)
        },
    );
    is_defined
}

type Kernel = fn([&Words; 3], &mut Words) -> bool;

/// [`each_lane`], compiled apart for each operation and type so that it is vectorized.
fn kernel(op: Scalar, ty: Ty) -> Kernel {
    use {Native as N, Scalar::*, Ty::*};
    macro_rules! specialize {
        ($($op:expr),*) => {$(
            match ty {
                _ if op != $op => {}
                B64 => return |operands, out| each_lane($op, B64, operands, out),
                Bool if op == Not => return |operands, out| each_lane(Not, Bool, operands, out),
                _ => return |operands, out| each_lane($op, B32, operands, out),
            }
        )*};
    }
    specialize! {
        Add, Sub, And, Or, Xor, Not, Shl, ShrU, ShrS, MinU, MaxU, MaxS, Eq, Ne, LtU, LeU, LtS, LeS,
        Float(N::Abs), Float(N::IsNan), Mul, MulHighU, DivU, RemU, MinS, SignExtend,
        Select, FindMsb, Low, High, Pack, Float(N::Add), Float(N::Sub), Float(N::Mul),
        Float(N::Div), Float(N::Fma), Float(N::Sqrt), Float(N::InverseSqrt), Float(N::Exp2),
        Float(N::Min), Float(N::Max),  Float(N::Eq), Float(N::Lt), Float(N::Le), Float(N::Widen),
        Float(N::Narrow), Float(N::FromHalf), Float(N::ToHalf), Float(N::FromSigned(B32)),
        Float(N::FromSigned(B64)), Float(N::FromUnsigned(B32)), Float(N::FromUnsigned(B64)),
        Float(N::ToSigned(B32)), Float(N::ToSigned(B64)), Float(N::ToUnsigned(B32)),
        Float(N::ToUnsigned(B64))
    }
    panic!("the machine has no {op:?}")
}
