//! The translations that a case's launches need.

use std::collections::HashSet;
use std::path::Path;

use ptx2spv_runner::{self as runner, Program};
use ptx2spv_translator::Shape;
use ptx2spv_translator::images::{Bound, Geometry, Object, Slot, Texels};

use super::Job;
use crate::case::{Argument, Case, Kind, Launch, View, Viewed};
use crate::execute::{Programs, argument, blame};
use crate::failure::Failure;
use crate::files;

/// One for each launch that is unlike those before it.
pub(super) fn jobs(path: &Path, arch: Option<u32>) -> Result<Vec<Job>, Failure> {
    let case = Case::load(path)?;
    let programs = Programs::read(&case, arch, false)?;
    let views = case.memory.views.iter().map(|view| object(&case, view));
    let objects = views.collect::<Result<Vec<_>, _>>()?;
    let (mut jobs, mut stems) = (Vec::<Job>::new(), HashSet::new());
    for (number, (launch, &program)) in (1..).zip(case.launches.iter().zip(&programs.of_launch)) {
        let program = &programs.all[program];
        let shape = shape(&case, launch, program, &objects)?;
        if jobs.iter().all(|job| job.name != launch.kernel || job.shape != shape) {
            let mut stem = files::safe_stem(&launch.kernel);
            while !stems.insert(stem.to_lowercase()) {
                stem = format!("{stem}.{number}");
            }
            jobs.push(Job {
                module: program.clone().into(),
                name: launch.kernel.clone(),
                stem,
                shape,
            });
        }
    }
    Ok(jobs)
}

fn object(case: &Case, view: &View) -> Result<Object, Failure> {
    let texels = |number: usize| {
        let Kind::Image(image) = &case.memory.objects[number].kind else {
            unreachable!("the case's reader checked the kind")
        };
        Ok::<_, Failure>(
            view.reading.of(image.layout.texels().map_err(|error| blame(error, &view.place))?),
        )
    };
    let object = match view.of {
        Viewed::Texture(image) => Object::Texture(texels(image)?, view.sampling),
        Viewed::Linear { ty, channels, .. } => Object::Texture(
            view.reading.of(Texels::new(Geometry::Linear, ty, channels)),
            Default::default(),
        ),
        Viewed::Surface(image) => {
            let mut first_level = texels(image)?;
            first_level.mipmapped = false;
            Object::Surface(first_level)
        }
        Viewed::Nothing => Object::Sampler(view.sampling),
    };
    object.flaw().map_or(Ok(object), |flaw| Err(view.place.error(flaw)))
}

/// The objects that the pointers among these arguments point into.
fn pointees(arguments: &mut dyn Iterator<Item = &Argument>, found: &mut Vec<usize>) {
    for argument in arguments {
        match argument {
            Argument::Pointer(pointer) => found.push(pointer.object),
            Argument::Struct(fields) => pointees(&mut fields.iter().map(|(_, field)| field), found),
            _ => {}
        }
    }
}

fn shape(
    case: &Case,
    launch: &Launch,
    program: &Program,
    objects: &[Object],
) -> Result<Shape, Failure> {
    if let Some(cause) = program.parsed().refuses_block(&launch.kernel, launch.block) {
        return Err(launch.place.error(cause));
    }
    // Handles are found in the packed arguments by their values.
    let value = |view: usize| objects[view].handle(view as u32);
    let null = runner::Argument::Scalar(vec![0; program.parsed().address_bits() as usize / 8]);
    let given = launch
        .arguments
        .iter()
        .map(|one| argument(one, &|_| null.clone(), &|view| value(view).into()));
    let empty =
        runner::Launch::new(&launch.kernel, launch.grid, launch.block).shared(launch.shared);
    let built = given.fold(empty, runner::Launch::arg);
    let at_launch = |error| blame(error, &launch.place);
    let bytes = program.pack(&built).map_err(at_launch)?;
    let mut images = Vec::new();
    for (number, (view, &object)) in case.memory.views.iter().zip(objects).enumerate() {
        let words = (0..).step_by(8).zip(bytes.chunks(8));
        let places = words.filter(|(_, word)| *word == value(number).to_le_bytes());
        let mut slots: Vec<_> = places.map(|(at, _)| Slot::Argument(at)).collect();
        slots.extend(slots.is_empty().then(|| Slot::Memory(value(number))));
        slots.push(Slot::Reference(view.name.clone()));
        images.extend(slots.into_iter().map(|slot| Bound::new(slot, object)));
    }

    let mut found = Vec::new();
    pointees(&mut launch.arguments.iter(), &mut found);
    let may_alias = HashSet::<&usize>::from_iter(&found).len() < found.len()
        || found.iter().any(|&object| case.memory.objects[object].kind == Kind::Variable);
    let mut shape = Shape::default();
    (shape.block, shape.images, shape.heaps) =
        (Some(launch.block), Some(images), may_alias.then_some(1));
    shape.cluster = launch.cluster;
    shape.dynamic_shared = Some(program.dynamic_shared(&built).map_err(at_launch)?);
    Ok(shape)
}
