//! `cudaDeviceProp`, which is a row of the driver's attributes.

use cuda_api::driver::{self, result};
use cuda_api::{Out, Result, call};

/// Where the name, the UUID and the size of memory lie, and where the attributes start.
const NAME_BYTES: usize = 256;
const MEMORY_AT: usize = 288;
const BYTES: usize = if cfg!(cuda = "12") { 1032 } else { 1008 };

/// The `CUdevice_attribute` of each field after the size of memory. Those of CUDA 13 end where those of 12 have
/// reserved words.
#[rustfmt::skip]
const FIELDS: [u32; 118] = [
    8, 12, 10, 11, 1, 2, 3, 4, 5, 6, 7, 13, 9, 75, 76, 14, 51, 15, 16, 17, 18, 19, 20,
    // Textures.
    21, 77, 69, 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54,
    // Surfaces.
    55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 30,
    31, 32, 33, 34, 50, 35, 40, 41, 36, 37, 38, 108, 39, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 95,
    96, 97, 100, 101, 106, 109, 111, 99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129,
    130, 131, 133, 134, 139, 140,
];
/// The fields that are a `size_t`.
const WIDE: [u32; 9] = [8, 11, 9, 14, 51, 30, 81, 97, 111];
/// The fields that the other version has alone.
const ABSENT: &[u32] = if cfg!(cuda = "12") {
    &[130, 131, 133, 134, 139, 140]
} else {
    &[13, 15, 17, 20, 69, 36, 87, 96]
};

#[cfg_attr(cuda = "12", call(cudaGetDeviceProperties_v2))]
#[cfg_attr(cuda = "13", call)]
fn cudaGetDeviceProperties(properties: Out<u8>, device: i32) -> Result {
    let mut bytes = vec![0; NAME_BYTES];
    driver::cuDeviceGetName(Out::from(&mut bytes[..]), NAME_BYTES as i32, device)?;
    bytes.extend(result(|uuid| driver::cuDeviceGetUuid_v2(uuid, device))?);
    bytes.resize(MEMORY_AT, 0);
    bytes.extend(result(|total| driver::cuDeviceTotalMem_v2(total, device))?.to_ne_bytes());
    for attribute in FIELDS.into_iter().filter(|attribute| !ABSENT.contains(attribute)) {
        let value = result(|value| driver::cuDeviceGetAttribute(value, attribute, device))?;
        if WIDE.contains(&attribute) {
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            bytes.extend((value as u64).to_ne_bytes());
        } else {
            bytes.extend(value.to_ne_bytes());
        }
    }
    bytes.resize(BYTES, 0);
    properties.set_all(bytes)
}
