//! Each scheme for collectives, on a small function. `snapshots/passes` has the text before and after.

use super::fixture::Fixture;
use super::passes::check;
use crate::Packing;
use crate::front::Kernel;
use crate::ir::Phase;
use crate::passes::optimize::tidy;
use crate::passes::warps::expand_collectives;

fn expands(name: &str, fixture: Fixture, before: &str) {
    let expand = |kernel: &Kernel, function| tidy(expand_collectives(kernel, function).0);
    check(name, fixture, Phase::Synchronized, expand, before);
}

fn with_subgroups(size: u32) -> Fixture {
    let mut fixture = Fixture::exported();
    (fixture.target.subgroup_size, fixture.target.lockstep) = (Some(size), true);
    fixture
}

#[test]
fn a_shuffle_goes_through_memory() {
    let before = "b0:
        partner: B32 = Xor %ThreadIndex, 16
        whole = Collective.Warp.Exchange.1.1.Members 0xffffffff, %ThreadIndex, partner
        theirs: B32 = Part.0 whole
        Store.Local.4 0, theirs
        return";
    expands("direct", Fixture::exported(), before);
}

#[test]
fn a_shuffle_stays_in_the_subgroup_if_the_demanded_lanes_do() {
    let before = "b0:
        partner: B32 = Add %ThreadIndex, 4
        whole = Collective.Warp.Exchange.1.1.Members 0xffffffff, %ThreadIndex, partner
        theirs: B32 = Part.0 whole
        first: Bool = Eq %ThreadIndex, 0
        branch first, b1, b2
    b1:
        Store.Local.4 0, theirs
        return
    b2:
        return";
    expands("demanded-lanes", with_subgroups(8), before);
}

#[test]
fn a_packed_shuffle_picks_a_copy() {
    let before = "b0:
        own: B32 = Load.Shared.4 %ThreadIndex
        partner: B32 = Xor %ThreadIndex, 17
        whole = Collective.Warp.Exchange.1.1.Members 0xffffffff, own, partner
        theirs: B32 = Part.0 whole
        Store.Shared.4 %ThreadIndex, theirs
        return";
    let mut fixture = with_subgroups(16);
    fixture.shape.packing = Packing::IfCheap;
    expands("packed", fixture, before);
}

#[test]
fn the_whole_block_walks_to_a_divergent_barrier() {
    let before = "b0:
        low: Bool = LtU %ThreadIndex, 5
        branch low, b1, b2
    b1:
        Store.Local.4 0, 1
        Collective.Barrier.Sync 0, 0
        Store.Local.4 0, 2
        return
    b2:
        return";
    expands("predicated", Fixture::exported(), before);
}

#[test]
fn a_wait_is_scheduled_unless_the_block_polls_as_one() {
    let wait = |address: &str| {
        format!(
            "b0:
                jump b1
            b1:
                flag: B32 = Load.Shared.4.Relaxed {address}
                unset: Bool = Eq flag, 0
                branch unset, b1, b2
            b2:
                return"
        )
    };
    expands("block-poll", Fixture::exported(), &wait("0"));
    expands("scheduled", Fixture::exported(), &wait("%ThreadIndex"));
}

#[test]
fn warps_at_different_barriers_take_turns() {
    let before = "b0:
        low: Bool = LtU %ThreadIndex, 32
        branch low, b1, b2
    b1:
        Collective.Barrier.Arrive 1, 64
        return
    b2:
        Collective.Barrier.Sync 1, 64
        return";
    expands("by-warps", with_subgroups(32), before);
}
