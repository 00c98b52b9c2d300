//! Every pass, in order, with the phase of the IR that it leaves. In debug builds the verifier runs
//! after each.

use crate::Translation;
use crate::back::{self, Interface};
use crate::check::{Interpreter, Parts};
use crate::error::Diagnostic;
use crate::front::Kernel;
use crate::front::lower::{Lowered, SourceLines, lower};
use crate::ir::{Function, Phase, Structured, verify, verify_tree};
use crate::passes::floats::Callee;
use crate::passes::optimize::{into_ssa, narrow_to_words, promote_slots, tidy};
use crate::passes::{
    emulate, endless, floats, images, memory, products, regions, reports, rolling, warps,
    workarounds,
};

/// Verifies what a pass left, and gives it back.
macro_rules! leaves {
    ($kernel:ident, $phase:ident, $function:expr) => {
        leaves!($kernel, $phase, $function, stringify!($function))
    };
    ($kernel:ident, $phase:ident, $function:expr, $pass:expr) => {{
        let function = $function;
        verify(&function, Phase::$phase, $kernel.pointer, $pass);
        function
    }};
}

pub(crate) fn translate(k: &Kernel) -> Result<Translation, Diagnostic> {
    let (f, (callees, interface)) = build_ir(k)?;
    let callee = |Callee { routine, body, result }| {
        let body = leaves!(k, Native, emulate::soften_floats(k, body));
        let body = leaves!(k, Native, emulate::split_into_words(k, body));
        let body = leaves!(k, Native, workarounds::hide_zeros(k, body, Some(result)));
        let body = leaves!(k, Native, workarounds::hide_sign_masks(k, body));
        Callee { routine, body: build_tree(k, body), result }
    };
    let callees: Vec<_> = callees.into_iter().map(callee).collect();
    back::emit(k, &interface, &build_tree(k, f), &callees)
}

/// The kernel as an interpreter runs it: no scheme is applied, and its memory has PTX's state spaces.
pub(crate) fn interpreter(k: &Kernel) -> Result<Interpreter, Diagnostic> {
    let Resolved { function: f, source_lines, prints, images, .. } = resolve(k)?;
    let f = leaves!(k, Resolved, endless::keep_endless_loops(f));
    let f = leaves!(k, Resolved, floats::canonicalize_nans(k, tidy(f)));
    let f = leaves!(k, Resolved, floats::expand_routines(k, &f).0);
    let function = leaves!(k, Resolved, regions::make_reducible(f));
    Ok(Interpreter::new(k, Parts { function, source_lines, prints, images: images.descriptors }))
}

/// What the passes leave that both a translation and an interpreter need.
struct Resolved {
    function: Function,
    source_lines: SourceLines,
    prints: Option<reports::Prints>,
    fragment_bytes: u32,
    images: images::Images,
}

fn resolve(k: &Kernel) -> Result<Resolved, Diagnostic> {
    let Lowered { function: f, references, source_lines } =
        lower(k).map_err(|mut refusals| refusals.swap_remove(0))?;
    // Only in memory can a local variable be seen to be uninitialized.
    let promote =
        |f| if k.is_interpreted && k.options.checks.init { f } else { promote_slots(k, f) };
    let f = leaves!(k, Lowered, f, "lower");
    let f = leaves!(k, Ssa, into_ssa(f));
    let f = leaves!(k, Ssa, promote(f));
    let f = leaves!(k, Ssa, memory::read_arguments(k, &f));
    let (f, prints) = reports::expand_prints(k, f);
    let f = leaves!(k, Ssa, f, "expand_prints");
    // The arguments of `printf` no longer need to be in memory.
    let f = if prints.is_some() { leaves!(k, Ssa, promote(f)) } else { f };
    let (f, fragment_bytes) = products::expand_products(k, f);
    let f = leaves!(k, Ssa, f, "expand_products");
    let (f, images) = images::expand_images(k, &references, f)?;
    let f = leaves!(k, Expanded, f, "expand_images");
    let function = leaves!(k, Resolved, memory::resolve_generic(k, f));
    Ok(Resolved { function, source_lines, prints, fragment_bytes, images })
}

/// The kernel in Vulkan's terms, the routines that it calls, and what the passes have learnt.
pub(crate) fn build_ir(k: &Kernel) -> Result<(Function, (Vec<Callee>, Interface)), Diagnostic> {
    let Resolved { function: f, source_lines, prints, fragment_bytes, images } = resolve(k)?;
    let f = leaves!(k, Resolved, memory::add_checks(k, f));
    let f = leaves!(k, Resolved, memory::lock_wide_accesses(k, f));
    workarounds::refuse_lost_ordering(k, &f)?;
    let f = leaves!(k, Resolved, endless::keep_endless_loops(f));
    let (f, confined_writes) = memory::bind_globals(k, f);
    let f = leaves!(k, Bound, reports::expand_faults(k, f));
    let f = leaves!(k, Bound, tidy(narrow_to_words(&tidy(f))));

    let f = leaves!(k, Bound, floats::canonicalize_nans(k, f));

    let (f, collectives) = warps::expand_collectives(k, f);
    let f = leaves!(k, Synchronized, f, "expand_collectives");
    let f = leaves!(k, Synchronized, rolling::roll_loops(f));
    let hidden =
        memory::HiddenMemory { exchange_bytes: collectives.exchange_bytes, fragment_bytes };
    let (f, mut layout) = memory::place_memory(k, hidden, &f)?;
    let f = leaves!(k, Placed, tidy(f), "place_memory");

    let emulates_fma = floats::emulates_fma(k, &f);
    let f = leaves!(k, Placed, floats::check_in_runs(k, f));
    let (f, callees) = floats::expand_routines(k, &f);
    let f = leaves!(k, Native, f, "expand_routines");
    let f = leaves!(k, Native, emulate::soften_floats(k, f));
    let f = leaves!(k, Native, emulate::fold_threads(k, &mut layout, f));

    // No pass that could fold these away may follow them.
    let f = leaves!(k, Native, workarounds::hide_zeros(k, f, None));
    let f = leaves!(k, Native, workarounds::hide_sign_masks(k, f));
    let f = leaves!(k, Native, workarounds::spread_device_loads(k, f));
    let f = leaves!(k, Native, emulate::split_into_words(k, f));
    let f = leaves!(k, Native, workarounds::avoid_joining_words(k, f));
    let f = leaves!(k, Native, workarounds::hide_loop_limits(k, f));
    let (f, detects_cut_loops) = workarounds::detect_cut_loops(k, f);
    let f = leaves!(k, Native, f, "detect_cut_loops");

    let interface = Interface {
        source_lines,
        prints,
        confined_writes,
        images,
        collectives,
        layout,
        detects_cut_loops,
        emulates_fma,
    };
    Ok((f, (callees, interface)))
}

pub(crate) fn build_tree(k: &Kernel, f: Function) -> Structured {
    let mut tree = regions::structurize(f);
    verify_tree(&tree, k.pointer, "structurize");
    workarounds::keep_loop_results(k, &mut tree);
    verify_tree(&tree, k.pointer, "keep_loop_results");
    tree
}
