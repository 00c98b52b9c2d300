//! A case's buffers, variables and images, in the driver's memory. They last until the process ends.

#![allow(unsafe_code)]

use cuda_api::driver::{self, result};
use cuda_api::types::memory_type::{DEVICE, HOST};
use cuda_api::types::{Address, ArrayShape, Copy3D, Handle, Side};
use cuda_api::{In, Result};

use super::{Programs, c_string, images, refused};
use crate::case::{Kind, Object, Place};
use crate::failure::Failure;

pub(super) enum Storage {
    Linear {
        address: Address,
        bytes: u64,
    },
    /// The array of each level, and their mipmap if there are several.
    Image {
        shape: ArrayShape,
        levels: Vec<Handle>,
        mipmap: Option<Handle>,
    },
}

fn variable(module: Handle, name: &str) -> Result<Storage> {
    let (mut address, mut bytes) = (0, 0);
    driver::cuModuleGetGlobal_v2(
        (&mut address).into(),
        (&mut bytes).into(),
        module,
        (&*c_string(name)).into(),
    )?;
    Ok(Storage::Linear { address, bytes })
}

/// The variables that the driver has names for, with their contents.
pub(super) fn variables(
    modules: &[Handle],
    programs: &Programs,
) -> Result<Vec<(Storage, Vec<u8>)>> {
    let declared = modules.iter().zip(&programs.all).flat_map(|(&module, program)| {
        program.parsed().variables().items.iter().flat_map(move |item| variable(module, &item.name))
    });
    declared.map(|variable| variable.read().map(|bytes| (variable, bytes))).collect()
}

impl Storage {
    pub(super) fn allocate(
        object: &Object,
        modules: &[Handle],
        programs: &Programs,
    ) -> Result<Self, Failure> {
        let bytes = object.initial.bytes.len() as u64;
        let made = match &object.kind {
            Kind::Buffer => result(|address| driver::cuMemAlloc_v2(address, bytes.max(1)))
                .map(|address| Self::Linear { address, bytes }),
            Kind::Image(image) => images::allocate(&image.shape),
            Kind::Variable => {
                let known =
                    programs.all.iter().flat_map(|program| &program.parsed().variables().items);
                let found = modules.iter().find_map(|&module| variable(module, &object.name).ok());
                return found.ok_or_else(|| {
                    object.place.unknown("variable", &object.name, known.map(|item| &*item.name))
                });
            }
        };
        made.map_err(refused(&object.place, "this"))
    }

    /// The bytes of a pointer to it. An image has none.
    pub(super) fn address(&self) -> Vec<u8> {
        if let Self::Linear { address, .. } = self {
            address.to_le_bytes().into()
        } else {
            Vec::new()
        }
    }

    fn size(&self) -> u64 {
        match self {
            Self::Linear { bytes, .. } => *bytes,
            Self::Image { shape, levels, .. } => (0..levels.len())
                .map(|level| shape.level(level as u32).copied_extent().iter().product::<u64>())
                .sum(),
        }
    }

    /// The copies that bring it to so many bytes of the host: a range of linear memory, or all of an image.
    fn downloads(&self, offset: u64, mut host: Address, length: u64) -> Vec<Copy3D> {
        match self {
            _ if length == 0 => Vec::new(),
            Self::Linear { address, .. } => vec![Copy3D::line(
                Side::linear(HOST, host),
                Side::linear(DEVICE, address + offset),
                length,
            )],
            Self::Image { shape, levels, .. } => {
                Vec::from_iter((0..).zip(levels).map(|(level, &array)| {
                    let extent @ [pitch, height, depth] = shape.level(level).copied_extent();
                    let to = Side { pitch, height, ..Side::linear(HOST, host) };
                    host += pitch * height * depth;
                    Copy3D { from: Side::array(array, [0; 3]), to, extent }
                }))
            }
        }
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8], place: &Place) -> Result<(), Failure> {
        let (length, size) = (bytes.len() as u64, self.size());
        if offset.saturating_add(length) > size
            || (matches!(self, Self::Image { .. }) && length != size)
        {
            return Err(place
                .error(format!("{length} bytes at offset {offset} do not fit in {size} bytes")));
        }
        for Copy3D { from, to, extent } in self.downloads(offset, bytes.as_ptr() as Address, length)
        {
            // SAFETY: the copy reads within `bytes`, and has done so when it returns.
            unsafe { driver::cuMemcpy3D_v2(In::from(&Copy3D { from: to, to: from, extent })) }
                .map_err(refused(place, "a copy"))?;
        }
        Ok(())
    }

    pub(super) fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        for copy in self.downloads(0, bytes.as_mut_ptr() as Address, self.size()) {
            // SAFETY: the copy writes within `bytes`, and has done so when it returns.
            unsafe { driver::cuMemcpy3D_v2(In::from(&copy)) }?;
        }
        Ok(bytes)
    }
}
