//! The library as its users call it, under the validation layers.

use std::sync::LazyLock;

use ptx2spv_runner::{
    Argument, Context, Device, DeviceOptions, Error, Launch, MemoryMode, Module, Options,
};

const KERNELS: &str = include_str!("kernels.ptx");
const ONE: [u32; 3] = [1; 3];

static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    let mut options = DeviceOptions::default();
    options.validate = true;
    Device::open(&options).unwrap()
});

fn in_both_modes(test: impl Fn(&Context, &Module) -> Result<(), Error>) {
    for memory in [MemoryMode::Descriptor, MemoryMode::Address] {
        let mut options = Options::default();
        options.memory = memory;
        let context = DEVICE.context_with(&options, None).unwrap();
        // A small first heap, so that a large buffer starts a second.
        context.reserve([4096]);
        let module = context.load_ptx(KERNELS).unwrap();
        test(&context, &module).unwrap_or_else(|error| panic!("{memory:?}: {error}"));
    }
}

#[test]
fn a_grid_past_the_device_s_limits_is_split() {
    in_both_modes(|context, module| {
        for grid in [[70_001, 2, 1], [2, 1, 66_000]] {
            let blocks: u32 = grid.iter().product();
            let numbers = context.buffer(&vec![1u32; blocks as usize])?;
            module.launch(&Launch::new("add_block_number", grid, ONE).arg(&numbers))?;
            assert!(numbers.read::<u32>()?.into_iter().eq(1..=blocks));
        }
        Ok(())
    });
}

#[test]
fn arguments_may_be_distinct_the_same_or_null() {
    in_both_modes(|context, module| {
        let launch = |a: Argument, b: Argument| {
            module.launch(&Launch::new("write_both_read_first", ONE, ONE).arg(a).arg(b))
        };
        let (first, second) = (context.zeroed(8)?, context.zeroed(1 << 20)?);
        launch((&first).into(), (&second).into())?;
        assert_eq!((first.read::<u32>()?, second.read::<u32>()?[0]), (vec![1, 1], 2));
        launch((&first).into(), (&first).into())?;
        assert_eq!(first.read::<u32>()?, [2, 2]);
        launch(Argument::Pointer(second.clone(), 16), 0u64.into())?;
        assert_eq!(second.read::<u32>()?[4..6], [1, 1]);
        Ok(())
    });
}

#[test]
fn stored_pointers_reach_every_heap() {
    in_both_modes(|context, module| {
        let (near, far) = (context.buffer(&[10u32])?, context.buffer(&vec![20u32; 1 << 18])?);
        let table = context.buffer(&[module.address_of(&near)?, module.address_of(&far)? + 4])?;
        module.launch(&Launch::new("increment_through_table", ONE, [2, 1, 1]).arg(&table))?;
        assert_eq!((near.read::<u32>()?[0], &far.read::<u32>()?[..3]), (11, &[20, 21, 20][..]));
        Ok(())
    });
}

#[test]
fn a_long_loop_runs_whole_and_only_once() {
    const TRIPS: u32 = 200_000;
    in_both_modes(|context, module| {
        let state = context.buffer(&[1u32])?;
        let mut wanted = 1u32;
        for _ in 0..2 {
            module.launch(&Launch::new("iterate", ONE, ONE).arg(&state).arg(TRIPS))?;
            wanted = (0..TRIPS).fold(wanted, |value, _| value.wrapping_mul(5).wrapping_add(1));
            assert_eq!(state.read::<u32>()?, [wanted]);
        }
        Ok(())
    });
}

#[test]
fn large_shared_memory_is_each_block_s_own_however_the_grid_is_split() {
    const BLOCKS: u32 = 700;
    in_both_modes(|context, module| {
        let numbers = context.zeroed(u64::from(BLOCKS) * 4)?;
        module.launch(
            &Launch::new("pass_through_shared", [BLOCKS / 7, 7, 1], [64, 1, 1])
                .shared(227 << 10)
                .arg(&numbers),
        )?;
        assert!(numbers.read::<u32>()?.into_iter().eq(0..BLOCKS));
        Ok(())
    });
}

#[test]
fn variables_last_until_they_are_reset() {
    in_both_modes(|_, module| {
        let (count, launch) =
            (module.variable("count")?, Launch::new("count_threads", ONE, [3, 1, 1]));
        module.launch(&launch)?;
        module.launch(&launch)?;
        assert_eq!(count.read::<u32>()?, [106]);
        module.reset_variables()?;
        assert_eq!(count.read::<u32>()?, [100]);
        Ok(())
    });
}

#[test]
fn freed_memory_comes_back_as_zeros() {
    in_both_modes(|context, module| {
        let address = module.address_of(&context.buffer(&[7u8; 5])?)?;
        let again = context.zeroed(5)?;
        assert_eq!((module.address_of(&again)?, again.read::<u8>()?), (address, vec![0; 5]));
        assert!(address != 0 && address % 256 == 0);
        Ok(())
    });
}

#[test]
fn misuse_is_an_error_that_names_the_cause() {
    in_both_modes(|context, module| {
        let foreign = DEVICE.context()?.zeroed(4)?;
        let failure =
            module.launch(&Launch::new("add_block_number", ONE, ONE).arg(&foreign)).unwrap_err();
        assert!(failure.to_string().contains("another context"), "{failure}");
        assert!(matches!(foreign.write(2, &[0u32]), Err(Error::Invalid(_))));
        assert!(matches!(context.zeroed(u64::MAX), Err(Error::Limit { .. })));
        Ok(())
    });
}

/// What is expected of each lavapipe was found with hand-written shaders.
#[test]
fn the_probes_find_what_is_known_of_the_driver() {
    let (info, target) = (DEVICE.info(), DEVICE.target().unwrap());
    let (faults, f32) = (target.faults, target.arithmetic.f32);
    assert!(target.subgroup_size.is_none_or(u32::is_power_of_two));
    let Some(version) = info.driver.strip_prefix("llvmpipe Mesa ") else {
        return assert_eq!((faults.loop_cap, faults.fence_is_barrier), (None, false));
    };

    // Its name ends with the width of its vectors, and it runs at most 16 lanes of 32 bits.
    let bits = info.name.strip_suffix(" bits)").and_then(|name| name.rsplit(' ').next());
    assert_eq!(target.subgroup_size, bits.map(|bits| (bits.parse::<u32>().unwrap() / 32).min(16)));
    assert!(f32.exact_div_sqrt && target.arithmetic.exact_f16_conversions);
    assert_eq!(target.arithmetic.f64, f32);
    let loops = (faults.loop_cap, faults.loses_loop_results, faults.miscounts_trips);
    if version.starts_with("22.") {
        assert_eq!(loops, (Some(65_535), true, false));
        assert!(faults.fence_is_barrier && faults.folds_float_zero);
        assert!(!f32.fused_fma && f32.keeps_denormals);
    } else if version.starts_with("26.2.") {
        assert_eq!(loops, (None, false, true));
        assert!(!faults.fence_is_barrier);
        assert!(f32.fused_fma && !f32.keeps_denormals);
    }
}
