//! The plainest objects that suit a kernel, for a translation that is told of none.

use rustc_hash::FxHashMap;

use super::handles::{Need, trace};
use crate::front::references::References;
use crate::images::{Bound, ChannelType, Geometry, Kind, Object, Sampling, Slot, Texels};
use crate::ir::image::{Action, ImageOp, Level, Query};
use crate::ir::{Function, Op, Value};

pub(super) fn assume_objects(references: &References, function: &Function) -> Vec<Bound> {
    let mut results_used = FxHashMap::<Value, u8>::default();
    let mut uses = Vec::new();
    for (value, inst) in function.placed() {
        match inst.op {
            Op::Image(op) => uses
                .extend(Need::of(op).zip(&inst.args).map(|(need, &handle)| (value, need, handle))),
            Op::Part(part) => {
                let used = results_used.entry(inst.args[0]).or_default();
                *used = (part + 1).max(*used);
            }
            _ => {}
        }
    }
    // A query says least about its object, so it decides only where nothing else does.
    uses.sort_by_key(|(_, need, _)| matches!(need, Need::Subject(ImageOp::Query(..))));
    let mut objects: Vec<Bound> = Vec::new();
    for (value, need, handle) in uses {
        let object = plainest(need, results_used.get(&value).copied().unwrap_or(1));
        let origin = trace(references, function, handle);
        let earlier = objects.iter_mut().find(|bound| match &origin {
            Some(slot) => bound.slot == *slot,
            None => matches!(bound.slot, Slot::Memory(_)) && need.is_met_by(bound.object),
        });
        match (earlier.map(|bound| &mut bound.object), object) {
            (Some(Object::Texture(texels, _)), Object::Texture(more, _)) => {
                texels.channels = texels.channels.max(more.channels);
                texels.mipmapped |= more.mipmapped && texels.geometry != Geometry::Linear;
            }
            (Some(_), _) => {}
            (None, _) => {
                let slot = origin.unwrap_or(Slot::Memory(object.handle(objects.len() as u32)));
                objects.push(Bound { slot, object });
            }
        }
    }
    for reference in references.named().iter().filter(|reference| reference.object(None).is_some())
    {
        objects.retain(|bound| bound.slot != reference.slot());
    }
    objects
}

fn plainest(need: Need, results_used: u8) -> Object {
    let texels = match need {
        Need::Sampler => return Object::Sampler(Sampling::default()),
        Need::Subject(ImageOp::Lookup(lookup)) => {
            let mipmapped = lookup.level != Level::Base;
            let is_fetch = lookup.geometry == Geometry::D1 && lookup.whole && !mipmapped;
            let geometry = if is_fetch { Geometry::Linear } else { lookup.geometry };
            let channels = lookup.gather.map_or(results_used, |channel| channel + 1);
            Texels {
                mipmapped,
                ..Texels::new(geometry, lookup.expects, channels.next_power_of_two())
            }
        }
        Need::Subject(ImageOp::Surface(access)) => {
            let ty = match (access.action, access.bytes) {
                (Action::StoreTexel, _) => ChannelType::F32,
                (_, 1) => ChannelType::U8,
                (_, 2) => ChannelType::U16,
                _ => ChannelType::U32,
            };
            Texels::new(access.geometry, ty, access.bytes.div_ceil(4))
        }
        Need::Subject(ImageOp::Query(_, query)) => {
            let geometry = match query {
                Query::Size(2) => Geometry::D3,
                Query::Layers => Geometry::Layered2D,
                _ => Geometry::D2,
            };
            Texels::new(geometry, ChannelType::F32, 1)
        }
    };
    match need {
        Need::Subject(ImageOp::Surface(_) | ImageOp::Query(Kind::Surface, _)) => {
            Object::Surface(texels)
        }
        _ => Object::Texture(texels, Sampling::default()),
    }
}
