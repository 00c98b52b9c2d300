//! `tcgen05.mma`. The issuing thread's [crew](super::crew) computes a product at once, in small tiles.
//!
//! Shapes and types are bits of an operand. The code chooses among them as it runs, and where that operand is
//! a constant, as it mostly is, the choices fold away. Products that are issued in a row share one copy of it.

use super::bytes::packed_element;
use super::crew::Crew;
use super::descriptor::Matrix;
use super::memory::{WORD, cell, tensor_core_matrix};
use super::scaled::{add_scaled, scale};
use crate::front::lower::{Fit, Inst, Lowering, Modifier as M, Type};
use crate::front::syntax::ast::OperandKind;
use crate::ir::numbers::{Format, Routine};
use crate::ir::{Agent, Build, Builder, Element, Mark, Native, Terms, Ty, Value, Values};

/// The rows and the columns of a tile.
const ROWS: usize = 4;
const COLUMNS: usize = 4;

/// The products that share one copy of the code.
const MAX_RUN: usize = 8;

/// The words in a line of either factor.
const WORDS: u32 = 8;

/// What each code of a type stands for, in each kind of product.
fn elements(inst: &Inst) -> &'static [(u64, Element)] {
    use {Element::*, Format::*};
    const NARROW: &[(u64, Element)] = &[
        (0, Float(E4m3)),
        (1, Float(E5m2)),
        (3, Padded(E2m3)),
        (4, Padded(E3m2)),
        (5, Padded(E2m1)),
    ];
    let kinds: [(M, &'static [_]); 5] = [
        (M::KindF16, &[(0, Float(F16)), (1, Float(Bf16))]),
        (M::KindTf32, &[(2, Float(Tf32))]),
        (M::KindI8, &[(0, Unsigned(8)), (1, Signed(8))]),
        (M::KindF8f6f4, NARROW),
        (M::KindMxf8f6f4, NARROW),
    ];
    inst.choose(&kinds).unwrap_or(&[(1, Float(E2m1))])
}

/// What an instruction's text says of a product.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    elements: &'static [(u64, Element)],
    element_bytes: u32,
    is_integer: bool,
    has_4_bits: bool,
    /// The blocks of `k` that have scales of their own.
    blocks: Option<u32>,
    has_a_in_tensor_memory: bool,
    /// D is halved so many times before the product is added.
    halvings: Option<u32>,
}

/// A product that waits for others to join it.
pub(in crate::front::lower) struct Issued {
    kind: Kind,
    position: u32,
    guard: Value,
    operands: Vec<Value>,
}

#[derive(Clone, Copy)]
enum Home {
    Shared(Matrix),
    /// At this address of tensor memory.
    Tensor(Value),
}

/// A or B.
struct Factor {
    home: Home,
    code: Value,
    elements: &'static [(u64, Element)],
    bytes: u32,
    /// The sign bit, if it is negated.
    sign: Value,
    /// Where its scales lie in tensor memory, and the first byte of each word there.
    scales: Option<(Value, Value)>,
}

impl Factor {
    /// `side` is 0 for A, and 1 for B. `place` is a descriptor, or starts with an address in tensor memory.
    fn new(
        b: &mut Builder,
        kind: Kind,
        form: Value,
        side: u32,
        place: [Value; 2],
        scales: Value,
    ) -> Self {
        let elements = kind.elements;
        let [negates, transposes] = [13, 15].map(|first| b.field(form, first + side, 1));
        let (is_transposed, code) = (b.ne(transposes, 0), b.field(form, 7 + 3 * side, 3));
        let is_unknown = elements.iter().fold(b.boolean(true), |all, &(own, _)| {
            let differs = b.ne(code, own);
            b.and(all, differs)
        });
        b.refuse_if(is_unknown, "the instruction descriptor names a type that this kind lacks");
        // Only elements of one or two whole bytes are laid out as the ISA's text says.
        let is_narrow = if kind.has_4_bits { b.boolean(true) } else { b.ge_u(code, 2) };
        let is_unsettled = b.and(is_transposed, is_narrow);
        b.refuse_if(is_unsettled, "a transposed factor must have elements of 8 or 16 bits");
        let home = match side == 0 && kind.has_a_in_tensor_memory {
            true => Home::Tensor(place[0]),
            false => Home::Shared(tensor_core_matrix(b, place, is_transposed)),
        };
        let scales = kind.blocks.map(|_| (scales, b.field(form, [29, 4][side as usize], 2)));
        Self {
            home,
            code,
            elements,
            bytes: kind.element_bytes,
            sign: b.shl(negates, if kind.is_integer { 0 } else { 31 }),
            scales,
        }
    }

    /// The elements of one word of a line, which lies in `lane` if the factor is in tensor memory.
    fn unpack(
        &self,
        b: &mut Builder,
        [line, lane]: [Value; 2],
        word: Value,
        choices: &[(u64, Element)],
    ) -> Values {
        let (&(code, element), rest) = choices.split_first().expect("a kind has a type");
        let is_own = if rest.is_empty() { b.boolean(true) } else { b.eq(self.code, code) };
        b.fork(is_own, |b, is_own| {
            if !is_own {
                return self.unpack(b, [line, lane], word, rest);
            }
            let bits = match (self.home, element) {
                (Home::Tensor(start), _) => {
                    let address = cell(b, start, lane, word);
                    b.load(WORD, address)[0]
                }
                (Home::Shared(matrix), Element::Padded(format)) => {
                    padded_word(b, matrix, line, word, format)
                }
                (Home::Shared(matrix), _) => matrix.word(b, line, word, self.bytes),
            };
            element.unpack(b, bits).into_iter().map(|element| b.xor(element, self.sign)).collect()
        })
    }

    /// The scale of one block of a line. The lines lie in 32 lanes, and then in further columns.
    fn scale(
        &self,
        b: &mut Builder,
        line: Value,
        block: Value,
        has_mantissa: Value,
    ) -> Option<Value> {
        let (start, first) = self.scales?;
        let (lane, column, byte) = (b.and(line, 31), b.shr_u(line, 5), b.add(first, block));
        let (address, start) = (cell(b, start, lane, column), b.shl(byte, 3));
        let (word, start) = (b.load(WORD, address)[0], b.and(start, 24));
        let shifted = b.shr_u(word, start);
        Some(scale(b, shifted, has_mantissa))
    }
}

/// In shared memory, each 16 elements of fewer than 8 bits are packed at the start of 16 bytes.
fn padded_word(b: &mut Builder, matrix: Matrix, line: Value, word: Value, format: Format) -> Value {
    let (index, bits) = (b.shl(word, 2), b.word(format.bits()));
    let (byte, first) = (b.and(index, !15), b.and(index, 15));
    let start = matrix.along_line(b, line, byte);
    (0..4).fold(b.word(0), |all, byte| {
        let index = b.add(first, byte);
        let element = packed_element(b, start, index, bits);
        let placed = b.shl(element, 8 * byte + if format == Format::E2m1 { 2 } else { 0 });
        b.or(all, placed)
    })
}

pub(super) fn multiply(l: &mut Lowering, inst: &Inst) {
    l.mark(Mark::Async(Agent::TensorCore));
    let (zero, is_scaled) = (l.word(0), inst.has(M::BlockScale));
    let (d, form) = (l.tensor_address(&inst.operands[0]), l.source(inst, 3, Type::B32));
    let has_a_in_tensor_memory = matches!(inst.operands[1].kind, OperandKind::Address { .. });
    let places = [0, 1].map(|side| match side == 0 && has_a_in_tensor_memory {
        true => [l.tensor_address(&inst.operands[1]), zero],
        false => l.matrix_descriptor(&inst.operands[1 + side]),
    });
    let scales =
        [4, 5].map(|index| if is_scaled { l.tensor_address(&inst.operands[index]) } else { zero });
    let mut rest = inst.operands[if is_scaled { 6 } else { 4 }..].iter().peekable();
    let disabled = rest.next_if(|operand| {
        matches!(operand.kind, OperandKind::Vector(_)) && inst.operands.len() > 5 && !is_scaled
    });
    let disabled =
        disabled.map_or(vec![zero; 4], |lanes| l.read_vector(lanes, Type::B32, 4, Fit::Exact));
    let adds = l.read(rest.next().expect("the row has `enable-input-d`"), Type::PRED);
    let blocks = [(M::Scale4X, 4), (M::Block16, 4), (M::KindMxf4, 2), (M::KindMxf4nvf4, 2)];
    let kind = Kind {
        elements: elements(inst),
        element_bytes: inst.choose(&[(M::KindF16, 2), (M::KindTf32, 4)]).unwrap_or(1),
        is_integer: inst.has(M::KindI8),
        has_4_bits: inst.has_any(&[M::KindMxf4, M::KindMxf4nvf4]),
        blocks: is_scaled.then(|| inst.choose(&blocks).unwrap_or(1)),
        has_a_in_tensor_memory,
        halvings: rest.next().map(|halvings| l.immediate(halvings).min(15) as u32),
    };
    let operands =
        [&[d, form, l.resize(adds, Ty::B32)], places.as_flattened(), &scales, &disabled].concat();
    let guard = l.guard_of(inst.syntax);
    if l.issued.len() == MAX_RUN
        || l.issued.iter().any(|other| (other.kind, other.guard) != (kind, guard))
    {
        l.finish_products();
    }
    l.issued.push(Issued { kind, position: l.b.position, guard, operands });
    // The checks must tell the instructions apart.
    if l.kernel.is_interpreted {
        l.finish_products();
    }
}

impl Lowering<'_, '_> {
    /// Computes the products that wait. It comes before all but arithmetic on registers.
    pub(in crate::front::lower) fn finish_products(&mut self) {
        let run = std::mem::take(&mut self.issued);
        let Some(&Issued { kind, position, guard, .. }) = run.first() else { return };
        let later = std::mem::replace(&mut self.b.position, position);
        let mut operands: Vec<_> = run.into_iter().map(|issued| issued.operands).collect();
        let (crew, count) = (Crew::gather(self, guard, &mut operands), operands.len());
        self.count_to(count as u32, &[], |b, number, _| {
            let own = std::array::from_fn(|index| {
                let choices =
                    (0..count.next_power_of_two()).map(|one| operands[one.min(count - 1)][index]);
                b.pick(number, &Vec::from_iter(choices))
            });
            crew.work(b, |b| compute(b, kind, &crew, own));
            Vec::new()
        });
        self.b.position = later;
    }
}

fn compute(b: &mut Builder, kind: Kind, crew: &Crew, words: [Value; 13]) {
    let [d, form, adds, a_low, a_high, b_low, b_high, a_scales, b_scales, disabled @ ..] = words;
    let (adds, is_scaled) = (b.ne(adds, 0), kind.blocks.is_some());
    let factors = [
        Factor::new(b, kind, form, 0, [a_low, a_high], a_scales),
        Factor::new(b, kind, form, 1, [b_low, b_high], b_scales),
    ];
    let flag = |b: &mut Builder, bit: u32| {
        let own = b.and(form, 1 << bit);
        b.ne(own, 0)
    };
    let (sixteenths, columns) = (b.field(form, 24, 5), b.field(form, 17, 6));
    let (rows, others) =
        (b.shl(sixteenths, 4), b.and(form, if is_scaled { 1 << 31 | 4 } else { 4 }));
    let (is_half, is_whole, is_plain) = (b.eq(rows, 64), b.eq(rows, 128), b.eq(others, 0));
    let has_rows = b.or(is_half, is_whole);
    let is_known = b.and(has_rows, is_plain);
    let is_unknown = b.not(is_known);
    b.refuse_if(
        is_unknown,
        "the instruction descriptor must describe a dense product of 64 or 128 rows",
    );
    let (sum_type, is_power) = (b.field(form, 4, 2), flag(b, 23));
    let is_f16 = if is_scaled || kind.is_integer { b.boolean(false) } else { b.eq(sum_type, 0) };
    let (saturates, has_mantissa) = (flag(b, 3), b.not(is_power));
    let element = factors[0].elements[0].1;
    let terms = Terms { a: element, b: element, is_xor: false, saturates: false };
    let blocks = kind.blocks.unwrap_or(1);

    // The descriptor counts columns in eights.
    let tiles = b.mul(sixteenths, columns);
    let tiles = b.mul(tiles, (16 * 8 / (ROWS * COLUMNS)) as u64);
    crew.share(b, tiles, |b, tile| {
        let tile = b.mul(tile, ROWS as u64);
        let (across, last) = (b.div_u(tile, rows), b.sub(rows, 1));
        let (first_row, first_column) = (b.and(tile, last), b.mul(across, COLUMNS as u64));
        // With 64 rows, each 16 lie at the start of their 32 lanes.
        let gaps = b.and(first_row, !15);
        let gaps = b.select(is_half, gaps, 0);
        let first_lane = b.add(first_row, gaps);
        let lines: [Vec<[Value; 2]>; 2] =
            [(ROWS, [first_row, first_lane]), (COLUMNS, [first_column; 2])].map(
                |(count, firsts)| {
                    (0..count as u64).map(|index| firsts.map(|first| b.add(first, index))).collect()
                },
            );
        let nothing = vec![terms.nothing(b); ROWS * COLUMNS];
        let sums = b.count_to(blocks, &nothing, |b, block, totals| {
            let first_word = b.mul(block, u64::from(WORDS / blocks));
            let sums = b.count_to(WORDS / blocks, &nothing, |b, word, sums| {
                let word = b.add(first_word, word);
                let [rows, columns] = [0, 1].map(|side| {
                    let factor = &factors[side];
                    Vec::from_iter(
                        lines[side]
                            .iter()
                            .map(|&line| factor.unpack(b, line, word, factor.elements)),
                    )
                });
                (0..sums.len())
                    .map(|at| terms.add(b, sums[at], &rows[at / COLUMNS], &columns[at % COLUMNS]))
                    .collect()
            });
            let [rows, columns] = [0, 1].map(|side| {
                Vec::from_iter(
                    lines[side]
                        .iter()
                        .filter_map(|line| factors[side].scale(b, line[0], block, has_mantissa)),
                )
            });
            let scaled = |at: usize| {
                add_scaled(b, sums[at], [rows[at / COLUMNS], columns[at % COLUMNS]], totals[at])
            };
            if is_scaled { (0..sums.len()).map(scaled).collect() } else { sums }
        });
        for (&[_, lane], sums) in lines[0].iter().zip(sums.chunks(COLUMNS)) {
            let is_enabled = is_enabled(b, &disabled, d, lane);
            b.when(is_enabled, |b| {
                for (&[column, _], &sum) in lines[1].iter().zip(sums) {
                    let address = cell(b, d, lane, column);
                    let old = b.load(WORD, address)[0];
                    let half = Element::Float(Format::F16).unpack(b, old)[0];
                    let mut old = b.select(is_f16, half, old);
                    if let Some(halvings) = kind.halvings {
                        let factor = b.word((127 - halvings) << 23);
                        old = b.native(Native::Mul, &[old, factor]);
                    }
                    let old = b.select(adds, old, nothing[0]);
                    let [limited, plain] = [true, false]
                        .map(|saturates| Terms { saturates, ..terms }.accumulate(b, sum, old));
                    let new = b.select(saturates, limited, plain);
                    let half = b.number(Routine::convert(Format::F32, Format::F16), &[new]);
                    let new = b.select(is_f16, half, new);
                    b.store(WORD, address, &[new]);
                }
            });
        }
    });
}

fn is_enabled(b: &mut Builder, masks: &[Value], d: Value, lanes: Value) -> Value {
    let first = b.shr_u(d, 16);
    let lane = b.add(first, lanes);
    let (index, place) = (b.shr_u(lane, 5), b.and(lane, 31));
    let mask = b.pick(index, masks);
    let shifted = b.shr_u(mask, place);
    let bit = b.and(shifted, 1);
    b.eq(bit, 0)
}
