//! Between a texel's bits and the numbers that a kernel sees.
//!
//! Images are read and written as unsigned words and converted here, so that every device gives
//! the same bits.

use super::float::{self, binary};
use crate::images::{ChannelType, Texels};
use crate::ir::numbers::{Format, Integer, Operation, Routine};
use crate::ir::{Build, Builder, Native, Value, Values, low_mask};

/// The bits of a channel's magnitude.
fn magnitude_bits(ty: ChannelType) -> u32 {
    8 * ty.bytes() - u32::from(ty.is_signed())
}

/// The channels of a texel, ready to blend: floats, but still unscaled if they are normalized.
pub(super) fn unpack(b: &mut Builder, texels: Texels, words: &[Value]) -> Values {
    let bits = 8 * texels.ty.bytes();
    let channel = |channel: u32| {
        let (word, start) = (words[(channel * bits / 32) as usize], channel * bits % 32);
        let raw = match texels.ty.is_signed() {
            true => b.signed_field(word, start, bits),
            false => b.field(word, start, bits),
        };
        match (texels.ty, texels.normalized) {
            (ChannelType::F16, _) => b.number(Routine::convert(Format::F16, Format::F32), &[raw]),
            (_, false) => raw,
            (ty, true) if ty.is_signed() => {
                // The least number stands for -1, as does the one above it.
                let symmetric = b.max_s(raw, low_mask(bits - 1).wrapping_neg());
                float::from_integer(b, symmetric)
            }
            (_, true) => float::from_integer(b, raw),
        }
    };
    (0..u32::from(texels.channels)).map(channel).collect()
}

/// `x / (2^bits - 1)` is `x * factors[0] + x * factors[1]`, correctly rounded for each whole `x` in
/// range. One multiplication is not, and Vulkan's division need not be.
fn reciprocal_factors(bits: u32) -> [f32; 2] {
    let power = f64::from(1u32 << bits);
    [1.0 / power, 1.0 / (power - 1.0) - 1.0 / power].map(|factor| factor as f32)
}

/// What the kernel sees of an unpacked channel, or of a blend of them.
pub(super) fn scale(b: &mut Builder, texels: Texels, channel: Value) -> Value {
    if !texels.normalized {
        return channel;
    }
    let factors = reciprocal_factors(magnitude_bits(texels.ty));
    let [high, low] = factors.map(|factor| binary(b, Native::Mul, channel, factor));
    binary(b, Native::Add, high, low)
}

/// The words of the texel nearest to `channels`. Those that are missing become zero.
pub(super) fn pack(b: &mut Builder, texels: Texels, channels: &[Value]) -> Values {
    let bits = 8 * texels.ty.bytes();
    let mut words = Values::from_elem(b.word(0), texels.words());
    for (index, &channel) in (0..u32::from(texels.channels)).zip(channels) {
        let narrowed = narrow(b, texels, channel);
        let field = b.and(narrowed, low_mask(bits));
        let placed = b.shl(field, u64::from(index * bits % 32));
        let word = &mut words[(index * bits / 32) as usize];
        *word = b.or(*word, placed);
    }
    words
}

fn narrow(b: &mut Builder, texels: Texels, channel: Value) -> Value {
    let greatest = low_mask(magnitude_bits(texels.ty));
    match texels.ty {
        ChannelType::F32 | ChannelType::U32 | ChannelType::S32 => channel,
        ChannelType::F16 => b.number(Routine::convert(Format::F32, Format::F16), &[channel]),
        ty if texels.normalized => {
            let unit = float::limit(b, channel, if ty.is_signed() { -1.0 } else { 0.0 }, 1.0);
            let scaled = binary(b, Native::Mul, unit, greatest as f32);
            let to_integer = Operation::ToInteger(Integer { bits: 32, signed: true });
            b.number(Routine::new(to_integer, Format::F32), &[scaled])
        }
        ty if ty.is_signed() => {
            let capped = b.min_s(channel, greatest);
            b.max_s(capped, !greatest)
        }
        _ => b.min_u(channel, greatest),
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal_factors;

    #[test]
    fn two_factors_divide_every_channel_value_exactly() {
        for bits in [7, 8, 15, 16] {
            let [high, low] = reciprocal_factors(bits);
            let greatest = (1u32 << bits) - 1;
            for x in (0..=greatest).map(|x| x as f32) {
                assert_eq!(x * high + x * low, x / greatest as f32, "{x} of {bits} bits");
            }
        }
    }
}
