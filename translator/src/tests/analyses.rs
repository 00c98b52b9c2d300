//! What the analyses conclude of small functions.

use super::fixture::Fixture;
use crate::analysis::addresses::{Addresses, Base};
use crate::analysis::uniformity::{Uniformity, find_uniformity};
use crate::analysis::waits::find_waits;
use crate::ir::parse::{Parsed, parse};
use crate::ir::{Id, Pace, Slot, Space, Symbol};
use crate::manifest::SchemeKind;
use crate::passes::regions::structurize;
use crate::passes::warps::expand_collectives;

#[test]
fn an_address_keeps_its_base_only_by_a_proof() {
    let Parsed { function, values, .. } = Parsed::new(
        "slot 32
        b0:
            a: B64 = Pack %Argument.0, %Argument.4
            size: B64 = Pack %Argument.8, %Argument.12
            index: B64 = SignExtend %ThreadIndex
            scaled: B64 = Shl index, 2
            element: B64 = Add a, scaled
            aligned: B64 = And element, 0xfffffffffffffff0L
            sized: B64 = Add size, a
            loaded: B64 = Load.Global.8 a
            far: B64 = Add a, loaded
            masked: B64 = And a, loaded
            frame: B64 = ToGeneric.Local &Slot.s0
            field: B64 = Add frame, 8L
            high: B32 = Load.Global.4 a
            wide: B64 = Pack high, 0
            raised: B64 = Shl wide, 32
            joined: B64 = Or raised, index
            distance: B64 = Sub frame, a
            moved: B64 = Add a, distance
            odd: Bool = Eq %ThreadIndex, 1
            chosen: B64 = Select odd, joined, a
            maybe: B64 = Select odd, a, 0L
            jump b1(a)
        b1(cursor: B64):
            next: B64 = Add cursor, scaled
            branch odd, b1(next), b2
        b2:
            return",
    );
    let fixture = Fixture::exported();
    let kernel = fixture.kernel();
    let addresses = Addresses::find(&kernel, &function);
    let (argument, global, frame) =
        (Base::Argument(0), Some(Space::Global), Symbol::Slot(Slot::new(0)));
    for (name, base, space) in [
        ("element", argument, global),
        ("aligned", argument, global),
        ("next", argument, global),
        ("maybe", argument, global),
        ("field", Base::Symbol(frame), Some(Space::Local)),
        ("sized", argument, None),
        ("far", argument, None),
        ("loaded", Base::Opaque, None),
        ("joined", Base::Opaque, None),
        ("masked", Base::Mixed, None),
        ("moved", Base::Mixed, None),
        ("chosen", Base::Mixed, None),
    ] {
        assert_eq!(
            (addresses.of(values[name]).base, addresses.space(values[name])),
            (base, space),
            "{name}"
        );
    }
    assert_eq!(addresses.of(values["field"]).exact(), Some((frame, 8)));
    assert!(addresses.of(values["far"]).has_global_object());
    assert!(!addresses.of(values["maybe"]).has_global_object());
}

#[test]
fn a_counter_is_uniform_in_its_loop_and_divergent_after_it() {
    let Parsed { function, values, .. } = Parsed::new(
        "b0:
            warp: B32 = ShrU %ThreadIndex, 5
            jump b1(0)
        b1(count: B32):
            inside: B32 = Add count, 1
            again: Bool = LtU inside, %ThreadIndex
            branch again, b1(inside), b2
        b2:
            after: B32 = Add inside, 7
            return",
    );
    let fixture = Fixture::exported();
    let uniformity = find_uniformity(&fixture.kernel(), &structurize(function));
    let found = ["warp", "inside", "after"].map(|name| uniformity[values[name]]);
    assert_eq!(found, [Uniformity::Warp, Uniformity::Block, Uniformity::Thread]);
}

/// The pace of a loop that counts in `i`, carries `seen`, and goes round while `again`.
fn pace(body: &str) -> Option<Pace> {
    let text = format!(
        "b0:\njump b1(0, 0)\nb1(i: B32, old: B32):\nnext: B32 = Add i, 1\n{body}\nbranch again, b1(next, seen), b2\nb2:\nreturn"
    );
    find_waits(&parse(&text.replace("; ", "\n").replace('@', "Bytes.Heap.1.4")))
        .first()
        .map(|wait| wait.pace)
}

#[test]
fn a_loop_on_an_ordered_read_waits_unless_it_is_proved_to_end() {
    let (always, sometimes) = (Some(Pace::Always), Some(Pace::Sometimes));
    let within_limit = "unset: Bool = Eq seen, 0; early: Bool = LtU next, %Argument.0; again: Bool = And unset, early";
    for (body, expected) in [
        ("seen: B32 = Load.@.Relaxed 0; again: Bool = Eq seen, 0", always),
        (
            "flag: B32 = Load.@ 0; seen: B32 = Load.@.Relaxed flag; again: Bool = Eq seen, 0",
            sometimes,
        ),
        (
            "seen: B32 = Load.@.Relaxed 0; Store.Local.4 0, seen; copy: B32 = Load.Local.4 0; again: Bool = Eq copy, 0",
            always,
        ),
        ("seen: B32 = Load.@ 0; again: Bool = Eq seen, 0", always),
        ("seen: B32 = Load.@ old; again: Bool = Ne seen, 0", None),
        // Counted loops.
        ("seen: B32 = Load.@.Relaxed 0; again: Bool = LtU next, 9", None),
        (&format!("at: B32 = Shl i, 2; seen: B32 = Load.@.Relaxed at; {within_limit}"), None),
        (&format!("at: B32 = And i, 4; seen: B32 = Load.@.Relaxed at; {within_limit}"), sometimes),
        (&format!("seen: B32 = Load.@.Relaxed 0; {within_limit}"), always),
        // A retry, and a lock.
        ("seen: B32 = Atomic.CompareSwap.@.Relaxed 0, old, i; again: Bool = Ne seen, old", None),
        ("seen: B32 = Atomic.CompareSwap.@.Relaxed 0, 0, 1; again: Bool = Ne seen, 0", always),
        // Tickets, and a semaphore.
        (
            "seen: B32 = Atomic.Combine.Add.@.Relaxed 0, 1; again: Bool = LtU seen, %Argument.0",
            None,
        ),
        (
            "seen: B32 = Atomic.Combine.Add.@.Relaxed 0, %Argument.4; again: Bool = LtU seen, %Argument.0",
            always,
        ),
        (
            "seen: B32 = Atomic.Combine.Add.@.Relaxed 0, 1; back: B32 = Atomic.Combine.Add.@.Relaxed 0, 0xffffffff; again: Bool = LtU seen, %Argument.0",
            sometimes,
        ),
    ] {
        assert_eq!(pace(body), expected, "{body}");
    }
}

#[test]
fn a_kernel_gets_the_cheapest_scheme_that_is_right() {
    use SchemeKind::*;
    let barrier = "Collective.Barrier.Sync 0, 0";
    let reads = "x: B32 = Load.Shared.4 0\nStore.Local.4 0, x";
    for (who, then, otherwise, last, expected) in [
        ("%WorkgroupId.0", barrier, barrier, "Fence.Device", Direct),
        ("%ThreadIndex", "Fence.Device", barrier, "Fence.Device", Predicated),
        ("%ThreadIndex", barrier, barrier, "Fence.Device", Scheduled),
        (
            "%ThreadIndex",
            "Fence.Device",
            &format!("{barrier}\n{reads}"),
            "Store.Shared.4 0, 1",
            Scheduled,
        ),
    ] {
        let text = format!(
            "b0:\nlow: Bool = LtU {who}, 5\nbranch low, b1, b2\nb1:\n{then}\njump b3\nb2:\n{otherwise}\njump b3\nb3:\n{last}\nreturn"
        );
        let (_, collectives) = expand_collectives(&Fixture::exported().kernel(), parse(&text));
        assert_eq!(collectives.scheme.kind, expected, "{text}");
    }
}
