//! `malloc` and `free` on the device.
//!
//! Sizes are rounded up to a *class*: four for each power of two, so that at most a fifth of a block is
//! waste. A freed block goes on its class's list, and a request takes from there before it takes fresh
//! memory. Blocks are never joined, but when the last one is freed the whole heap is fresh again. So each
//! call is a few steps under one lock, with no search.

use smallvec::smallvec;

use crate::front::Kernel;
use crate::ir::*;
use crate::manifest::Hidden;
use crate::manifest::malloc::HEADER_BYTES;
use crate::manifest::status::SiteKind;

const WORD: Access = Access::of(Space::Global, 4);
const QUAD: Access = WORD.times(4);

/// The heap starts with four words: its size, the bytes given out from fresh memory, the blocks in use,
/// and a spare one. Then come the first blocks of the lists, as offsets or 0.
const USED: u64 = 4;
const LIVE: u64 = 8;
const LISTS: u64 = 16;
/// Before each pointer that is given out lie four words: its block, the block's class, and a seal.
const PREFIX: u64 = 16;
const SEAL: u32 = 0x6d61_6c6c;
const MAX_BYTES: u64 = 1 << 30;

fn heap(kernel: &Kernel, b: &mut Builder) -> Value {
    let pointer = kernel.pointer;
    if let Some(variable) = kernel.malloc_variable() {
        let variables = windows::variables_address(b, pointer);
        return b.add(variables, variable.offset);
    }
    let low = b.input(Input::Hidden(Hidden::MallocHeap { high: false }));
    if pointer == Ty::B32 {
        return low;
    }
    let high = b.input(Input::Hidden(Hidden::MallocHeap { high: true }));
    b.pack(low, high)
}

fn at(b: &mut Builder, heap: Value, offset: Value) -> Value {
    let offset = b.resize(offset, b.ty(heap));
    b.add(heap, offset)
}

fn store(b: &mut Builder, start: Value, offset: u64, word: Value) {
    let address = b.add(start, offset);
    b.store(WORD, address, &[word]);
}

fn list_of(b: &mut Builder, heap: Value, class: Value) -> Value {
    let offset = b.shl(class, 2);
    let offset = b.add(offset, LISTS);
    at(b, heap, offset)
}

/// The class for so many bytes, from 1, and the bytes that it holds: 16, 32, ... 128, 160, 192, ...
fn class_of<B: Build>(b: &mut B, bytes: B::Value) -> [B::Value; 2] {
    let last = b.sub(bytes, 1);
    let at_least = b.or(last, 64);
    let top = b.find_msb(at_least);
    let shift = b.sub(top, 2);
    let (steps, doublings) = (b.shr_u(last, shift), b.sub(top, 6));
    let (first, whole) = (b.shl(doublings, 2), b.add(steps, 1));
    [b.add(first, steps), b.shl(whole, shift)]
}

/// Gives a generic pointer, or null. `align` must be a power of two.
pub(super) fn allocate(kernel: &Kernel, b: &mut Builder, bytes: Value, align: Value) -> Value {
    let (heap, zero) = (heap(kernel, b), b.word(0));
    let align = b.max_u(align, PREFIX);
    let larger = b.max_u(bytes, align);
    let is_modest = b.lt_u(larger, MAX_BYTES);
    let [bytes, align] = [bytes, align].map(|wide| b.resize(wide, Ty::B32));
    let (bytes, padding) = (b.max_u(bytes, 1), b.sub(align, PREFIX));
    let padded = b.add(bytes, padding);
    let padded = b.select(is_modest, padded, 1);
    let [class, holds] = class_of(b, padded);
    let (list, size) = (list_of(b, heap, class), b.add(holds, PREFIX));

    let block = b.locked(zero, &[Ty::B32], |b| {
        let (header, first) = (b.load(QUAD, heap), b.load(WORD, list)[0]);
        let (fresh, used) = (b.add(header[1], u64::from(HEADER_BYTES)), b.add(header[1], size));
        let left = b.sub(header[0], fresh);
        let (has_room, is_listed) = (b.le_u(size, left), b.ne(first, 0));
        let fresh = b.select(has_room, fresh, 0);
        let block = b.select(is_listed, first, fresh);
        let block = b.select(is_modest, block, 0);
        let is_found = b.ne(block, 0);
        b.when(is_found, |b| {
            let live = b.add(header[2], 1);
            store(b, heap, LIVE, live);
            let unlist = |b: &mut Builder| {
                let link = at(b, heap, first);
                let next = b.load(WORD, link);
                b.store(WORD, list, &next);
                []
            };
            b.branch(is_listed, unlist, |b| {
                store(b, heap, USED, used);
                []
            });
        });
        smallvec![block]
    })[0];

    let (is_found, null) = (b.ne(block, 0), b.constant(b.ty(heap), 0));
    let hand_out = |b: &mut Builder| {
        let (start, align) = (at(b, heap, block), b.resize(align, b.ty(heap)));
        let (over, mask) = (b.add(start, align), b.neg(align));
        let address = b.and(over, mask);
        let (prefix, seal) = (b.sub(address, PREFIX), b.word(SEAL));
        b.store(QUAD, prefix, &[block, class, seal, zero]);
        [address]
    };
    let [address] = b.branch(is_found, hand_out, |_| [null]);
    b.push(Op::ToGeneric(Space::Global), b.ty(address), &[address])
}

/// Traps on a pointer that `malloc` did not give, or that has been freed.
pub(super) fn free(kernel: &Kernel, b: &mut Builder, address: Value) {
    let (heap, zero, is_block) = (heap(kernel, b), b.word(0), b.ne(address, 0));
    b.when(is_block, |b| {
        let (offset, capacity) = (b.sub(address, heap), b.load(WORD, heap)[0]);
        let (capacity, prefix) = (b.resize(capacity, b.ty(heap)), b.sub(address, PREFIX));
        let is_outside = b.ge_u(offset, capacity);
        b.fault_if(is_outside, SiteKind::Trap, &[]);
        let [block, class, seal, _] = b.load(QUAD, prefix)[..] else {
            unreachable!("a quad has four words")
        };
        let is_broken = b.ne(seal, u64::from(SEAL));
        b.fault_if(is_broken, SiteKind::Trap, &[]);
        b.store(QUAD, prefix, &[zero; 4]);
        let (list, link) = (list_of(b, heap, class), at(b, heap, block));
        b.locked(zero, &[], |b| {
            let (header, next) = (b.load(QUAD, heap), b.load(WORD, list));
            b.store(WORD, link, &next);
            b.store(WORD, list, &[block]);
            let live = b.sub(header[2], 1);
            store(b, heap, LIVE, live);
            let is_last = b.eq(live, 0);
            b.when(is_last, |b| {
                store(b, heap, USED, zero);
                for offset in (LISTS..HEADER_BYTES.into()).step_by(16) {
                    let lists = b.add(heap, offset);
                    b.store(QUAD, lists, &[zero; 4]);
                }
            });
            Values::new()
        });
    });
}

#[test]
fn each_size_has_a_class_that_holds_it_with_little_waste() {
    let mut b = Builder::new();
    let mut holds_by_class = std::collections::BTreeMap::new();
    for bytes in (1..2000)
        .chain((11..31).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]))
        .chain([(1 << 31) - 1])
    {
        let size = b.word(bytes);
        let [class, holds] = class_of(&mut b, size).map(|value| b.as_constant(value).unwrap());
        assert!(
            holds >= bytes.into() && holds % 16 == 0 && holds <= u64::from(bytes) * 5 / 4 + 16,
            "{bytes}: {holds}"
        );
        assert!(LISTS + 4 * class < HEADER_BYTES.into());
        assert_eq!(*holds_by_class.entry(class).or_insert(holds), holds);
    }
}
