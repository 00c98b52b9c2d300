use super::Rules;
use crate::ir::parse::parse;
use crate::ir::{Block, Function, Node, Phase, Ty};

fn rules(function: &Function, phase: Phase) -> Rules<'_> {
    Rules { function, phase, pointer: Ty::B64 }
}

#[test]
fn an_operation_is_refused_outside_its_phases() {
    use Phase::*;
    for (line, last_right, first_wrong) in [
        ("v0: B32 = Load.Generic.4 0L", Expanded, Resolved),
        ("v0: B32 = Load.Global.4 0L", Resolved, Bound),
        ("v0: B32 = Print 0L, 0L", Ssa, Expanded),
        ("Collective.Barrier.Sync 0, 0", Bound, Synchronized),
        ("v0: B32 = Add &DynamicShared, 4", Synchronized, Placed),
        ("v0: B32 = Atomic.Increment.Device.4.Relaxed 0L, 7", Synchronized, Placed),
        ("Barrier.Block", Synchronized, Bound),
    ] {
        let function = parse(&format!("b0:\n{line}\nreturn"));
        assert_eq!(rules(&function, last_right).graph(), Ok(()));
        assert!(rules(&function, first_wrong).graph().unwrap_err().contains("phase"), "{line}");
    }
}

#[test]
fn wrong_operands_are_refused() {
    for line in [
        "v0: B32 = Add 1, 2L",
        "v0: B64 = Add 1, 2",
        "v0: B32 = Add 1",
        "v0: B64 = Shl 1L, 2L",
        "v0: B32 = Select 1, 2, 3",
        "v0: B64 = Float.Exp2 1L",
        "v0: B32 = Fma.F32 1, 2",
        "v0: B32 = Load.Shared.4 0L",
        "Store.Shared.4x2 0, 1",
        "v0: B32 = Atomic.CompareSwap.Shared.4.Relaxed 0, 1",
        "v0 = Load.Shared.4x2 0\nv1: B32 = Part.2 v0",
        "v0: B32 = Collective.Warp.Ballot.Members 15, 1",
        "Collective.Barrier.Sync 0, 0, true",
        "Fault 1, 0",
        "v0: B32 = Add &Shared.0, 1",
    ] {
        let function = parse(&format!("b0:\n{line}\nreturn"));
        let flaw = rules(&function, Phase::Ssa).graph().unwrap_err();
        assert!(flaw.contains("wrong operands"), "{line}: {flaw}");
    }
}

#[test]
fn a_broken_graph_is_refused() {
    for (text, flaw) in [
        (
            "b0:\nbranch true, b1, b2\nb1:\nv0: B32 = Not 1\njump b2\nb2:\nv1: B32 = Not v0\nreturn",
            "does not reach",
        ),
        ("b0:\njump b1(1L)\nb1(v0: B32):\nreturn", "does not suit"),
        ("b0:\njump b0", "to the entry"),
        ("b0:\nbranch 1, b1, b1\nb1:\nreturn", "not a condition"),
    ] {
        assert!(rules(&parse(text), Phase::Ssa).graph().unwrap_err().contains(flaw), "{text}");
    }
}

#[test]
fn a_broken_tree_is_refused() {
    let function = parse("b0:\nv0: Bool = Eq %ThreadIndex, 0\nv1: Bool = Not v0\nreturn");
    let [first, second] = [0, 1].map(|index| function[Block::entry()].insts[index]);
    let check = |body: &[Node]| rules(&function, Phase::Native).tree(body);
    let when = |then| Node::If { condition: first, arms: [then, Vec::new()], origin: None };
    assert_eq!(
        check(&[Node::Inst(first), Node::Loop(vec![when(vec![Node::Inst(second), Node::Break])])]),
        Ok(())
    );
    let deep = (0..70).fold(Node::Break, |inner, _| Node::Loop(vec![inner]));
    for (body, flaw) in [
        (
            vec![Node::Loop(vec![Node::Inst(first), Node::Break]), Node::Inst(second)],
            "does not reach",
        ),
        (vec![when(Vec::new()), Node::Inst(first)], "does not reach"),
        (vec![Node::Inst(first), Node::Inst(first)], "twice"),
        (vec![Node::Inst(first), when(vec![Node::Break])], "outside any loop"),
        (vec![Node::Loop(vec![Node::Break, Node::Inst(first)])], "code after it"),
        (vec![deep], "deep"),
    ] {
        assert!(check(&body).unwrap_err().contains(flaw), "{flaw}");
    }
}
