//! Replaces PTX's image instructions by arithmetic and Vulkan's image operations.
//!
//! Needs SSA with slots promoted, so that most handles are plainly an argument or a reference. Any
//! other handle is compared with those of the launch's objects, and each gets its own code.

use super::assume::assume_objects;
use super::handles::{self, Need};
use super::lookup::{self, Sample};
use super::query;
use super::surface::{self, Surface};
use super::view::Image;
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::front::references::References;
use crate::images::{Bound, Object, Sampling, Texels, View};
use crate::ir::image::{Descriptor, ImageOp, Lookup, Query, SurfaceAccess};
use crate::ir::{Build, Builder, Function, Op, Value, Values, rewrite};
use crate::manifest::status::SiteKind;
use crate::{MathMode, Problem};

/// What a kernel's image instructions come to need.
#[derive(Default)]
pub(crate) struct Images {
    /// The objects that the code was built for, where the shape left them open.
    pub(crate) assumed: Option<Vec<Bound>>,
    pub(crate) descriptors: Vec<Descriptor>,
}

pub(crate) fn expand_images(
    kernel: &Kernel,
    references: &References,
    function: Function,
) -> Result<(Function, Images), Diagnostic> {
    if !function.placed().any(|(_, inst)| matches!(inst.op, Op::Image(_))) {
        return Ok((function, Images::default()));
    }
    let assumed = kernel.shape.images.is_none().then(|| assume_objects(references, &function));
    let given = kernel.shape.images.as_deref().or(assumed.as_deref()).unwrap_or_default();
    let objects =
        handles::objects(kernel, references, given).map_err(|problem| kernel.refuse(problem, 0))?;
    let buffered = buffered_texels(references, &function, &objects);
    let mut expansion = Expansion {
        kernel,
        references,
        objects: &objects,
        buffered,
        descriptors: Vec::new(),
        refusal: None,
    };
    let expanded = rewrite(&function, |b, old, args| match function[old].op {
        Op::Image(op) => Some(expansion.instruction(b, op, args)),
        _ => None,
    });
    let Expansion { descriptors, refusal, .. } = expansion;
    refusal.map_or(Ok((expanded, Images { assumed, descriptors })), Err)
}

/// The surfaces that must be buffers. Two surfaces that are alike may show one image, so they
/// go together.
fn buffered_texels(references: &References, function: &Function, objects: &[Bound]) -> Vec<Texels> {
    let mut buffered = Vec::new();
    for (_, inst) in function.placed() {
        let Op::Image(op @ ImageOp::Surface(access)) = inst.op else { continue };
        let origin = handles::trace(references, function, inst.args[0]);
        let (candidates, _) =
            handles::candidates(objects, origin, Need::Subject(op)).unwrap_or_default();
        let texels = candidates.into_iter().filter_map(|bound| bound.object.texels());
        buffered.extend(texels.filter(|&texels| surface::needs_buffer(access, texels)));
    }
    buffered
}

struct Expansion<'a> {
    kernel: &'a Kernel<'a>,
    references: &'a References,
    objects: &'a [Bound],
    buffered: Vec<Texels>,
    descriptors: Vec<Descriptor>,
    refusal: Option<Diagnostic>,
}

/// Builds the code for one object, and gives its results.
type Arm<'f, E> = &'f mut dyn FnMut(&mut E, &mut Builder, &Bound) -> Values;

impl Expansion<'_> {
    fn instruction(&mut self, b: &mut Builder, op: ImageOp, args: &[Value]) -> Values {
        let nothing = Values::from_elem(b.word(0), op.results());
        self.switch(b, args[0], Need::Subject(op), &nothing, &mut |this, b, subject| match (
            op,
            subject.object,
        ) {
            (ImageOp::Lookup(lookup), Object::Texture(texels, own)) if lookup.has_sampler => this
                .switch(b, args[1], Need::Sampler, &nothing, &mut |this, b, sampler| {
                    let mut sampling = sampler.object.sampling().unwrap_or(own);
                    sampling.normalized &= own.normalized;
                    this.lookup(b, lookup, subject, texels, sampling, &args[2..])
                }),
            (ImageOp::Lookup(lookup), Object::Texture(texels, sampling)) => {
                this.lookup(b, lookup, subject, texels, sampling, &args[1..])
            }
            (ImageOp::Surface(access), Object::Surface(texels)) => {
                this.surface(b, access, subject, texels, &args[1..])
            }
            (ImageOp::Query(_, query), _) => {
                Values::from_elem(this.query(b, query, subject, args[1]), 1)
            }
            _ => unreachable!("a candidate suits its instruction"),
        })
    }

    /// Runs `arm` for the object that `handle` stands for, and faults if there is none.
    fn switch(
        &mut self,
        b: &mut Builder,
        handle: Value,
        need: Need,
        nothing: &Values,
        arm: Arm<Self>,
    ) -> Values {
        let origin = handles::trace(self.references, &b.function, handle);
        let candidates = match handles::candidates(self.objects, origin, need) {
            Ok((candidates, true)) => return arm(self, b, candidates[0]),
            Ok((candidates, false)) => candidates,
            Err(problem) => {
                self.refuse(b, problem);
                Vec::new()
            }
        };
        let (mut results, mut unmatched) = (nothing.clone(), b.boolean(true));
        for bound in candidates {
            let own = handles::handle_of(b, self.kernel, self.references, bound);
            // One object may be in two slots, and a reduction must not run twice.
            let is_own = b.eq(handle, own);
            let is_first = b.and(is_own, unmatched);
            results = b.fork(
                is_first,
                |b, taken| if taken { arm(self, b, bound) } else { results.clone() },
            );
            unmatched = b.xor(unmatched, is_first);
        }
        b.fault_if(unmatched, SiteKind::BadHandle, &[]);
        results
    }

    fn refuse(&mut self, b: &Builder, problem: Problem) {
        self.refusal.get_or_insert(self.kernel.refuse(problem, b.position));
    }

    fn image(&mut self, bound: &Bound, texels: Texels, view: View) -> Image {
        let wanted = Descriptor { slot: bound.slot.clone(), texels, view };
        let descriptors = &mut self.descriptors;
        let descriptor =
            descriptors.iter().position(|known| *known == wanted).unwrap_or_else(|| {
                descriptors.push(wanted);
                descriptors.len() - 1
            });
        Image { descriptor: descriptor as u32, texels, view }
    }

    fn lookup(
        &mut self,
        b: &mut Builder,
        lookup: Lookup,
        texture: &Bound,
        texels: Texels,
        sampling: Sampling,
        operands: &[Value],
    ) -> Values {
        let sampling = lookup::effective(lookup, texels, sampling);
        if let Some(flaw) = Object::Texture(texels, sampling).flaw() {
            self.refuse(b, Problem::invalid(flaw));
        }
        let device_filters = self.kernel.options.math == MathMode::Fast
            && self.kernel.target.filtered_types.contains(&texels.ty);
        let view = match self.kernel.is_interpreted {
            true => View::Fetched,
            false => lookup::best_view(lookup, texels, sampling, device_filters),
        };
        let image = self.image(texture, texels, view);
        Sample::new(b, lookup, image, sampling, operands).results(b)
    }

    fn surface(
        &mut self,
        b: &mut Builder,
        access: SurfaceAccess,
        bound: &Bound,
        texels: Texels,
        operands: &[Value],
    ) -> Values {
        let image = self.image(bound, texels, View::Storage);
        let is_alike =
            |other: &Texels| (other.geometry, other.bytes()) == (texels.geometry, texels.bytes());
        let is_buffered = self.buffered.iter().any(is_alike);
        let buffer = is_buffered.then(|| self.image(bound, texels, View::Packed).descriptor);
        let trap = |b: &mut Builder, outside| b.fault_if(outside, SiteKind::OutsideSurface, &[]);
        Surface { image, buffer }.access(b, access, operands, trap)
    }

    fn query(&mut self, b: &mut Builder, query: Query, bound: &Bound, level: Value) -> Value {
        let image = match (query::described(query, bound.object), bound.object) {
            (None, Object::Texture(texels, _)) => self.image(bound, texels, View::Fetched),
            (None, Object::Surface(texels)) => self.image(bound, texels, View::Storage),
            (answer, _) => return b.word(answer.unwrap_or(0)),
        };
        query::measured(b, query, image, level)
    }
}
