//! Random kernels on an interpreter, for the subgroup sizes of devices that the tests do not have.
//!
//! For a long run, name the seeds: `PTX2SPV_SEEDS=0..5000 cargo test --lib random`.

mod machine;
mod races;
mod spirv_machine;

use std::io::Write;
use std::process::{Command, Stdio};

use random_kernels::{Forcing, Kernel, Program, seeds};
use spirv::Op as Spirv;

use self::machine::Dispatch;
use crate::ir::{Node, Op, Scope};
use crate::manifest::SchemeKind;
use crate::passes::warps::Collectives;
use crate::{Feature, Module, Options, Packing, Shape, Source, Target, Translation, pipeline};

/// Null is never valid, so the heap starts with a gap.
const HEAP_START: usize = 256;
/// Lanes in a subgroup.
const SIZES: [u32; 6] = [4, 8, 16, 32, 64, 128];

fn target(subgroup_size: u32, reconverges: bool) -> Target {
    let mut target = Target { subgroup_size: Some(subgroup_size), ..Target::default() };
    target.features.extend(reconverges.then_some(Feature::ShaderSubgroupUniformControlFlow));
    target
}

fn link(ptx: &str) -> Module {
    Module::link([Source::new("k.ptx", ptx)]).unwrap()
}

fn shape(block: [u32; 3]) -> Shape {
    Shape { block: Some(block), dynamic_shared: Some(0), ..Shape::default() }
}

fn translate(ptx: &str, block: [u32; 3], target: &Target) -> Translation {
    link(ptx).translate("k", &Options::default(), target, &shape(block)).unwrap()
}

/// `tamper` may change the region tree before it runs.
fn run(
    ptx: &str,
    (target, shape): (&Target, &Shape),
    dispatch: &mut Dispatch,
    tamper: Tamper,
) -> Result<Collectives, String> {
    let (module, options) = (link(ptx), Options::default());
    let given = crate::front::Kernel::new(&module.0, "k", &options, target, shape).unwrap();
    let (function, (_, interface)) = pipeline::build_ir(&given)
        .map_err(|refusal| module.0.sources.error(refusal).to_string())?;
    let mut tree = pipeline::build_tree(&given, function);
    tamper(&tree.function, &mut tree.body);
    machine::run(&given, &interface, &tree, dispatch)?;
    Ok(interface.collectives)
}

fn dispatch_of(kernel: &Kernel) -> Dispatch {
    let (table, data) = (HEAP_START, HEAP_START + kernel.table.len());
    let pointer = |offset| [offset as u32, 1].into_iter().take(kernel.address_bits as usize / 32);
    Dispatch {
        blocks: kernel.blocks,
        arguments: pointer(data).chain(pointer(table)).collect(),
        heap: [&[0; HEAP_START], &kernel.table[..], &kernel.data].concat(),
    }
}

/// Gives the data buffer.
fn interpret(
    kernel: &Kernel,
    ptx: &str,
    (target, packing): (&Target, Packing),
    tamper: Tamper,
) -> Result<(Vec<u8>, Collectives), String> {
    let (mut dispatch, data) = (dispatch_of(kernel), HEAP_START + kernel.table.len());
    let collectives =
        run(ptx, (target, &Shape { packing, ..shape(kernel.block) }), &mut dispatch, tamper)?;
    Ok((dispatch.heap.split_off(data), collectives))
}

type Tamper = fn(&crate::ir::Function, &mut Vec<Node>);

fn describe(seed: u64, target: &Target) -> String {
    let reconverges = target.has(Feature::ShaderSubgroupUniformControlFlow);
    format!("seed {seed}, {:?} lanes, reconverging {reconverges}", target.subgroup_size)
}

fn check(seed: u64, kernel: &Kernel, how: (&Target, Packing), forcing: Forcing) -> Collectives {
    let (about, mut chosen) = (format!("{}, forcing {forcing:?}", describe(seed, how.0)), None);
    kernel.check(&about, forcing, |kernel, ptx| {
        let (data, collectives) = interpret(kernel, ptx, how, |_, _| {})?;
        chosen = Some(collectives);
        Ok(data)
    });
    chosen.unwrap()
}

/// Runs a program with subgroups of each size that fills its block.
fn check_program(seed: u64, program: &Program) -> Vec<Collectives> {
    let sizes = SIZES.into_iter().filter(|&size| program.threads.is_multiple_of(size as usize));
    let check = |size: u32| {
        let target = target(size, !(seed + u64::from(size.ilog2())).is_multiple_of(4));
        let bytes = program.data.iter().flat_map(|word| word.to_le_bytes());
        let heap = [0; HEAP_START].into_iter().chain(bytes).collect();
        let mut dispatch = Dispatch { blocks: 1, arguments: vec![HEAP_START as u32, 1], heap };
        let shape = shape([program.threads as u32, 1, 1]);
        let outcome = run(&program.ptx(), (&target, &shape), &mut dispatch, |_, _| {});
        let (words, _) = dispatch.heap[HEAP_START..].as_chunks();
        let words = words.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
        program.check(
            &describe(seed, &target),
            outcome.as_ref().map(|_| words).map_err(String::clone),
        );
        outcome.unwrap()
    };
    sizes.map(check).collect()
}

fn assert_valid(spirv: &[u32]) {
    let mut validator = Command::new("spirv-val");
    validator.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped());
    let mut validator = validator.spawn().expect("spirv-val is installed");
    let bytes: Vec<u8> = spirv.iter().flat_map(|word| word.to_le_bytes()).collect();
    validator.stdin.take().unwrap().write_all(&bytes).unwrap();
    assert!(validator.wait().unwrap().success());
}

#[test]
fn wide_subgroups_give_the_hosts_result() {
    let targets =
        [(32, true), (32, false), (64, true), (64, false), (32, true), (128, false), (16, false)];
    for seed in seeds(28) {
        let (size, reconverges) = targets[seed as usize % targets.len()];
        let forcing = match seed % 8 {
            0 => Forcing::Exit,
            1 => Forcing::NamedBarrier,
            _ => Forcing::Nothing,
        };
        check(
            seed,
            &Kernel::with_collectives(seed),
            (&target(size, reconverges), Packing::Never),
            forcing,
        );
    }
}

#[test]
fn warps_are_packed_into_subgroups_of_each_size() {
    for size in [4, 8, 16] {
        let is_packed = |seed: u64| {
            let forcing = if seed % 4 == 3 { Forcing::Exit } else { Forcing::Nothing };
            let how = (&target(size, true), Packing::Always);
            check(seed, &Kernel::with_collectives(seed), how, forcing).packed == 32 / size
        };
        assert!(seeds(12).filter(|&seed| is_packed(seed)).count() > 0, "run more seeds");
    }
}

#[test]
fn whole_warps_are_scheduled_on_subgroups_of_each_size() {
    for size in [4, 8, 16, 32] {
        let is_by_warps = |seed: u64| {
            let how = (&target(size, true), Packing::Never);
            check(seed, &Kernel::with_collectives(seed), how, Forcing::Arrival).scheme.by_warps
        };
        assert!(seeds(6).filter(|&seed| is_by_warps(seed)).count() > 0, "run more seeds");
    }
}

#[test]
fn warps_in_roles_pass_their_words_on() {
    let chosen = seeds(10).flat_map(|seed| check_program(seed, &Program::with_roles(seed)));
    let chosen: Vec<_> = chosen.map(|one| (one.scheme.kind, one.scheme.by_warps)).collect();
    for wanted in
        [(SchemeKind::Direct, false), (SchemeKind::Scheduled, true), (SchemeKind::Scheduled, false)]
    {
        assert!(chosen.contains(&wanted), "no kernel got {wanted:?}: run more seeds");
    }
}

#[test]
fn tiles_give_the_hosts_products() {
    seeds(3).for_each(|seed| drop(check_program(seed, &Program::with_products(seed, false))));
}

#[test]
fn rolled_code_does_what_the_unrolled_says() {
    seeds(3).for_each(|seed| drop(check_program(seed, &Program::unrolled(seed))));
}

#[test]
fn control_flow_keeps_to_vulkans_rules() {
    for seed in seeds(10) {
        check(
            seed,
            &Kernel::with_branches(seed),
            (&Target::default(), Packing::Never),
            Forcing::Nothing,
        );
    }
}

#[test]
fn modules_for_wide_subgroups_are_valid_and_give_the_hosts_result() {
    let mut sizes = Vec::new();
    for seed in seeds(16) {
        let target = target(32 << (seed % 2), seed % 4 < 2);
        let forcing = if seed % 5 == 4 { Forcing::NamedBarrier } else { Forcing::Nothing };
        Kernel::with_collectives(seed).check(&describe(seed, &target), forcing, |kernel, ptx| {
            let (translation, mut dispatch) =
                (translate(ptx, kernel.block, &target), dispatch_of(kernel));
            assert_valid(&translation.spirv);
            sizes.push(translation.manifest.assumptions.subgroup_size);
            spirv_machine::run(&translation, &mut dispatch)?;
            Ok(dispatch.heap.split_off(HEAP_START + kernel.table.len()))
        });
    }
    assert!(sizes.contains(&Some(32)) && sizes.contains(&Some(64)), "run more seeds");
}

#[test]
fn a_small_device_gives_the_hosts_result() {
    let small = Target { max_invocations: 24, ..Target::named("mobile").unwrap() };
    for seed in seeds(12) {
        let (kernel, forcing) = match seed % 4 {
            0 => (Kernel::with_collectives(seed), Forcing::NamedBarrier),
            1 => (Kernel::with_collectives(seed), Forcing::Nothing),
            _ => (Kernel::with_branches(seed), Forcing::Nothing),
        };
        check(seed, &kernel, (&small, Packing::Never), forcing);
    }
}

/// Two warps' worth of warp instructions, under `guard`.
fn warp_instructions(guard: &str) -> String {
    format!(
        ".version 8.0
        .target sm_80
        .address_size 64
        .entry k(.param .u64 data, .param .u64 table) {{
            .reg .b32 %r<4>; .reg .b64 %at; .reg .pred %odd, %first;
            mov.u32 %r0, %tid.x;
            setp.lt.u32 %first, %r0, 32;
            {guard}
            shfl.sync.down.b32 %r1, %r0, 16, 31, -1;
            setp.lt.u32 %odd, %r1, 20;
            vote.sync.ballot.b32 %r2, %odd, -1;
            redux.sync.add.u32 %r3, %r1, -1;
            ld.param.u64 %at, [data];
            mad.wide.u32 %at, %r0, 16, %at;
            st.global.v4.u32 [%at], {{%r0, %r1, %r2, %r3}};
        }}"
    )
}

fn uses(translation: &Translation, op: Spirv) -> bool {
    let module = rspirv::dr::load_words(&translation.spirv).unwrap();
    module.all_inst_iter().any(|inst| inst.class.opcode == op)
}

#[test]
fn a_subgroup_that_holds_whole_warps_needs_no_shared_memory() {
    for size in [32, 64] {
        let translation = translate(&warp_instructions(""), [64, 1, 1], &target(size, false));
        assert!(uses(&translation, Spirv::GroupNonUniformShuffle));
        assert!(uses(&translation, Spirv::GroupNonUniformBallot));
        assert!(!uses(&translation, Spirv::ControlBarrier));
        assert_eq!(translation.manifest.memory.workgroup_bytes, 0);
        assert_eq!(translation.manifest.assumptions.subgroup_size, Some(size));
        assert_valid(&translation.spirv);
    }
}

#[test]
fn one_warp_goes_alone_only_where_subgroups_reconverge() {
    use SchemeKind::{Direct, Predicated};
    let ptx = warp_instructions("@!%first ret;");
    for (size, reconverges, kind) in
        [(32, true, Direct), (32, false, Predicated), (64, true, Predicated)]
    {
        let Translation { manifest, spirv, .. } =
            translate(&ptx, [64, 1, 1], &target(size, reconverges));
        assert_eq!(manifest.scheme.kind, kind);
        assert_eq!(
            manifest.features.contains(&Feature::ShaderSubgroupUniformControlFlow),
            kind == Direct
        );
        assert_valid(&spirv);
    }
}

#[test]
fn the_interpreter_notices_a_missing_barrier() {
    let without_barriers: Tamper = |function, body| {
        body.retain(|node| !matches!(node, Node::Inst(value) if function[*value].op == Op::Barrier(Scope::Block)));
    };
    let mut kernel = Kernel::with_collectives(0);
    (kernel.block, kernel.address_bits) = ([64, 1, 1], 64);
    let how = (&Target::default(), Packing::Never);
    let outcome = interpret(&kernel, &warp_instructions(""), how, without_barriers);
    assert!(outcome.is_err_and(|error| error.contains("race")));
}
