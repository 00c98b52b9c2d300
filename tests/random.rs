//! Random kernels on the device, against their evaluation on the host.
//!
//! For a long run, name the seeds: `PTX2SPV_SEEDS=0..5000 cargo test --test random`.

use ptx2spv_runner::translator::manifest::SchemeKind;
use ptx2spv_runner::{Device, DeviceOptions, Error, Launch, MemoryMode, Options, Target};
use random_kernels::{Forcing, Kernel, seeds};

fn device() -> Device {
    let mut options = DeviceOptions::default();
    options.validate = true;
    Device::open(&options).unwrap()
}

/// Runs the kernel in a way that the seed picks, and gives the scheme that it got.
fn check(device: &Device, seed: u64, kernel: &Kernel, forcing: Forcing) -> SchemeKind {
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
    let mut scheme = None;
    let mut run = |kernel: &Kernel, ptx: &str| -> Result<Vec<u8>, Error> {
        let context = device.context_with(&options, Some(&ceiling))?;
        let (data, table) = (context.buffer(&kernel.data)?, context.buffer(&kernel.table)?);
        let launch = Launch::new("k", [kernel.blocks, 1, 1], kernel.block).arg(&data).arg(&table);
        scheme = Some(context.load_ptx(ptx)?.launch(&launch)?.manifest.scheme.kind);
        data.read()
    };
    kernel.check(&format!("seed {seed}, forcing {forcing:?}"), forcing, |kernel, ptx| {
        run(kernel, ptx).map_err(|error| error.to_string())
    });
    scheme.unwrap()
}

#[test]
fn any_control_flow_gives_the_hosts_result() {
    let device = device();
    for seed in seeds(28) {
        let forcing = if seed % 7 == 6 { Forcing::Wait } else { Forcing::Nothing };
        check(&device, seed, &Kernel::with_branches(seed), forcing);
    }
}

#[test]
fn collectives_give_the_hosts_result_under_each_scheme() {
    let (device, mut chosen) = (device(), Vec::new());
    for seed in seeds(14) {
        let kernel = Kernel::with_collectives(seed);
        let cheapest = check(&device, seed, &kernel, Forcing::Nothing);
        chosen.push(cheapest);
        if cheapest == SchemeKind::Direct {
            check(&device, seed, &kernel, Forcing::Exit);
        }
        if cheapest != SchemeKind::Scheduled || seed % 2 == 0 {
            let forcing = if seed % 2 == 0 { Forcing::Wait } else { Forcing::NamedBarrier };
            assert_eq!(check(&device, seed, &kernel, forcing), SchemeKind::Scheduled);
        }
    }
    for kind in [SchemeKind::Direct, SchemeKind::Predicated, SchemeKind::Scheduled] {
        assert!(chosen.contains(&kind), "no kernel got {kind:?}: run more seeds");
    }
}
