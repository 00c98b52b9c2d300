//! Checks the IR's rules in debug builds: definitions dominate uses, edges match their targets'
//! parameters, and operands have the types that their operations need.

use super::{Block, Cfg, Function, Inst, Op, Scalar, Space, Ty, Value};

/// Panics, naming the pass, if `function` breaks a rule.
pub(crate) fn verify(function: &Function, pass: &str) {
    if cfg!(debug_assertions)
        && let Err(fault) = check(function)
    {
        panic!("after {pass}: {fault}");
    }
}

fn check(function: &Function) -> Result<(), String> {
    let cfg = Cfg::new(function);
    let mut home = function.insts.table(None::<Block>);
    for &block in &cfg.order {
        let data = &function[block];
        for &param in &data.params {
            home[param] = Some(block);
        }
        let is_available = |home: Option<Block>, value: Value| {
            function[value].op.is_unpinned() || home.is_some_and(|home| cfg.dominates(home, block))
        };
        for &value in &data.insts {
            let inst = &function[value];
            if !inst.args.iter().all(|&arg| is_available(home[arg], arg)) {
                return Err(format!("an operand does not dominate {}", function.inst_text(value)));
            }
            if !is_well_typed(function, inst) {
                return Err(format!("wrong types in {}", function.inst_text(value)));
            }
            home[value] = Some(block);
        }
        if !data.end.operands().all(|operand| is_available(home[operand], operand)) {
            return Err(format!("an operand does not dominate the end of {block:?}"));
        }
        let types =
            |values: &[Value]| values.iter().map(|&value| function[value].ty).collect::<Vec<_>>();
        if data.end.condition().is_some_and(|condition| function[condition].ty != Ty::Bool)
            || data
                .end
                .edges()
                .iter()
                .any(|edge| types(&edge.args) != types(&function[edge.to].params))
        {
            return Err(format!("wrong types at the end of {block:?}"));
        }
    }
    Ok(())
}

fn is_well_typed(function: &Function, inst: &Inst) -> bool {
    use Scalar::*;
    let types: Vec<Ty> = inst.args.iter().map(|&arg| function[arg].ty).collect();
    let all = |types: &[Ty], ty: Ty| types.iter().all(|&other| other == ty);
    match inst.op {
        Op::Scalar(Shl | ShrU | ShrS) => types[0] != Ty::Bool && types[1] == Ty::B32,
        Op::Scalar(Select) => types[0] == Ty::Bool && types[1] == types[2],
        Op::Scalar(Low | High) => types == [Ty::B64],
        Op::Scalar(MulHighU | MulHighS | PopCount | FindMsb | BitReverse | Pack | SignExtend) => {
            all(&types, Ty::B32)
        }
        Op::Scalar(And | Or | Xor | Not | Eq | Ne) => all(&types, types[0]),
        Op::Scalar(_) => types[0] != Ty::Bool && all(&types, types[0]),
        Op::Set(var) => types == [function.vars[var]],
        Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
            let address_fits = access.space.has_pointers()
                || types[0] == if access.space == Space::Device { Ty::B64 } else { Ty::B32 };
            address_fits && all(&types[1..], access.ty())
        }
        _ => true,
    }
}
