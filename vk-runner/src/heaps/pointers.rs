//! Pointers of 32 and 64 bits.

use crate::Error;

/// Higher 32-bit addresses stand for the other state spaces.
const END_OF_32_BIT_ADDRESSES: u64 = 0xC000_0000;

/// The width of a module's pointers. One of 32 bits is an offset in the first heap.
#[derive(Clone, Copy)]
pub(crate) struct Pointers {
    pub(crate) bytes: usize,
}

impl Pointers {
    const FIRST_HEAP: u64 = 1 << 32;

    /// The module's form of a 64-bit pointer.
    pub(crate) fn narrow(self, address: u64) -> Result<u64, Error> {
        match address.wrapping_sub(Self::FIRST_HEAP) {
            _ if self.bytes == 8 => Ok(address),
            offset @ ..END_OF_32_BIT_ADDRESSES => Ok(offset),
            _ => Err(Error::Invalid("under `.address_size 32`, all buffers must fit in one storage buffer of the device".into())),
        }
    }

    /// The 64-bit form of one of the module's pointers.
    pub(crate) fn widen(self, pointer: u64) -> u64 {
        if self.bytes == 8 { pointer } else { Self::FIRST_HEAP | u64::from(pointer as u32) }
    }
}

/// The number that up to eight little-endian bytes hold.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
