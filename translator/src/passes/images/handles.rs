//! Which objects a handle can stand for.

use crate::Problem;
use crate::front::Kernel;
use crate::front::references::References;
use crate::images::{Bound, Geometry, Kind, Object, Slot};
use crate::ir::image::ImageOp;
use crate::ir::{Build, Builder, Function, Input, Op, Value};

/// What an instruction needs a handle to be.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// The subject of this operation.
    Subject(ImageOp),
    Sampler,
}

impl Need {
    /// The needs of an operation's first operands.
    pub(super) fn of(op: ImageOp) -> impl Iterator<Item = Need> {
        let has_sampler = matches!(op, ImageOp::Lookup(lookup) if lookup.has_sampler);
        std::iter::once(Need::Subject(op)).chain(has_sampler.then_some(Need::Sampler))
    }

    pub(super) fn is_met_by(self, object: Object) -> bool {
        use Geometry::{Cube, D1, Layered2D, LayeredCube, Linear};
        match (self, object) {
            (Need::Sampler, object) => object.kind() == Kind::Sampler,
            (Need::Subject(ImageOp::Lookup(lookup)), Object::Texture(texels, _)) => {
                lookup.geometry == texels.geometry
                    || (lookup.geometry, texels.geometry) == (D1, Linear)
            }
            (Need::Subject(ImageOp::Surface(access)), Object::Surface(texels)) => {
                matches!((access.geometry, texels.geometry), (Layered2D, Cube | LayeredCube))
                    || access.geometry == texels.geometry
            }
            (Need::Subject(ImageOp::Query(_, query)), Object::Sampler(_)) => {
                query.is_about_sampling()
            }
            (Need::Subject(ImageOp::Query(kind, _)), object) => object.kind() == kind,
            _ => false,
        }
    }
}

/// The slot that a handle is certain to come from.
pub(super) fn trace(references: &References, function: &Function, handle: Value) -> Option<Slot> {
    match function[handle].op {
        Op::Input(Input::Argument(offset)) => Some(Slot::Argument(offset)),
        Op::Const(bits) => {
            let reference = references.named().iter().find(|named| named.handle == bits)?;
            Some(reference.slot())
        }
        _ => None,
    }
}

/// The objects of a launch, with what the module's initializers add to them.
pub(super) fn objects(
    kernel: &Kernel,
    references: &References,
    given: &[Bound],
) -> Result<Vec<Bound>, Problem> {
    let mut objects = given.to_vec();
    objects.retain(|bound| match &bound.slot {
        Slot::Reference(name) => references.number(&kernel.module.program, name).is_some(),
        Slot::Argument(offset) => offset % 4 == 0 && *offset < kernel.argument_bytes(),
        Slot::Memory(_) => true,
    });
    for reference in references.named() {
        // A texture and a surface may share a name.
        let slot = reference.slot();
        let named = objects.extract_if(.., |bound| bound.slot == slot);
        let bound = named.max_by_key(|bound| bound.object.kind() == reference.kind);
        objects.extend(
            reference.object(bound.map(|bound| bound.object)).map(|object| Bound { slot, object }),
        );
    }
    match objects.iter().find_map(|bound| bound.object.flaw()) {
        Some(flaw) => Err(Problem::invalid(flaw)),
        None => Ok(objects),
    }
}

/// The objects that a handle may stand for, and whether it is certain to stand for the first.
pub(super) fn candidates(
    objects: &[Bound],
    origin: Option<Slot>,
    need: Need,
) -> Result<(Vec<&Bound>, bool), Problem> {
    let own = objects.iter().find(|bound| Some(&bound.slot) == origin.as_ref());
    match (own, origin) {
        (Some(bound), _) if need.is_met_by(bound.object) => Ok((vec![bound], true)),
        (Some(bound), Some(Slot::Reference(name))) => Err(Problem::invalid(format!(
            "`{name}` is bound to {}, which does not suit this instruction",
            describe(bound.object)
        ))),
        (None, Some(Slot::Reference(name))) => {
            Err(Problem::invalid(format!("nothing is bound to the reference `{name}`")))
        }
        // An argument of another kind is a mistake only if the instruction runs.
        (Some(_), _) => Ok((Vec::new(), false)),
        (None, _) => {
            Ok((objects.iter().filter(|bound| need.is_met_by(bound.object)).collect(), false))
        }
    }
}

/// The handle that `bound` has in this launch.
pub(super) fn handle_of(
    b: &mut Builder,
    kernel: &Kernel,
    references: &References,
    bound: &Bound,
) -> Value {
    match &bound.slot {
        Slot::Argument(offset) => b.input(Input::Argument(*offset)),
        Slot::Memory(handle) => b.word(*handle as u32),
        Slot::Reference(name) => {
            let number = references.number(&kernel.module.program, name).unwrap_or_default();
            b.word(bound.object.kind().reference_handle(number) as u32)
        }
    }
}

fn describe(object: Object) -> String {
    let geometry = object.texels().map_or("", |texels| match texels.geometry {
        Geometry::Linear => "linear-memory ",
        Geometry::D1 => "1-D ",
        Geometry::D2 => "2-D ",
        Geometry::D3 => "3-D ",
        Geometry::Layered1D => "layered 1-D ",
        Geometry::Layered2D => "layered 2-D ",
        Geometry::Cube => "cube ",
        Geometry::LayeredCube => "layered cube ",
    });
    format!("a {geometry}{}", object.kind().name())
}
