//! Turns `vprintf` into a record in the status buffer. The host does the formatting.
//!
//! A string may be in any space, and may change after the call, so the record gets a copy of each: of
//! those that `%s` names, and of the format unless that is a variable which the kernel only reads.

use smallvec::smallvec;

use super::format::{Conversions, Precision, byte_at, for_each_string};
use super::{ATOMIC_WORD, WORD};
use crate::analysis::addresses::Addresses;
use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::status::{Format, RECORD_WORDS};
use crate::passes::optimize::into_ssa;

/// CUDA's `printf` takes at most 32 arguments.
const MAX_ARGUMENT_BYTES: u32 = 32 * 8;
/// A longer string is cut.
const MAX_STRING_BYTES: u64 = 1 << 20;
/// A copy starts with the string's address and its length.
const COPY_HEADER_WORDS: u64 = 3;

/// What the manifest says of a kernel that prints.
#[derive(Clone, Default)]
pub(crate) struct Prints {
    pub(crate) formats: Vec<Format>,
    pub(crate) copies_strings: bool,
}

pub(crate) fn expand_prints(kernel: &Kernel, function: Function) -> (Function, Option<Prints>) {
    let calls = || function.placed().filter(|(_, inst)| inst.op == Op::Print);
    if calls().next().is_none() {
        return (function, None);
    }
    let (addresses, mut prints) = (Addresses::find(kernel, &function), Prints::default());
    let writes = function.accesses().filter(|(inst, _)| !matches!(inst.op, Op::Load(_)));
    let written: Vec<Symbol> =
        writes.filter_map(|(inst, _)| addresses.of(inst.args[0]).symbol()).collect();
    let mut known = function.insts.table(None);
    for (call, inst) in calls() {
        let place =
            addresses.of(inst.args[0]).exact().filter(|(symbol, _)| !written.contains(symbol));
        let format = place.and_then(|(symbol, offset)| initial_text(kernel, symbol, offset));
        known[call] = format.as_ref().map(|format| Conversions::of(&format.text, kernel.pointer));
        prints.copies_strings |= known[call].as_ref().is_none_or(|known| !known.strings.is_empty());
        prints.formats.extend(format.filter(|format| !prints.formats.contains(format)));
    }
    let expanded = rewrite(&function, |b, old, args| {
        let (Op::Print, &[format, arguments]) = (function[old].op, args) else { return None };
        let room = match addresses.of(function[old].args[1]).exact() {
            Some((Symbol::Slot(slot), offset)) => function.slots[slot].size.saturating_sub(offset),
            _ if b.as_constant(arguments) == Some(0) => 0,
            _ => MAX_ARGUMENT_BYTES,
        };
        let known = known[old].as_ref();
        let argument_words =
            known.map_or(MAX_ARGUMENT_BYTES, |known| known.bytes).min(room).div_ceil(4);
        let call = Call { format, arguments, argument_words, known };
        Some(smallvec![call.record(b, prints.copies_strings)])
    });
    (into_ssa(expanded), Some(prints))
}

fn initial_text(kernel: &Kernel, symbol: Symbol, offset: u32) -> Option<Format> {
    let Symbol::Variable(index) = symbol else { return None };
    let variable = &kernel.module.variables().items[index as usize];
    let rest = variable.initial.get(offset as usize..)?;
    let text = rest.split(|&byte| byte == 0).next().filter(|text| !text.is_empty())?;
    Some(Format {
        offset: variable.offset + u64::from(offset),
        text: String::from_utf8_lossy(text).into_owned(),
    })
}

struct Call<'a> {
    format: Value,
    arguments: Value,
    argument_words: u32,
    known: Option<&'a Conversions>,
}

impl Call<'_> {
    /// Appends the record, and gives the number of arguments, as `vprintf` does.
    fn record(&self, b: &mut Builder, copies_strings: bool) -> Value {
        let address = b.resize(self.format, Ty::B64);
        let mut words = vec![b.low(address), b.high(address)];
        // A call with no arguments passes null, and a format that is not known may be such a call's.
        let has_any = if self.known.is_some() { b.boolean(true) } else { b.ne(self.arguments, 0) };
        words.extend(b.fork(has_any, |b, has_any| {
            let load = |word: u32| {
                let address = b.add(self.arguments, 4 * u64::from(word));
                if has_any { b.load(Access::of(Space::Generic, 4), address)[0] } else { b.word(0) }
            };
            (0..self.argument_words).map(load).collect()
        }));
        let fixed = 1 + words.len() as u64;
        let mut length = b.word(fixed as u32 + u32::from(copies_strings));
        let mut count = b.word(self.known.map_or(0, |known| known.count));
        if copies_strings {
            let total = b.add_var(Ty::B32);
            b.set(total, length);
            count = self.strings(b, &mut |b, string, most| {
                let (bytes, before) = (string_length(b, string, most), b.get(total));
                let words = copy_words(b, bytes);
                let now = b.add(before, words);
                b.set(total, now);
            });
            length = b.get(total);
        }

        let counter = b.word(RECORD_WORDS);
        let used = b.atomic(ATOMIC_WORD, AtomicOp::Combine(Combine::Add), counter, length);
        let (first, capacity) = (b.input(Input::RecordsStart), b.input(Input::StatusWords));
        let start = b.add(first, used);
        let end = b.add(start, length);
        let fits = b.le_u(end, capacity);
        b.when(fits, |b| {
            store_words(b, start, &[&[length], &words[..]].concat());
            if copies_strings {
                let (next, last, after_arguments) =
                    (b.add_var(Ty::B32), b.sub(end, 1), b.add(start, fixed));
                b.set(next, after_arguments);
                self.strings(b, &mut |b, string, most| copy_string(b, string, most, next, last));
                let argument_words = b.word(self.argument_words);
                b.store(WORD, last, &[argument_words]);
            }
        });
        count
    }

    /// Visits each string to copy, with the most bytes to take of it. Gives the number of arguments.
    fn strings(&self, b: &mut Builder, visit: &mut dyn FnMut(&mut Builder, Value, Value)) -> Value {
        let all = b.word(u32::MAX);
        let Some(known) = self.known else {
            visit(b, self.format, all);
            return for_each_string(b, self.format, self.arguments, visit);
        };
        let argument = |b: &mut Builder, offset: u32, ty: Ty| {
            let address = b.add(self.arguments, u64::from(offset));
            b.load(Access::of(Space::Generic, ty.bits() as u8 / 8), address)[0]
        };
        for &(offset, precision) in
            known.strings.iter().filter(|(offset, _)| *offset < 4 * self.argument_words)
        {
            let most = match precision {
                Precision::None => all,
                Precision::Fixed(bytes) => b.word(bytes),
                Precision::Argument(offset) => argument(b, offset, Ty::B32),
            };
            let string = argument(b, offset, b.ty(self.format));
            visit(b, string, most);
        }
        b.word(known.count)
    }
}

fn store_words(b: &mut Builder, start: Value, words: &[Value]) {
    for (offset, &word) in (0..).zip(words) {
        let index = b.add(start, offset);
        b.store(WORD, index, &[word]);
    }
}

/// The bytes before the first zero, up to `most`. A null string has none.
fn string_length(b: &mut Builder, string: Value, most: Value) -> Value {
    let (zero, is_string, most) = (b.word(0), b.ne(string, 0), b.min_u(most, MAX_STRING_BYTES));
    let most = b.select(is_string, most, 0);
    let [length] = b.repeat([zero], |b, [length]| {
        let has_room = b.lt_u(length, most);
        let [byte] = b.branch(has_room, |b| [byte_at(b, string, length)], |_| [zero]);
        let goes_on = b.ne(byte, 0);
        let step = b.resize(goes_on, Ty::B32);
        ([b.add(length, step)], goes_on)
    });
    length
}

/// The words that the copy of so many bytes takes.
fn copy_words(b: &mut Builder, bytes: Value) -> Value {
    let padded = b.add(bytes, 4 * COPY_HEADER_WORDS + 3);
    b.shr_u(padded, 2)
}

/// Copies a string to the word `next`, and moves that on. A string that another thread has made longer
/// since it was measured is left out if it would reach the word `last`.
fn copy_string(b: &mut Builder, string: Value, most: Value, next: Var, last: Value) {
    let (bytes, start, zero) = (string_length(b, string, most), b.get(next), b.word(0));
    let words = copy_words(b, bytes);
    let end = b.add(start, words);
    let fits = b.le_u(end, last);
    b.when(fits, |b| {
        b.set(next, end);
        let address = b.resize(string, Ty::B64);
        let header = [b.low(address), b.high(address), bytes];
        store_words(b, start, &header);
        let has_bytes = b.ne(bytes, 0);
        b.when(has_bytes, |b| {
            b.repeat([zero, zero], |b, [index, word]| {
                let (byte, place) = (byte_at(b, string, index), b.and(index, 3));
                let (shift, whole_words) = (b.shl(place, 3), b.shr_u(index, 2));
                let word = b.insert_field(word, shift, 8, byte);
                let at = b.add(start, whole_words);
                let at = b.add(at, COPY_HEADER_WORDS);
                b.store(WORD, at, &[word]);
                let index = b.add(index, 1);
                ([index, word], b.lt_u(index, bytes))
            });
        });
    });
}
