"""The integer instructions, as the PTX ISA defines them, in Python's unbounded integers.

Each family yields forms: the PTX of an instruction, the bits of its result, and its meaning.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple


class Inputs(NamedTuple):
    """One thread's operands: three words of 64 bits, two small counts and a predicate."""

    a: int
    b: int
    c: int
    i: int
    j: int
    p: int


Meaning = Callable[[Inputs], int]
Form = tuple[str, int, Meaning]

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
WORDS = ["u32", "s32"]
PACKED = {"u16x2": "u16", "s16x2": "s16", "u8x4": "u8", "s8x4": "s8"}
ORDERS = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}


def bits(ty: str) -> int:
    return 32 if ty in PACKED else int(ty[1:])


def read(value: int, ty: str, start: int = 0) -> int:
    """The number of type `ty` that starts at a bit of `value`."""
    value = (value >> start) % (1 << bits(ty))
    return value - (1 << bits(ty)) if ty[0] == "s" and value >> (bits(ty) - 1) else value


def clamp(value: int, ty: str) -> int:
    least = -(1 << (bits(ty) - 1)) if ty[0] == "s" else 0
    return max(least, min(value, least + (1 << bits(ty)) - 1))


def merge(word: int, part: int, start: int, width: int) -> int:
    mask = ((1 << width) - 1) << start
    return word & ~mask | part << start & mask


def form(name: str, ty: str, count: int, meaning: Callable[..., int], result: int = 0) -> Form:
    """An instruction whose `count` sources have type `ty`; a packed type goes lane by lane."""
    width, lane = bits(ty), PACKED.get(ty, ty)
    sources = ", ".join(f"%{source}{width}" for source in "abc"[:count])

    def compute(x: Inputs) -> int:
        starts = range(0, width, bits(lane))
        parts = [meaning(*(read(source, lane, at) for source in x[:count])) for at in starts]
        return (
            parts[0]
            if ty == lane
            else sum(merge(0, v, at, bits(lane)) for v, at in zip(parts, starts))
        )

    return f"{name}.{ty} %d{result or width}, {sources};", result or width, compute


def quotient(a: int, b: int) -> int:
    """Toward zero. The ISA leaves a zero divisor open; the translator promises all ones."""
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a: int, b: int) -> int:
    return -1 if b == 0 else a - quotient(a, b) * b


def saturated(operation: Callable[..., int], ty: str, *operands: int) -> int:
    return clamp(operation(*operands), PACKED.get(ty, ty))


def with_constant(name: str, ty: str, meaning: Callable[[int, int], int], constant: int) -> Form:
    text = f"{name}.{ty} %d{bits(ty)}, %a{bits(ty)}, {constant};"
    return text, bits(ty), lambda x: meaning(read(x.a, ty), read(constant, ty))


def arithmetic() -> Iterator[Form]:
    for ty in [*INTEGERS, *PACKED]:
        yield form("add", ty, 2, operator.add)
        yield form("min", ty, 2, min)
        yield form("max", ty, 2, max)
    for ty in INTEGERS:
        yield form("sub", ty, 2, operator.sub)
        yield form("sad", ty, 3, lambda a, b, c: abs(a - b) + c)
        for name, meaning in [("div", quotient), ("rem", remainder)]:
            yield form(name, ty, 2, meaning)
            yield from (with_constant(name, ty, meaning, constant) for constant in [8, -7, -1])
    for ty in [*WORDS, *PACKED]:
        yield form("add.sat", ty, 2, partial(saturated, operator.add, ty))
    for ty in ["s32", "u8x4", "s8x4"]:
        yield form("sub.sat", ty, 2, partial(saturated, operator.sub, ty))
    for ty in ["s32", "s16x2", "s8x4"]:
        yield form("min.relu", ty, 2, lambda a, b: max(min(a, b), 0))
        yield form("max.relu", ty, 2, lambda a, b: max(a, b, 0))
    for ty in ["s16", "s32", "s64"]:
        yield form("neg", ty, 1, operator.neg)
        yield form("abs", ty, 1, abs)
    yield form("neg", "s8x4", 1, operator.neg)


def part_of_product(drop: int, factor: str, a: int, b: int, c: int = 0) -> int:
    return (read(a, factor) * read(b, factor) >> drop) + c


def wide_sum(ty: str, x: Inputs) -> int:
    return read(x.a, ty) * read(x.b, ty) + x.c


def dot(a_type: str, b_type: str, first_byte: int, x: Inputs) -> int:
    lanes = range(32 // bits(a_type))
    return x.c + sum(
        read(x.a, a_type, n * bits(a_type)) * read(x.b, b_type, 8 * (first_byte + n)) for n in lanes
    )


def carryless(drop: int, a: int, b: int, c: int) -> int:
    whole = 0
    for bit in range(64):
        whole ^= (b << bit) * (a >> bit & 1)
    return whole >> drop ^ c


def products() -> Iterator[Form]:
    for ty, (name, count) in product(INTEGERS, [("mul", 2), ("mad", 3)]):
        yield form(f"{name}.lo", ty, count, partial(part_of_product, 0, ty))
        yield form(f"{name}.hi", ty, count, partial(part_of_product, bits(ty), ty))
        if ty in WORDS:
            yield form(f"{name}24.lo", ty, count, partial(part_of_product, 0, ty[0] + "24"))
            yield form(f"{name}24.hi", ty, count, partial(part_of_product, 16, ty[0] + "24"))
    for ty in INTEGERS[:4]:
        half, whole = bits(ty), 2 * bits(ty)
        yield form("mul.wide", ty, 2, operator.mul, whole)
        yield (
            f"mad.wide.{ty} %d{whole}, %a{half}, %b{half}, %c{whole};",
            whole,
            partial(wide_sum, ty),
        )
    for name, drop, factor in [("mad", 32, "s32"), ("mad24", 16, "s24")]:
        yield form(
            f"{name}.hi.sat",
            "s32",
            3,
            partial(saturated, partial(part_of_product, drop, factor), "s32"),
        )
    for a, b in product("us", "us"):
        for name, width, first in [("dp4a", 8, 0), ("dp2a.lo", 16, 0), ("dp2a.hi", 16, 2)]:
            yield (
                f"{name}.{a}32.{b}32 %d32, %a32, %b32, %c32;",
                32,
                partial(dot, f"{a}{width}", f"{b}8", first),
            )
    yield form("clmad.lo", "u64", 3, partial(carryless, 0))
    yield form("clmad.hi", "u64", 3, partial(carryless, 64))


def top_of_chain(sign: int, width: int, words: int, x: Inputs) -> int:
    """The word above the lowest `words` of the sum or difference of two numbers of three words."""
    a, b, c = (read(value, f"u{width}") for value in x[:3])
    first, second = (a | b << width | c << 2 * width, b | c << width | a << 2 * width)
    return first + sign * second >> words * width


def top_of_product(ty: str, x: Inputs) -> int:
    unsigned = f"u{bits(ty)}"
    addend = read(x.c, unsigned) | read(x.a, unsigned) << bits(ty)
    return read(x.a, ty) * read(x.b, ty) + addend >> bits(ty)


def carries() -> Iterator[Form]:
    for ty in INTEGERS[2:]:
        w = bits(ty)
        for name, sign in [("add", 1), ("sub", -1)]:
            two = f"{name}.cc.{ty} %d{w}, %a{w}, %b{w}; {name}c.cc.{ty} %d{w}, %b{w}, %c{w};"
            yield two, w, partial(top_of_chain, sign, w, 1)
            yield f"{two} {name}c.{ty} %d{w}, %c{w}, %a{w};", w, partial(top_of_chain, sign, w, 2)
        text = (
            f"mad.lo.cc.{ty} %d{w}, %a{w}, %b{w}, %c{w}; madc.hi.{ty} %d{w}, %a{w}, %b{w}, %a{w};"
        )
        yield text, w, partial(top_of_product, ty)
    # As NVIDIA's hardware has it, the flag is set where nothing was borrowed.
    yield (
        "sub.cc.u32 %d32, %a32, %b32; addc.u32 %d32, 0, 0;",
        32,
        lambda x: read(x.a, "u32") >= read(x.b, "u32"),
    )


def find(width: int, as_shift: bool, a: int) -> int:
    highest = (~a if a < 0 else a).bit_length() - 1
    return width - 1 - highest if as_shift and highest >= 0 else highest


def find_nth(x: Inputs) -> int:
    base, offset = x.i % 32, x.j % 16 - 8
    places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    found = [place for place in places if x.a >> place & 1][max(abs(offset), 1) - 1 :]
    return found[0] if found else -1


def bounds(width: int, x: Inputs) -> tuple[int, int]:
    """A field's start and length. NVIDIA's GPUs take the low bytes for 32 bits only."""
    return (min(x.i, 255), min(x.j, 255)) if width == 64 else (x.i % 256, x.j % 256)


def extract(ty: str, x: Inputs) -> int:
    start, length = bounds(bits(ty), x)
    return read(read(x.a, ty), f"{ty[0]}{length}", start) if length else 0


def count_in(mode: str, count: int) -> int:
    return min(count, 32) if mode == "clamp" else count % 32


def at_constants(meaning: Meaning, i: int, j: int, x: Inputs) -> int:
    return meaning(x._replace(i=i, j=j))


def with_counts(
    text: str, width: int, meaning: Meaning, constants: list[tuple[int, int]]
) -> Iterator[Form]:
    """A form whose counts `%i` and `%j` are registers, then some whose counts are constants."""
    yield text, width, meaning
    for i, j in constants:
        yield (
            text.replace("%i", str(i)).replace("%j", str(j)),
            width,
            partial(at_constants, meaning, i, j),
        )


def extended(mode: str, ty: str, x: Inputs) -> int:
    return extract(ty, x._replace(i=0, j=count_in(mode, x.j)))


def mask(mode: str, x: Inputs) -> int:
    return merge(0, -1, count_in(mode, x.i), count_in(mode, x.j))


def fields_of_width(w: int) -> Iterator[Form]:
    yield form("popc", f"b{w}", 1, int.bit_count, 32)
    yield form("clz", f"b{w}", 1, lambda a: w - a.bit_length(), 32)
    yield form("brev", f"b{w}", 1, lambda a: int(f"{a:0{w}b}"[::-1], 2))
    constants = [(4, 8), (w - 4, 8), (0, w), (w, 1), (3, 0)]
    text = f"bfi.b{w} %d{w}, %a{w}, %b{w}, %i, %j;"
    yield from with_counts(
        text, w, lambda x: merge(x.b, read(x.a, f"u{w}"), *bounds(w, x)), constants
    )
    for ty in [f"u{w}", f"s{w}"]:
        yield form("bfind", ty, 1, partial(find, w, False), 32)
        yield form("bfind.shiftamt", ty, 1, partial(find, w, True), 32)
        yield from with_counts(
            f"bfe.{ty} %d{w}, %a{w}, %i, %j;", w, partial(extract, ty), constants
        )


def fields() -> Iterator[Form]:
    yield from fields_of_width(32)
    yield from fields_of_width(64)
    bounded = "and.b32 %t, %i, 31; and.b32 %d32, %j, 15; sub.s32 %d32, %d32, 8;"
    yield f"{bounded} fns.b32 %d32, %a32, %t, %d32;", 32, find_nth
    for mode in ["clamp", "wrap"]:
        yield f"bmsk.{mode}.b32 %d32, %i, %j;", 32, partial(mask, mode)
        yield from (
            (f"szext.{mode}.{ty} %d32, %a32, %j;", 32, partial(extended, mode, ty)) for ty in WORDS
        )


def shifted(name: str, ty: str, x: Inputs) -> int:
    return read(x.a, ty) << min(x.i, 64) if name == "shl" else read(x.a, ty) >> x.i


def pair(x: Inputs) -> int:
    return read(x.b, "u32") << 32 | read(x.a, "u32")


def funnel(direction: str, mode: str, x: Inputs) -> int:
    count = count_in(mode, x.i)
    return pair(x) << count >> 32 if direction == "l" else pair(x) >> count


def looked_up(table: int, x: Inputs) -> int:
    rows = [4 * (x.a >> n & 1) + 2 * (x.b >> n & 1) + (x.c >> n & 1) for n in range(32)]
    return sum((table >> row & 1) << n for n, row in enumerate(rows))


def permuted(x: Inputs) -> int:
    selectors = [read(x.i, "u4", 4 * n) for n in range(4)]
    picked = [read(pair(x), "s8", 8 * (s % 8)) >> (7 if s >= 8 else 0) for s in selectors]
    return sum(byte % 256 << 8 * n for n, byte in enumerate(picked))


# For each mode of `prmt`, the source of byte `n` when the selector is `s`.
PERMUTATIONS: dict[str, Callable[[int, int], int]] = {
    "f4e": operator.add,
    "b4e": lambda s, n: (s - n) % 8,
    "rc8": lambda s, _: s,
    "ecl": max,
    "ecr": min,
    "rc16": lambda s, n: s % 2 * 2 + n % 2,
}


def permuted_by_mode(mode: str, x: Inputs) -> int:
    return permuted(x._replace(i=sum(PERMUTATIONS[mode](x.i % 4, n) << 4 * n for n in range(4))))


def logic() -> Iterator[Form]:
    for ty in ["b16", "b32", "b64"]:
        yield from (
            form(name, ty, 2, getattr(operator, f"__{name}__")) for name in ["and", "or", "xor"]
        )
        yield form("not", ty, 1, operator.invert)
        yield form("cnot", ty, 1, operator.not_)
    for name, ty in [*product(["shl"], ["b16", "b32", "b64"]), *product(["shr"], INTEGERS)]:
        w = bits(ty)
        yield from with_counts(
            f"{name}.{ty} %d{w}, %a{w}, %i;", w, partial(shifted, name, ty), [(5, 0), (w, 0)]
        )
    for direction, mode in product("lr", ["clamp", "wrap"]):
        text = f"shf.{direction}.{mode}.b32 %d32, %a32, %b32, %i;"
        yield from with_counts(text, 32, partial(funnel, direction, mode), [(7, 0), (32, 0)])
    for table in [0x00, 0x01, 0x1A, 0x40, 0x96, 0xCA, 0xE8, 0xEA, 0xFE, 0xFF]:
        yield f"lop3.b32 %d32, %a32, %b32, %c32, {table:#x};", 32, partial(looked_up, table)
    text = "lop3.and.b32 _|%q, %a32, %b32, %c32, 0x80, %p; selp.u32 %d32, 1, 0, %q;"
    yield text, 32, lambda x: looked_up(0x80, x) != 0 and x.p
    yield "prmt.b32 %d32, %a32, %b32, %c32;", 32, lambda x: permuted(x._replace(i=x.c))
    constants = [(selectors, 0) for selectors in [0x5410, 0x0123, 0x7733, 0x9910]]
    yield from with_counts("prmt.b32 %d32, %a32, %b32, %i;", 32, permuted, constants)
    for mode in PERMUTATIONS:
        yield f"prmt.b32.{mode} %d32, %a32, %b32, %i;", 32, partial(permuted_by_mode, mode)


def both_results(name: str, x: Inputs) -> int:
    less, combine = read(x.a, "s32") < read(x.b, "s32"), getattr(operator, f"__{name}__")
    return int(combine(less, not x.p) + 2 * combine(not less, not x.p))


def compared(order: str, ty: str, truth: int, x: Inputs) -> int:
    return truth if ORDERS[order](read(x.a, ty), read(x.b, ty)) else 0


def selected_by_float(flush: bool, x: Inputs) -> int:
    size = read(x.c, "u31")
    is_zero = size < 0x0080_0000 if flush else size == 0
    return x.a if size <= 0x7F80_0000 and (is_zero or read(x.c, "s32") >= 0) else x.b


def comparisons() -> Iterator[Form]:
    unsigned = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
    for name, ty in [*product(ORDERS, INTEGERS), *product(unsigned, ["u32"])]:
        text = f"setp.{name}.{ty} %q, %a{bits(ty)}, %b{bits(ty)}; selp.u32 %d32, 1, 0, %q;"
        yield text, 32, partial(compared, unsigned.get(name, name), ty, 1)
    for name in ["and", "or", "xor"]:
        text = f"mov.pred %q, %p; setp.lt.{name}.s32 %q|%r, %a32, %b32, !%q;"
        yield (
            f"{text} selp.u32 %t, 2, 0, %r; selp.u32 %d32, 1, 0, %q; or.b32 %d32, %d32, %t;",
            32,
            partial(both_results, name),
        )
    for result, width, truth in [
        ("u32", 32, -1),
        ("f32", 32, 0x3F80_0000),
        ("f16", 16, 0x3C00),
        ("bf16", 16, 0x3F80),
    ]:
        yield (
            f"set.ge.{result}.s64 %d{width}, %a64, %b64;",
            width,
            partial(compared, "ge", "s64", truth),
        )
    yield "selp.b64 %d64, %a64, %b64, %p;", 64, lambda x: x.a if x.p else x.b
    yield (
        "slct.b16.s32 %d16, %a16, %b16, %c32;",
        16,
        lambda x: x.a if read(x.c, "s32") >= 0 else x.b,
    )
    yield "slct.b64.f32 %d64, %a64, %b64, %c32;", 64, partial(selected_by_float, False)
    yield "slct.ftz.b64.f32 %d64, %a64, %b64, %c32;", 64, partial(selected_by_float, True)
