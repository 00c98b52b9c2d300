//! Turns `vprintf` into a record in the status buffer. The host does the formatting.

use smallvec::smallvec;

use super::{ATOMIC_WORD, WORD};
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::status::{Format, RECORD_WORDS};

/// CUDA's `printf` takes at most 32 arguments.
const MAX_ARGUMENT_BYTES: u32 = 32 * 8;

/// Also gives the formats that are known, unless the kernel never prints.
pub(crate) fn expand_prints(
    kernel: &Kernel,
    function: Function,
) -> (Function, Option<Vec<Format>>) {
    if !function.placed().any(|(_, inst)| inst.op == Op::Print) {
        return (function, None);
    }
    let mut formats = Vec::new();
    let expanded = rewrite(&function, |b, old, args| {
        let (Op::Print, &[format, arguments]) = (function[old].op, args) else { return None };
        let (count, bytes) = match known_format(kernel, &b.function, format) {
            Some(known) => {
                let measured = measure_arguments(&known.text, kernel.pointer.bits() / 8);
                formats.extend(Some(known).filter(|known| !formats.contains(known)));
                measured
            }
            None => (0, MAX_ARGUMENT_BYTES),
        };
        let room = match symbol_and_offset(&b.function, arguments) {
            Some((Symbol::Slot(slot), offset)) => {
                b.function.slots[slot].size.saturating_sub(offset)
            }
            _ if b.as_constant(arguments) == Some(0) => 0,
            _ => MAX_ARGUMENT_BYTES,
        };
        let (argument_words, format) = (bytes.min(room).div_ceil(4), b.resize(format, Ty::B64));
        let mut record = vec![b.word(3 + argument_words), b.low(format), b.high(format)];
        for word in 0..argument_words {
            let address = b.add(arguments, 4 * u64::from(word));
            record.extend(b.load(Access::of(Space::Generic, 4), address));
        }
        append_record(b, &record);
        Some(smallvec![b.word(count)])
    });
    (expanded, Some(formats))
}

fn append_record(b: &mut Builder, record: &[Value]) {
    let counter = b.word(RECORD_WORDS);
    let used = b.atomic(ATOMIC_WORD, AtomicOp::Combine(Combine::Add), counter, record[0]);
    let (first, capacity) = (b.input(Input::RecordsStart), b.input(Input::StatusWords));
    let start = b.add(first, used);
    let end = b.add(start, record[0]);
    let fits = b.le_u(end, capacity);
    b.when(fits, |b| {
        for (offset, &word) in (0..).zip(record) {
            let index = b.add(start, offset);
            b.store(WORD, index, &[word]);
        }
    });
}

/// The symbol that a pointer is a constant offset from.
fn symbol_and_offset(function: &Function, mut pointer: Value) -> Option<(Symbol, u32)> {
    let mut offset = 0u32;
    loop {
        match function[pointer].op {
            Op::Address(symbol) => return Some((symbol, offset)),
            Op::ToGeneric(_) | Op::Scalar(Scalar::Low | Scalar::Pack) => {}
            _ => {
                offset = offset.wrapping_add(function.with_constant(pointer, Scalar::Add)?.1 as u32)
            }
        }
        pointer = function[pointer].args[0];
    }
}

fn known_format(kernel: &Kernel, function: &Function, format: Value) -> Option<Format> {
    let (Symbol::Variable(index), offset) = symbol_and_offset(function, format)? else {
        return None;
    };
    let variable = &kernel.module.variables().items[index as usize];
    let text = variable
        .initial
        .get(offset as usize..)?
        .split(|&byte| byte == 0)
        .next()
        .filter(|text| !text.is_empty())?;
    Some(Format {
        offset: variable.offset + u64::from(offset),
        text: String::from_utf8_lossy(text).into_owned(),
    })
}

/// How many arguments a format takes, and their bytes, each at its alignment.
fn measure_arguments(format: &str, pointer_bytes: u32) -> (u32, u32) {
    let (mut count, mut bytes) = (0, 0u32);
    let mut take = |size: u32| (count, bytes) = (count + 1, bytes.next_multiple_of(size) + size);
    let mut characters = format.chars();
    while characters.any(|character| character == '%') {
        let mut integer_bytes = 4;
        let mut previous = '%';
        for character in characters.by_ref() {
            match character {
                '*' => take(4),
                'l' if previous == 'l' => integer_bytes = 8,
                'l' | 'z' | 't' => integer_bytes = pointer_bytes,
                'j' => integer_bytes = 8,
                '0'..='9' | '-' | '+' | ' ' | '#' | '.' | 'h' | 'L' => {}
                '%' => break,
                conversion => {
                    take(match conversion.to_ascii_lowercase() {
                        'f' | 'e' | 'g' | 'a' => 8,
                        's' | 'p' | 'n' => pointer_bytes,
                        _ => integer_bytes,
                    });
                    break;
                }
            }
            previous = character;
        }
    }
    (count, bytes)
}

#[test]
fn arguments_are_measured_with_their_padding() {
    assert_eq!(measure_arguments("100%% of %d", 8), (1, 4));
    assert_eq!(measure_arguments("%c %5.2f %*d %llx", 8), (5, 32));
    assert_eq!(measure_arguments("%d %s %ld", 4), (3, 12));
}
