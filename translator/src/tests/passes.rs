//! Each pass that decides correctness, on a small function. `snapshots/passes` has the text before and after.

use std::fmt::Write;

use super::fixture::Fixture;
use crate::front::Kernel;
use crate::ir::parse::parse;
use crate::ir::{Function, Node, Phase, Structured, verify};
use crate::passes::optimize::{narrow_to_words, promote_slots, tidy};
use crate::passes::{endless, floats, memory, reports, rolling, workarounds};
use crate::pipeline::build_tree;

fn golden(name: &str, before: &str, after: String) {
    snapshot(name, format!("{}\n// becomes\n\n{after}", parse(before)));
}

fn snapshot(name: &str, text: String) {
    insta::with_settings!({ snapshot_path => "../../../snapshots/passes", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

pub(super) fn check(
    name: &str,
    fixture: Fixture,
    phase: Phase,
    pass: impl Fn(&Kernel, Function) -> Function,
    before: &str,
) {
    let kernel = fixture.kernel();
    let after = pass(&kernel, parse(before));
    verify(&after, phase, kernel.pointer, name);
    golden(name, before, after.to_string());
}

#[test]
fn a_slot_at_known_offsets_becomes_values() {
    check(
        "promote",
        Fixture::exported(),
        Phase::Ssa,
        promote_slots,
        "slot 16
        b0:
            frame: B64 = ToGeneric.Local &Slot.s0
            field: B64 = Add frame, 8L
            Store.Generic.4x2 field, %ThreadIndex, 7
            pair: B64 = Load.Generic.8 field
            Store.Global.8 0L, pair
            return",
    );
}

#[test]
fn an_address_is_computed_in_words() {
    check(
        "narrow",
        Fixture::exported(),
        Phase::Bound,
        |_, f| tidy(narrow_to_words(&f)),
        "b0:
            base: B64 = Pack %Argument.0, %Argument.4
            index: B64 = SignExtend %ThreadIndex
            offset: B64 = Shl index, 2
            address: B64 = Add base, offset
            low: B32 = Low address
            Store.Bytes.Heap.1.4 low, 1
            return",
    );
}

#[test]
fn only_an_unproved_generic_address_is_tested() {
    check(
        "generic",
        Fixture::exported(),
        Phase::Resolved,
        memory::resolve_generic,
        "shared 16
        b0:
            tile: B64 = ToGeneric.Shared &Shared.0
            loaded: B64 = Load.Generic.8 tile
            Store.Generic.4 loaded, 1
            return",
    );
}

const TWO_ACCESSES: &str = "b0:
        a: B64 = Pack %Argument.0, %Argument.4
        b: B64 = Pack %Argument.8, %Argument.12
        distance: B64 = Load.Global.8 b
        far: B64 = Add a, distance
        Store.Global.4 far, 1
        return";

fn bind(kernel: &Kernel, function: Function) -> Function {
    tidy(memory::bind_globals(kernel, function).0)
}

#[test]
fn a_global_access_reaches_every_heap_that_it_may() {
    check("bind-exported", Fixture::exported(), Phase::Resolved, bind, TWO_ACCESSES);
    check("bind-two-heaps", Fixture::launched(2), Phase::Resolved, bind, TWO_ACCESSES);
    check("bind-five-heaps", Fixture::launched(5), Phase::Resolved, bind, TWO_ACCESSES);
}

#[test]
fn a_loaded_pointer_must_name_a_heap() {
    check(
        "guard",
        Fixture::launched(1),
        Phase::Resolved,
        bind,
        &TWO_ACCESSES.replace("far, 1", "distance, 1"),
    );
}

#[test]
fn an_attempt_writes_only_its_own_allocations() {
    let mut fixture = Fixture::launched(1);
    fixture.target.faults.loop_cap = Some(100);
    check(
        "confine",
        fixture,
        Phase::Resolved,
        bind,
        "b0:
            b: B64 = Pack %Argument.8, %Argument.12
            jump b1(b)
        b1(cursor: B64):
            Store.Global.4 cursor, 1
            next: B64 = Add cursor, 4L
            again: Bool = Ne %ThreadIndex, 0
            branch again, b1(next), b2
        b2:
            return",
    );
}

#[test]
fn missing_dynamic_shared_memory_is_a_fault() {
    let mut fixture = Fixture::launched(1);
    fixture.shape.dynamic_shared = Some(0);
    check(
        "no-dynamic-shared",
        fixture,
        Phase::Resolved,
        memory::add_checks,
        "b0:\nStore.Shared.4 &DynamicShared, 1\nreturn",
    );
}

#[test]
fn a_wide_access_is_locked_if_it_can_meet_a_wide_write() {
    check(
        "wide",
        Fixture::exported(),
        Phase::Resolved,
        memory::lock_wide_accesses,
        "b0:
            pair = Load.Shared.8x2.Relaxed 16
            first: B64 = Part.0 pair
            second: B64 = Part.1 pair
            Store.Global.8x2.Relaxed 32L, first, second
            return",
    );
}

#[test]
fn an_idle_loop_is_kept_or_reported() {
    check(
        "endless",
        Fixture::exported(),
        Phase::Resolved,
        |_, f| endless::keep_endless_loops(f),
        "b0:
            first: Bool = Eq %ThreadIndex, 0
            stuck: Bool = Ne %Argument.0, 0
            branch first, b1, b2
        b1:
            jump b1
        b2:
            branch stuck, b2, b3
        b3:
            return",
    );
}

#[test]
fn a_fault_leaves_by_one_block() {
    check(
        "faults",
        Fixture::exported(),
        Phase::Bound,
        reports::expand_faults,
        "b0:
            first: Bool = Eq %ThreadIndex, 0
            Fault first, 0
            Store.Shared.4 0, 1
            return",
    );
}

#[test]
fn placed_indices_are_clamped_and_missing_atomics_are_loops() {
    let place = |kernel: &Kernel, function| {
        tidy(memory::place_memory(kernel, Default::default(), &function).unwrap().0)
    };
    check(
        "place",
        Fixture::exported(),
        Phase::Placed,
        place,
        "shared 64
        b0:
            at: B32 = Add &Shared.0, %Argument.0
            old: B32 = Atomic.Increment.Shared.4.Relaxed at, 9
            return",
    );
}

#[test]
fn a_nan_is_replaced_only_where_its_bits_show() {
    check(
        "nans",
        Fixture::exported(),
        Phase::Placed,
        floats::canonicalize_nans,
        "b0:
            x: B32 = Load.Device.4 0L
            jump b1(0)
        b1(sum: B32):
            more: B32 = Fma.F32 x, x, sum
            again: Bool = Compare.Less.F32 more, x
            branch again, b1(more), b2
        b2:
            Store.Device.4 4L, sum
            either: B32 = Select again, more, x
            Store.Device.4x2 8L, either, x
            return",
    );
}

#[test]
fn a_zero_is_hidden_where_it_comes_from() {
    let mut fixture = Fixture::exported();
    fixture.target.faults.folds_float_zero = true;
    check(
        "zeros",
        fixture,
        Phase::Native,
        |k, f| workarounds::hide_zeros(k, f, None),
        "b0:
            Store.Array.Private.4 0, 0
            kept: B32 = Load.Array.Private.4 0
            jump b1(0x80000000, 0)
        b1(product: B32, count: B32):
            scaled: B32 = Float.Mul product, 0x40000000
            term: B32 = Float.FromSigned.B32 count
            sum: B32 = Float.Add scaled, term
            more: B32 = Float.Mul sum, kept
            next: B32 = Add count, 1
            again: Bool = LtU next, 3
            branch again, b1(more, next), b2
        b2:
            Store.Device.4 0L, more
            return",
    );
}

#[test]
fn a_test_that_looks_like_a_float_one_is_hidden() {
    let mut fixture = Fixture::exported();
    fixture.target.faults.folds_float_zero = true;
    check(
        "zero-tests",
        fixture,
        Phase::Native,
        workarounds::hide_sign_masks,
        "b0:
            size: B32 = And %Argument.0, 0x7fffffff
            is_zero: Bool = Eq size, 0
            half: B32 = And %Argument.0, 0xffff
            chosen: B32 = Select is_zero, half, 1
            Store.Device.4 0L, chosen
            return",
    );
}

const COUNTED_LOOP: &str = "b0:
        start: B32 = Sub %ThreadIndex, 16
        jump b1(start)
    b1(count: B32):
        next: B32 = Add count, 16
        again: Bool = LtU next, 48
        branch again, b1(next), b2
    b2:
        pair: B64 = Pack next, %ThreadIndex
        Store.Device.8 0L, pair
        return";

#[test]
fn each_workaround_changes_its_own_part() {
    let faulty = || {
        let mut fixture = Fixture::exported();
        let faults = &mut fixture.target.faults;
        (faults.loop_cap, faults.miscounts_trips) = (Some(100), true);
        (faults.crashes_joining_words, faults.loses_loop_results) = (true, true);
        fixture
    };
    check("trip-counts", faulty(), Phase::Native, workarounds::hide_loop_limits, COUNTED_LOOP);
    check("joins", faulty(), Phase::Native, workarounds::avoid_joining_words, COUNTED_LOOP);
    check(
        "cut-loops",
        faulty(),
        Phase::Native,
        |k, f| workarounds::detect_cut_loops(k, f).0,
        COUNTED_LOOP,
    );
    golden(
        "loop-results",
        COUNTED_LOOP,
        tree_text(&build_tree(&faulty().kernel(), parse(COUNTED_LOOP))),
    );
}

#[test]
fn a_long_run_of_copies_is_one_loop() {
    let copy = |step: u32| {
        format!(
            "from{step}: B32 = Add %ThreadIndex, {}\nword{step}: B32 = Load.Shared.4 from{step}\nStore.Local.4 {}, word{step}\n",
            128 * step,
            4 * step
        )
    };
    let before = parse(&format!("b0:\n{}return", (0..120).map(copy).collect::<String>()));
    let after = rolling::roll_loops(before);
    verify(&after, Phase::Synchronized, crate::ir::Ty::B64, "rolling");
    snapshot("rolling", format!("// 120 copies of a word become\n\n{after}"));
}

#[test]
fn device_loads_seem_to_differ_by_lane() {
    let mut fixture = Fixture::exported();
    fixture.target.faults.loads_for_no_lane = true;
    let text = "b0:
        pointer: B64 = Pack %Argument.0, %Argument.4
        word: B32 = Load.Device.4 pointer
        Store.Device.4 pointer, word
        return";
    check("idle-loads", fixture, Phase::Native, workarounds::spread_device_loads, text);
}

#[test]
fn a_cycle_with_two_entries_gets_one_header() {
    let text = "b0:
            first: Bool = Eq %ThreadIndex, 0
            branch first, b1, b2
        b1:
            Store.Device.4 0L, 1
            jump b2
        b2:
            Store.Device.4 0L, 2
            branch first, b1, b3
        b3:
            return";
    golden("regions", text, tree_text(&build_tree(&Fixture::exported().kernel(), parse(text))));
}

fn tree_text(tree: &Structured) -> String {
    fn show(function: &Function, nodes: &[Node], indent: usize, text: &mut String) {
        for node in nodes {
            let (line, inner) = match node {
                Node::Inst(value) => (function.inst_text(*value), &[][..]),
                Node::If { condition, arms, .. } => (format!("if {condition:?}"), &arms[..]),
                Node::Loop(body) => ("loop".to_owned(), std::slice::from_ref(body)),
                Node::Break => ("break".to_owned(), &[][..]),
            };
            writeln!(text, "{:indent$}{line}", "").unwrap();
            for (index, nodes) in inner.iter().enumerate().filter(|(_, nodes)| !nodes.is_empty()) {
                if index == 1 {
                    writeln!(text, "{:indent$}else", "").unwrap();
                }
                show(function, nodes, indent + 4, text);
            }
        }
    }
    let mut text = String::new();
    show(&tree.function, &tree.body, 0, &mut text);
    text
}
