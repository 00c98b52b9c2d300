//! Gives PTX to the driver's compiler.

use std::ffi::CStr;

use cuda_api::driver::{self, result};
use cuda_api::types::Handle;
use cuda_api::{In, Out, Result};
use ptx2spv_runner::Source;

use super::{c_string, refused};
use crate::case::Place;
use crate::failure::Failure;

const PTX: u32 = 1;
/// The options for the error log, and for its size.
const LOG_OPTIONS: [u32; 2] = [5, 6];

pub(super) fn load(sources: &[Source], place: &Place) -> Result<Handle, Failure> {
    let mut log = vec![0u8; 1 << 14];
    let mut values = [log.as_mut_ptr() as usize, log.len()];
    let (options, values) = (In::from(&LOG_OPTIONS[..]), Out::from(&mut values[..]));
    let loaded = match sources {
        [one] => result(|module| {
            driver::cuModuleLoadDataEx(
                module,
                c_string(&one.text).as_bytes_with_nul().into(),
                2,
                options,
                values,
            )
        }),
        _ => result(|linker| driver::cuLinkCreate_v2(2, options, values, linker)).and_then(
            |linker| {
                let linked = link(linker, sources);
                driver::cuLinkDestroy(linker).and(linked)
            },
        ),
    };
    loaded.map_err(|status| {
        let (failure, log) = (
            refused(place, "the PTX")(status),
            CStr::from_bytes_until_nul(&log).unwrap_or_default(),
        );
        Failure {
            message: format!("{}\n{}", failure.message, log.to_string_lossy()).trim_end().into(),
            ..failure
        }
    })
}

#[allow(unsafe_code)]
fn link(linker: Handle, sources: &[Source]) -> Result<Handle> {
    for source in sources {
        let (text, name) = (c_string(&source.text), c_string(&source.name));
        let bytes = text.as_bytes_with_nul();
        driver::cuLinkAddData_v2(
            linker,
            PTX,
            bytes.into(),
            bytes.len(),
            (&*name).into(),
            0,
            In::NULL,
            Out::NULL,
        )?;
    }
    let image = result(|image| driver::cuLinkComplete(linker, image, (&mut 0).into()))?;
    result(|module| {
        // SAFETY: the linker keeps its image until it is destroyed.
        driver::cuModuleLoadDataEx(module, unsafe { In::at(image) }, 0, In::NULL, Out::NULL)
    })
}
