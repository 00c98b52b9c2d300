//! The passes, in order.

use crate::error::Diagnostic;
use crate::ir::{Function, verify};
use crate::job::Job;
use crate::optimize::{narrow_to_words, promote_slots, simplify, tidy, vars_to_values};
use crate::{
    Translation, images, lower, memory, numbers, regions, reports, spirv, warps, workarounds,
};

pub(crate) fn translate(job: &mut Job) -> Result<Translation, Diagnostic> {
    let function = build_ir(job)?;
    let (function, callees) = numbers::expand_routines(job, function);
    let function = workarounds::avoid_joining_words(job, function);
    let function = workarounds::hide_loop_limits(job, function);
    let function = checked("routines", workarounds::detect_cut_loops(job, function));
    let mut tree = regions::structurize(function);
    workarounds::keep_loop_results(job, &mut tree);
    spirv::emit(job, &tree, callees)
}

/// The kernel with all but its float operations in Vulkan's terms.
pub(crate) fn build_ir(job: &mut Job) -> Result<Function, Diagnostic> {
    let mut function = lower::lower(job).map_err(|mut refusals| refusals.swap_remove(0))?;
    vars_to_values(&mut function);
    let function = simplify(checked("lowering", function));
    let function = promote_slots(function);
    let function = checked("promotion", memory::read_arguments(job, &function));
    let function = reports::expand_prints(job, function);
    let function = checked("images", images::expand_images(job, function)?);

    let mut function = memory::resolve_generic(job, function);
    if job.options.check {
        function = memory::add_checks(job, function);
    }
    let function = memory::bind_globals(job, &function);
    let function = checked("binding", reports::expand_faults(job, function));
    let function = checked("narrowing", tidy(narrow_to_words(&tidy(function))));

    let function = checked("meetings", warps::run_meetings(job, function));
    Ok(checked("placement", tidy(memory::place_memory(job, &function)?)))
}

fn checked(pass: &str, function: Function) -> Function {
    verify(&function, pass);
    function
}
