//! The passes, in order.

use crate::Translation;
use crate::back::{self, Interface};
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::front::lower::{Lowered, lower};
use crate::ir::{Function, verify};
use crate::passes::floats::Callee;
use crate::passes::optimize::{narrow_to_words, promote_slots, simplify, tidy, vars_to_values};
use crate::passes::{floats, images, memory, regions, reports, warps, workarounds};

pub(crate) fn translate(kernel: &Kernel) -> Result<Translation, Diagnostic> {
    let (function, interface) = build_ir(kernel)?;
    let (function, callees) = floats::expand_routines(kernel, function);
    let function = workarounds::hide_zeros(kernel, function);
    let function = workarounds::avoid_joining_words(kernel, function);
    let function = workarounds::hide_loop_limits(kernel, function);
    let (function, detects_cut_loops) = workarounds::detect_cut_loops(kernel, function);
    let mut tree = regions::structurize(checked("routines", function));
    workarounds::keep_loop_results(kernel, &mut tree);
    let callees: Vec<_> = callees
        .into_iter()
        .map(|Callee { routine, body, result }| Callee {
            routine,
            body: regions::structurize(workarounds::hide_zeros(kernel, body)),
            result,
        })
        .collect();
    back::emit(kernel, &Interface { detects_cut_loops, ..interface }, &tree, &callees)
}

/// The kernel with all but its float operations in Vulkan's terms.
pub(crate) fn build_ir(kernel: &Kernel) -> Result<(Function, Interface), Diagnostic> {
    let Lowered { mut function, references, source_lines } =
        lower(kernel).map_err(|mut refusals| refusals.swap_remove(0))?;
    vars_to_values(&mut function);
    let function = simplify(checked("lowering", function));
    let function = promote_slots(function);
    let function = checked("promotion", memory::read_arguments(kernel, &function));
    let (function, formats) = reports::expand_prints(kernel, function);
    let function = if formats.is_some() { promote_slots(function) } else { function };
    let (function, images) = images::expand_images(kernel, &references, function)?;

    let mut function = memory::resolve_generic(kernel, checked("images", function));
    if kernel.options.check {
        function = memory::add_checks(kernel, function);
    }
    let function = memory::bind_globals(kernel, &function);
    let function = checked("binding", reports::expand_faults(kernel, function));
    let function = checked("narrowing", tidy(narrow_to_words(&tidy(function))));

    let (function, collectives) = warps::expand_collectives(kernel, function);
    let (function, layout) = memory::place_memory(
        kernel,
        collectives.exchange_bytes,
        &checked("collectives", function),
    )?;
    let interface =
        Interface { source_lines, formats, images, collectives, layout, detects_cut_loops: false };
    Ok((checked("placement", tidy(function)), interface))
}

fn checked(pass: &str, function: Function) -> Function {
    verify(&function, pass);
    function
}
