//! Where a `printf` format's arguments lie: worked out here if the format is known, and else by the kernel.

use crate::ir::{Access, Build, Builder, Space, Ty, Value};

/// What may stand between a `%` and its conversion, beside digits, `.`, `*` and the sizes.
const FLAGS: &[u8] = b"-+ #hL";
/// The sizes that are as wide as a pointer.
const POINTER_SIZES: &[u8] = b"lzt";
const DOUBLES: &[u8] = b"feEgGaAF";
const POINTERS: &[u8] = b"spn";

/// The most bytes that `%s` takes of a string.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Precision {
    None,
    Fixed(u32),
    /// The `int` at this byte of the arguments.
    Argument(u32),
}

/// What a format takes. Each argument lies at its own alignment.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Conversions {
    pub(super) count: u32,
    pub(super) bytes: u32,
    /// The byte of the arguments at which each string's pointer lies.
    pub(super) strings: Vec<(u32, Precision)>,
}

impl Conversions {
    pub(super) fn of(format: &str, pointer: Ty) -> Self {
        let (mut this, pointer_bytes) = (Self::default(), pointer.bits() / 8);
        let mut bytes = format.bytes();
        while bytes.any(|byte| byte == b'%') {
            let (mut integer_bytes, mut precision, mut previous) = (4, Precision::None, b'%');
            for byte in bytes.by_ref() {
                match (byte, precision) {
                    (b'%', _) => break,
                    (b'.', _) => precision = Precision::Fixed(0),
                    (b'0'..=b'9', Precision::Fixed(tens)) => {
                        precision = Precision::Fixed(
                            tens.saturating_mul(10).saturating_add((byte - b'0').into()),
                        )
                    }
                    (b'*', Precision::None) => drop(this.take(4)),
                    (b'*', _) => precision = Precision::Argument(this.take(4)),
                    _ if byte == b'j' || [previous, byte] == *b"ll" => integer_bytes = 8,
                    _ if POINTER_SIZES.contains(&byte) => integer_bytes = pointer_bytes,
                    _ if FLAGS.contains(&byte) || byte.is_ascii_digit() => {}
                    _ => {
                        let offset = this.take(match byte {
                            _ if DOUBLES.contains(&byte) => 8,
                            _ if POINTERS.contains(&byte) => pointer_bytes,
                            _ => integer_bytes,
                        });
                        this.strings.extend((byte == b's').then_some((offset, precision)));
                        break;
                    }
                }
                previous = byte;
            }
        }
        this
    }

    /// Gives the next argument's offset.
    fn take(&mut self, size: u32) -> u32 {
        let offset = self.bytes.next_multiple_of(size);
        (self.count, self.bytes) = (self.count + 1, offset + size);
        offset
    }
}

pub(super) fn byte_at(b: &mut Builder, string: Value, index: Value) -> Value {
    let index = b.resize(index, b.ty(string));
    let address = b.add(string, index);
    b.load(Access::of(Space::Generic, 1), address)[0]
}

fn is_among(b: &mut Builder, byte: Value, set: &[u8]) -> Value {
    set.iter().fold(b.boolean(false), |others, &member| {
        let is_member = b.eq(byte, u64::from(member));
        b.or(is_member, others)
    })
}

/// Reads a format as [`Conversions::of`] does, but on the device, a byte at a time. Visits each string
/// with its precision, and gives the number of arguments.
pub(super) fn for_each_string(
    b: &mut Builder,
    format: Value,
    arguments: Value,
    visit: &mut dyn FnMut(&mut Builder, Value, Value),
) -> Value {
    let pointer = b.ty(format);
    let [zero, four, eight, none, pointer_bytes] =
        [0, 4, 8, u32::MAX, pointer.bits() / 8].map(|bits| b.word(bits));
    let outside = b.boolean(false);
    let argument = |b: &mut Builder, offset: Value, ty: Ty| {
        let offset = b.resize(offset, pointer);
        let address = b.add(arguments, offset);
        b.load(Access::of(Space::Generic, ty.bits() as u8 / 8), address)[0]
    };
    let start = [zero, zero, zero, zero, outside, four, none];
    let [_, count, ..] =
        b.repeat(start, |b, [index, count, end, previous, is_inside, integer_bytes, precision]| {
            let has_format = b.ne(format, 0);
            let [byte] = b.branch(has_format, |b| [byte_at(b, format, index)], |_| [zero]);
            let (digit, has_precision) = (b.sub(byte, u64::from(b'0')), b.ne(precision, none));
            let is_digit = b.lt_u(digit, 10);
            let sets = [
                b"%",
                b".",
                b"*",
                b"j",
                b"l",
                b"s",
                POINTER_SIZES,
                DOUBLES,
                POINTERS,
                &[FLAGS, POINTER_SIZES, b".*j"].concat(),
            ];
            let [
                is_percent,
                is_dot,
                is_star,
                is_j,
                is_l,
                is_s,
                is_size,
                is_double,
                is_pointer,
                is_marker,
            ] = sets.map(|set| is_among(b, byte, set));

            // A conversion or a star takes an argument.
            let (stays, goes_on) = (b.or(is_digit, is_marker), b.ne(byte, 0));
            let takes_none = b.or(stays, is_percent);
            let converts = b.not(takes_none);
            let (takes, is_live) = (b.or(converts, is_star), b.and(is_inside, goes_on));
            let takes = b.and(takes, is_live);
            let size = [(is_star, four), (is_double, eight), (is_pointer, pointer_bytes)]
                .into_iter()
                .fold(integer_bytes, |other, (holds, size)| b.select(holds, size, other));
            let (below, mask) = (b.sub(size, 1), b.neg(size));
            let over = b.add(end, below);
            let offset = b.and(over, mask);
            let is_string = b.and(takes, is_s);
            b.when(is_string, |b| {
                let string = argument(b, offset, pointer);
                visit(b, string, precision);
            });

            let (tens, is_given) = (b.mul(precision, 10), b.and(takes, is_star));
            let (longer, is_given, is_longer) = (
                b.add(tens, digit),
                b.and(is_given, has_precision),
                b.and(is_digit, has_precision),
            );
            let [precision] = b.branch(
                is_given,
                |b| [argument(b, offset, Ty::B32)],
                |b| [b.select(is_longer, longer, precision)],
            );
            let precision = b.select(is_dot, zero, precision);
            let follows_l = b.eq(previous, u64::from(b'l'));
            let is_ll = b.and(is_l, follows_l);
            let (is_wide, integer_bytes) =
                (b.or(is_ll, is_j), b.select(is_size, pointer_bytes, integer_bytes));
            let integer_bytes = b.select(is_wide, eight, integer_bytes);
            let (after, step) = (b.add(offset, size), b.resize(takes, Ty::B32));
            let next = [
                b.add(index, 1),
                b.add(count, step),
                b.select(takes, after, end),
                byte,
                b.select(is_inside, stays, is_percent),
                b.select(is_inside, integer_bytes, four),
                b.select(is_inside, precision, none),
            ];
            (next, goes_on)
        });
    count
}

#[test]
fn arguments_are_measured_with_their_padding() {
    let measure = |format, pointer| {
        let Conversions { count, bytes, .. } = Conversions::of(format, pointer);
        (count, bytes)
    };
    assert_eq!(measure("100%% of %d", Ty::B64), (1, 4));
    assert_eq!(measure("%c %5.2f %*d %llx", Ty::B64), (5, 32));
    assert_eq!(measure("%d %s %ld", Ty::B32), (3, 12));
    let strings = [(0, Precision::None), (8, Precision::Fixed(12)), (24, Precision::Argument(20))];
    assert_eq!(Conversions::of("%-9s %.12s %*.*s", Ty::B64).strings, strings);
}
