//! Texture and surface instructions. `images` expands them once their handles are traced.

use super::moves::{join, split};
use crate::Problem;
use crate::error::Span;
use crate::front::link::layout;
use crate::front::lower::{Binding, Fit, Inst, Lowering, Modifier as M, Opcode, Row, Type, row};
use crate::front::syntax::ast::{Operand, OperandKind, Variable};
use crate::images::{ChannelType, Geometry, Kind};
use crate::ir::image::{Action, ImageOp, Level, Lookup, Outside, Query, SurfaceAccess};
use crate::ir::numbers::{Format, Routine};
use crate::ir::{Build, Combine, Op, Ty, Value, Values};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("tex", "[base|level|grad] 1d|2d|3d|a1d|a2d|cube|acube v4 u32|s32|f16|f32 s32|f32", 2, lookup).up_to(6),
    row("tex", "[base|level|grad] 1d|2d|3d|a1d|a2d|cube|acube v2 f16x2 s32|f32", 2, lookup).up_to(6),
    row("tld4", "r|g|b|a 2d|a2d|cube|acube v4 u32|s32|f32 f32", 2, lookup).up_to(4),
    row("txq", "width|height|depth|array_size|channel_data_type|channel_order|normalized_coords|num_mipmap_levels|num_samples b32", 2, query),
    row("txq", "force_unnormalized_coords|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2 b32", 2, query),
    row("txq", "level width|height|depth b32", 3, query),
    row("istypep", "texref|samplerref|surfref", 2, is_type),
    row("suld", "b 1d|2d|3d|a1d|a2d [ca|cg|cs|cv] [v2|v4] b8|b16|b32|b64 [trap|clamp|zero]", 2, load),
    row("sust", "b 1d|2d|3d|a1d|a2d [wb|cg|cs|wt] [v2|v4] b8|b16|b32|b64 [trap|clamp|zero]", 2, store),
    row("sust", "p 1d|2d|3d|a1d|a2d [wb|cg|cs|wt] [v2|v4] b32 [trap|clamp|zero]", 2, store),
    row("sured", "b add|min|max 1d|2d|3d u32|s32|u64|s64 [trap|clamp|zero]", 2, reduce),
    row("sured", "b and|or 1d|2d|3d b32 [trap|clamp|zero]", 2, reduce),
    row("sured", "p add|min|max|and|or 1d|2d|3d b32 [trap|clamp|zero]", 2, reduce),
    row("sured", "p min|max 1d|2d|3d b64 [trap|clamp|zero]", 2, reduce),
    row("suq", "width|height|depth|array_size|channel_data_type|channel_order|memory_layout b32", 2, query),
];

fn geometry(inst: &Inst) -> Geometry {
    let geometries = [
        (M::D1, Geometry::D1),
        (M::D2, Geometry::D2),
        (M::D3, Geometry::D3),
        (M::A1d, Geometry::Layered1D),
        (M::A2d, Geometry::Layered2D),
        (M::Cube, Geometry::Cube),
        (M::Acube, Geometry::LayeredCube),
    ];
    inst.pick(&geometries)
}

impl Lowering<'_, '_> {
    /// The handle of one of the module's references.
    pub(in crate::front::lower) fn reference_handle(&mut self, variable: &Variable) -> Value {
        let handle = self.references.handle(&self.kernel.module.program, variable);
        let handle = handle.map_err(|refusal| self.refusals.push(refusal)).unwrap_or(0);
        self.constant(Ty::B64, handle)
    }

    /// The low word of a handle, which is all that counts.
    fn handle(&mut self, operand: &Operand) -> Value {
        let binding = match &operand.kind {
            OperandKind::Address { base: Some(base), offset: 0 } => return self.handle(base),
            OperandKind::Name(name) => self.lookup(name),
            _ => None,
        };
        let ty = match binding {
            Some(Binding::Register(register)) if register.ty.bits == 32 => Type::B32,
            Some(Binding::Register(_) | Binding::Reference(_)) => Type::B64,
            Some(Binding::Variable(variable, _)) if layout::is_reference(variable) => Type::B64,
            _ => {
                return self
                    .bad_operand("a texture, sampler or surface", operand)
                    .unwrap_or(self.word(0));
            }
        };
        let handle = self.read(operand, ty);
        self.resize(handle, Ty::B32)
    }

    /// The first elements of a vector, one for each type. It may be padded, up to four.
    fn leading(&mut self, operand: &Operand, types: &[Type]) -> Values {
        let lanes = self.lanes_of(operand).clamp(types.len(), 4);
        let elements = self.elements(operand, lanes);
        let read = |(element, &ty)| {
            let fit = self.fit_of_elements(operand, ty, Fit::Exact);
            self.read_vector(element, ty, 1, fit)[0]
        };
        elements.iter().zip(types).map(read).collect()
    }

    /// The layer, if there is one, and `count` coordinates.
    fn place(&mut self, operand: &Operand, geometry: Geometry, count: usize, ty: Type) -> Values {
        let layer = geometry.is_layered().then_some(Type::U32);
        let types: Vec<Type> = layer.into_iter().chain(std::iter::repeat_n(ty, count)).collect();
        self.leading(operand, &types)
    }

    fn image_op(&mut self, op: ImageOp, args: &[Value]) -> Values {
        self.push_parts(Op::Image(op), args, Ty::B32, op.results())
    }

    fn refuse_depth_comparison(&mut self, inst: &Inst, span: Span) {
        let what = format!("{} with a depth comparison", inst.name());
        self.refuse(
            Problem::unsupported(what, Some("fetch the depth, and compare it with `setp`")),
            span,
        );
    }
}

fn lookup(l: &mut Lowering, inst: &Inst) {
    let (result, coordinate) = (inst.types[0], inst.types[1]);
    // Old PTX leaves out the brackets.
    let (source, rest) = match &inst.operands[1].kind {
        OperandKind::Bracketed(source) => (&source[..], &inst.operands[2..]),
        _ => (&inst.operands[1..], &[][..]),
    };
    let Some((place, handles @ ([_] | [_, _]))) = source.split_last() else {
        return l.invalid("expected `[texture, coordinates]`", inst.operands[1].span);
    };
    let (level, level_operands) = inst
        .choose(&[(M::Level, (Level::Explicit, 1)), (M::Grad, (Level::Gradient, 2))])
        .unwrap_or((Level::Base, 0));
    let Some((levels, extras)) = rest.split_at_checked(level_operands) else {
        return l.invalid(
            format!("`{}` needs operands that choose a level", inst.name()),
            inst.syntax.span(),
        );
    };
    let is_offsets = |extra: &&Operand| {
        matches!(extra.kind, OperandKind::Vector(_))
            || l.lanes_of(extra) > 1
            || l.register_type(extra) == Some(Type::S32)
    };
    let offsets = extras.first().filter(is_offsets);
    if let Some(depth) = extras.get(usize::from(offsets.is_some())) {
        return l.refuse_depth_comparison(inst, depth.span);
    }
    let lookup = Lookup {
        geometry: geometry(inst),
        has_sampler: handles.len() == 2,
        has_offsets: offsets.is_some(),
        whole: coordinate == Type::S32,
        level,
        gather: inst.choose(&[(M::R, 0), (M::G, 1), (M::B, 2), (M::A, 3)]),
        expects: match result {
            Type::U32 => ChannelType::U32,
            Type::S32 => ChannelType::S32,
            Type::F32 | Type::F16 | Type::F16X2 => ChannelType::F32,
            _ => inst.outside_its_row(),
        },
    };
    if lookup.geometry.is_cube() && (lookup.whole || lookup.has_offsets) {
        return l
            .invalid("a cube map takes `.f32` coordinates, and no offsets", inst.syntax.span());
    }
    let count = lookup.coordinates();
    let mut args: Values = handles.iter().map(|handle| l.handle(handle)).collect();
    args.extend(l.place(place, lookup.geometry, count, coordinate));
    for operand in levels {
        match level {
            Level::Gradient => args.extend(l.leading(operand, &vec![Type::F32; count])),
            Level::Base | Level::Explicit => args.push(l.read(operand, coordinate)),
        }
    }
    args.extend(
        offsets.into_iter().flat_map(|offsets| l.leading(offsets, &vec![Type::S32; count])),
    );
    let channels = l.image_op(ImageOp::Lookup(lookup), &args);
    write_channels(l, &inst.operands[0], result, channels);
}

fn write_channels(l: &mut Lowering, operand: &Operand, ty: Type, mut channels: Values) {
    let (destination, is_resident) = l.pair(operand);
    if ty == Type::F16 || ty == Type::F16X2 {
        let narrow = Routine::convert(Format::F32, Format::F16);
        channels = channels.iter().map(|&channel| l.number(narrow, &[channel])).collect();
    }
    if ty == Type::F16X2 {
        channels = channels.chunks(2).map(|pair| join(l, pair, 16)).collect();
    }
    l.write_vector(destination, ty, Fit::Exact, &channels);
    if let Some(is_resident) = is_resident {
        let always = l.boolean(true);
        l.write(is_resident, Type::PRED, always);
    }
}

fn query(l: &mut Lowering, inst: &Inst) {
    let queries = [
        (M::Width, Query::Size(0)),
        (M::Height, Query::Size(1)),
        (M::MemoryLayout, Query::MemoryLayout),
        (M::Depth, Query::Size(2)),
        (M::ArraySize, Query::Layers),
        (M::NumMipmapLevels, Query::Levels),
        (M::NumSamples, Query::Samples),
        (M::ChannelDataType, Query::ChannelType),
        (M::ChannelOrder, Query::ChannelOrder),
        (M::NormalizedCoords, Query::Normalized),
        (M::ForceUnnormalizedCoords, Query::ForceUnnormalized),
        (M::FilterMode, Query::Filter),
        (M::AddrMode0, Query::Address(0)),
        (M::AddrMode1, Query::Address(1)),
        (M::AddrMode2, Query::Address(2)),
    ];
    let query = inst.pick(&queries);
    let kind = if inst.opcode == Opcode::Suq { Kind::Surface } else { Kind::Texture };
    let handle = l.handle(&inst.operands[1]);
    let level = if inst.has(M::Level) { l.source(inst, 2, Type::U32) } else { l.word(0) };
    let answer = l.image_op(ImageOp::Query(kind, query), &[handle, level])[0];
    l.define(inst, Type::B32, answer);
}

fn is_type(l: &mut Lowering, inst: &Inst) {
    let kind = inst.pick(&[
        (M::Texref, Kind::Texture),
        (M::Surfref, Kind::Surface),
        (M::Samplerref, Kind::Sampler),
    ]);
    let handle = l.handle(&inst.operands[1]);
    let found = l.shr_u(handle, u64::from(Kind::HANDLE_SHIFT));
    let is_kind = l.eq(found, kind as u64);
    l.define(inst, Type::PRED, is_kind);
}

/// Emits an access at `[surface, coordinates]`, of as many bytes as the instruction's types say.
fn access(
    l: &mut Lowering,
    inst: &Inst,
    at: &Operand,
    action: Action,
    data: &[Value],
) -> Option<Values> {
    let OperandKind::Bracketed(parts) = &at.kind else {
        return l.bad_operand("`[surface, coordinates]`", at);
    };
    let [handle, place] = &parts[..] else { return l.bad_operand("`[surface, coordinates]`", at) };
    let bytes = inst.ty().bytes() as usize * inst.lanes();
    if bytes > 16 {
        l.invalid("a surface access moves at most 16 bytes", inst.syntax.span());
        return None;
    }
    let geometry = geometry(inst);
    let outside = inst
        .choose(&[(M::Clamp, Outside::Clamp), (M::Zero, Outside::Zero)])
        .unwrap_or(Outside::Trap);
    let mut args = Values::from_elem(l.handle(handle), 1);
    args.extend(l.place(place, geometry, geometry.axes(), Type::S32));
    args.extend_from_slice(data);
    Some(l.image_op(
        ImageOp::Surface(SurfaceAccess { geometry, action, bytes: bytes as u8, outside }),
        &args,
    ))
}

fn load(l: &mut Lowering, inst: &Inst) {
    let Some(words) = access(l, inst, &inst.operands[1], Action::Load, &[]) else { return };
    let elements: Values = match inst.ty().bits {
        64 => words.chunks(2).map(|pair| join(l, pair, 32)).collect(),
        bits => words
            .iter()
            .flat_map(|&word| split(l, word, bits, 32 / bits as usize))
            .take(inst.lanes())
            .collect(),
    };
    l.write_vector(&inst.operands[0], inst.ty(), Fit::OrWider, &elements);
}

fn store(l: &mut Lowering, inst: &Inst) {
    let elements = l.read_vector(&inst.operands[1], inst.ty(), inst.lanes(), Fit::OrWider);
    let words: Values = match inst.ty().bits {
        64 => elements.iter().flat_map(|&element| split(l, element, 32, 2)).collect(),
        bits => elements.chunks(32 / bits as usize).map(|word| join(l, word, bits)).collect(),
    };
    let action = if inst.has(M::P) { Action::StoreTexel } else { Action::Store };
    access(l, inst, &inst.operands[0], action, &words);
}

fn reduce(l: &mut Lowering, inst: &Inst) {
    let (min, max) = match inst.ty().is_signed() {
        true => (Combine::MinS, Combine::MaxS),
        false => (Combine::MinU, Combine::MaxU),
    };
    let combines = [
        (M::Add, Combine::Add),
        (M::Min, min),
        (M::Max, max),
        (M::And, Combine::And),
        (M::Or, Combine::Or),
    ];
    let combine = inst.pick(&combines);
    let action =
        if inst.has(M::P) { Action::ReduceSample(combine) } else { Action::Reduce(combine) };
    let operand = l.read_vector(&inst.operands[1], inst.ty(), 1, Fit::Exact)[0];
    access(l, inst, &inst.operands[0], action, &[operand]);
}
