//! Random kernels on the device, against their evaluation on the host.
//!
//! For a long run, name the seeds: `PTX2SPV_SEEDS=0..5000 cargo test --test random`.

use std::time::Duration;

use ptx2spv_runner::translator::Manifest;
use ptx2spv_runner::translator::manifest::SchemeKind;
use ptx2spv_runner::{Device, DeviceOptions, Error, Launch, MemoryMode, Options, Packing, Target};
use random_kernels::{Forcing, Kernel, Program, seeds};

fn device() -> Device {
    let mut options = DeviceOptions::default();
    options.validate = true;
    Device::open(&options).unwrap()
}

/// Runs the kernel in a way that the seed picks, and gives the manifest that it got.
fn check(
    device: &Device,
    seed: u64,
    kernel: &Kernel,
    forcing: Forcing,
    packing: Packing,
) -> Manifest {
    let mut options = Options::default();
    if seed % 4 == 1 && kernel.address_bits == 64 {
        options.memory = MemoryMode::Address;
    }
    // The portable target has no subgroup operations, and one view of shared memory.
    let mut ceiling =
        if seed % 3 == 2 { Target::default() } else { device.target().unwrap().clone() };
    if forcing == Forcing::Wait {
        // A resumable kernel then stops, and goes on in another dispatch, at nearly every chance.
        ceiling.faults.loop_cap = Some(64);
    }
    let mut manifest = None;
    let mut run = |kernel: &Kernel, ptx: &str| -> Result<Vec<u8>, Error> {
        let context = device.context_with(&options, Some(&ceiling))?;
        let (data, table) = (context.buffer(&kernel.data)?, context.buffer(&kernel.table)?);
        let launch = Launch::new("k", [kernel.blocks, 1, 1], kernel.block).arg(&data).arg(&table);
        manifest = Some(context.load_ptx(ptx)?.launch(&launch.packing(packing))?.manifest);
        data.read()
    };
    kernel.check(&format!("seed {seed}, forcing {forcing:?}"), forcing, |kernel, ptx| {
        run(kernel, ptx).map_err(|error| error.to_string())
    });
    manifest.unwrap()
}

#[test]
fn any_control_flow_gives_the_hosts_result() {
    let device = device();
    for seed in seeds(28) {
        let forcing = if seed % 7 == 6 { Forcing::Wait } else { Forcing::Nothing };
        check(&device, seed, &Kernel::with_branches(seed), forcing, Packing::Never);
    }
}

#[test]
fn collectives_give_the_hosts_result_under_each_scheme() {
    let (device, mut chosen) = (device(), Vec::new());
    for seed in seeds(14) {
        let kernel = Kernel::with_collectives(seed);
        let scheme = |forcing| check(&device, seed, &kernel, forcing, Packing::Never).scheme.kind;
        let cheapest = scheme(Forcing::Nothing);
        chosen.push(cheapest);
        if cheapest == SchemeKind::Direct {
            scheme(Forcing::Exit);
        }
        if cheapest != SchemeKind::Scheduled || seed % 2 == 0 {
            let forcing = [Forcing::Wait, Forcing::NamedBarrier, Forcing::Wait, Forcing::Arrival];
            assert_eq!(scheme(forcing[seed as usize % 4]), SchemeKind::Scheduled);
        }
    }
    for kind in [SchemeKind::Direct, SchemeKind::Predicated, SchemeKind::Scheduled] {
        assert!(chosen.contains(&kind), "no kernel got {kind:?}: run more seeds");
    }
}

#[test]
fn packed_warps_give_the_hosts_result() {
    let device = device();
    let is_packed = |seed| {
        let kernel = Kernel::with_collectives(seed);
        let manifest = check(&device, seed, &kernel, Forcing::Nothing, Packing::Always);
        manifest.workgroup.threads_per_invocation.is_some()
    };
    assert!(
        seeds(14).filter(|&seed| is_packed(seed)).count() > 0,
        "none was packed: run more seeds"
    );
}

fn check_program(device: &Device, seed: u64, program: &Program) -> Manifest {
    let mut options = Options::default();
    options.memory = if seed % 3 == 1 { MemoryMode::Address } else { MemoryMode::Descriptor };
    let mut manifest = None;
    let mut run = || -> Result<Vec<u32>, Error> {
        let context = device.context_with(&options, None)?;
        let data = context.buffer(&program.data)?;
        let launch = Launch::new("k", [1; 3], [program.threads as u32, 1, 1]).arg(&data);
        let launch = launch.timeout(Duration::from_secs(60));
        manifest = Some(context.load_ptx(program.ptx())?.launch(&launch)?.manifest);
        data.read()
    };
    program.check(&format!("seed {seed}"), run().map_err(|error| error.to_string()));
    manifest.unwrap()
}

#[test]
fn tiles_give_the_hosts_products() {
    let device = device();
    for seed in seeds(6) {
        check_program(&device, seed, &Program::with_products(seed, seed % 2 == 0));
    }
}

#[test]
fn rolled_code_does_what_the_unrolled_says() {
    let device = device();
    for seed in seeds(6) {
        check_program(&device, seed, &Program::unrolled(seed));
    }
}

#[test]
fn warps_in_roles_pass_their_words_on() {
    let device = device();
    let scheme = |seed| check_program(&device, seed, &Program::with_roles(seed)).scheme;
    let chosen: Vec<_> =
        seeds(24).map(scheme).map(|scheme| (scheme.kind, scheme.by_warps)).collect();
    for wanted in
        [(SchemeKind::Direct, false), (SchemeKind::Scheduled, true), (SchemeKind::Scheduled, false)]
    {
        assert!(chosen.contains(&wanted), "no kernel got {wanted:?}: run more seeds");
    }
}
