//! A module's `.texref` and `.surfref` variables, which a program sets up one property at a time.

use std::sync::{Arc, Mutex};

use cuda_api::types::{Address, Handle, Resource, Sampler};
use cuda_api::{In, Out, Result, Status, call, require};

use super::View;
use super::arrays::{Array, FlatShape, Mipmap};
use crate::device::ALIGNMENT;
use crate::handles::{self, Object};
use crate::locked;

const CLAMP: u32 = 1;

pub struct Reference {
    pub handle: Handle,
    pub name: String,
    pub is_surface: bool,
    state: Mutex<State>,
}

impl Object for Reference {}

#[derive(Default)]
struct State {
    /// What it is bound to, if `of` is not 0.
    resource: Resource,
    sampler: Sampler,
    /// Made at the first launch after a change.
    view: Option<Arc<View>>,
}

impl Reference {
    pub fn create(owner: Handle, name: &str, is_surface: bool) -> Arc<Self> {
        let sampler = Sampler { address: [CLAMP; 3], ..Sampler::default() };
        let (handle, state) = (handles::fresh(), Mutex::new(State { sampler, ..State::default() }));
        handles::put(
            handle,
            owner,
            Self { handle, name: name.to_owned(), is_surface, state }.into(),
        )
    }

    pub(super) fn view(&self) -> Result<Option<Arc<View>>> {
        let State { resource, sampler, view } = &mut *locked(&self.state);
        if view.is_none() && resource.of != 0 {
            *view = Some(
                if self.is_surface {
                    View::surface(*resource)
                } else {
                    View::texture(*resource, *sampler)
                }?
                .into(),
            );
        }
        Ok(view.clone())
    }
}

fn change(reference: Handle, edit: impl FnOnce(&mut Resource, &mut Sampler)) -> Result {
    let reference = handles::get::<Reference>(reference)?;
    let state = &mut *locked(&reference.state);
    edit(&mut state.resource, &mut state.sampler);
    state.view = None;
    Ok(())
}

fn read(reference: Handle) -> Result<(Resource, Sampler)> {
    let reference = handles::get::<Reference>(reference)?;
    let state = locked(&reference.state);
    Ok((state.resource, state.sampler))
}

fn bound(reference: Handle, kinds: &[u32], to: Out<u64>) -> Result {
    let (resource, _) = read(reference)?;
    require(resource.of != 0 && kinds.contains(&resource.kind)).and_then(|()| to.set(resource.of))
}

#[call(2000, cuSurfRefSetArray = 3000)]
fn cuTexRefSetArray(reference: Handle, array: Handle) -> Result {
    let shape = handles::get::<Array>(array)?.shape;
    let new = Resource {
        of: array as u64,
        format: shape.format,
        channels: shape.channels,
        ..Resource::default()
    };
    change(reference, |resource, _| *resource = new)
}

#[call(2000, cuSurfRefGetArray = 3000)]
fn cuTexRefGetArray(array: Out<u64>, reference: Handle) -> Result {
    bound(reference, &[Resource::ARRAY], array)
}

#[call(5000)]
fn cuTexRefSetMipmappedArray(reference: Handle, mipmap: Handle) -> Result {
    cuTexRefSetArray(reference, handles::get::<Mipmap>(mipmap)?.0[0].0)?;
    change(reference, |resource, _| {
        (resource.kind, resource.of) = (Resource::MIPMAP, mipmap as u64)
    })
}

#[call(5000)]
fn cuTexRefGetMipmappedArray(mipmap: Out<u64>, reference: Handle) -> Result {
    bound(reference, &[Resource::MIPMAP], mipmap)
}

/// The texture starts at an aligned address, and the kernel must add `offset`.
#[call(3020)]
fn cuTexRefSetAddress_v2(
    offset: Out<u64>,
    reference: Handle,
    address: Address,
    bytes: u64,
) -> Result {
    let skipped = address % ALIGNMENT;
    offset.set(skipped).or(require(skipped == 0))?;
    let (of, width) = (address - skipped, bytes.saturating_add(skipped));
    change(reference, |resource, _| {
        *resource = Resource { kind: Resource::LINEAR, of, width, ..*resource }
    })
}

#[call(4010, cuTexRefSetAddress2D_v2 = 3020)]
fn cuTexRefSetAddress2D_v3(
    reference: Handle,
    shape: In<FlatShape>,
    of: Address,
    pitch: u64,
) -> Result {
    let FlatShape { extent: [width, height], format, channels } = shape.get()?;
    change(reference, |resource, _| {
        *resource = Resource {
            kind: Resource::PITCHED,
            of,
            format,
            channels,
            width,
            height,
            pitch,
            ..*resource
        }
    })
}

#[call(3020)]
fn cuTexRefGetAddress_v2(address: Out<Address>, reference: Handle) -> Result {
    bound(reference, &[Resource::LINEAR, Resource::PITCHED], address)
}

#[call(2000)]
fn cuTexRefSetFormat(reference: Handle, format: u32, channels: u32) -> Result {
    change(reference, |resource, _| (resource.format, resource.channels) = (format, channels))
}

#[call(2000)]
fn cuTexRefGetFormat(format: Out<u32>, channels: Out<u32>, reference: Handle) -> Result {
    let (resource, _) = read(reference)?;
    format.offer(resource.format);
    channels.offer(resource.channels);
    Ok(())
}

#[call(2000)]
fn cuTexRefSetAddressMode(reference: Handle, axis: u32, mode: u32) -> Result {
    require(axis < 3)
        .and_then(|()| change(reference, |_, sampler| sampler.address[axis as usize] = mode))
}

#[call(2000)]
fn cuTexRefGetAddressMode(mode: Out<u32>, reference: Handle, axis: u32) -> Result {
    mode.set(*read(reference)?.1.address.get(axis as usize).ok_or(Status::INVALID_VALUE)?)
}

#[call(5000)]
fn cuTexRefSetMipmapLevelClamp(reference: Handle, least: f32, most: f32) -> Result {
    change(reference, |_, sampler| sampler.level_range = [least, most])
}

#[call(5000)]
fn cuTexRefGetMipmapLevelClamp(least: Out<f32>, most: Out<f32>, reference: Handle) -> Result {
    let range = read(reference)?.1.level_range;
    least.set(range[0]).and(most.set(range[1]))
}

#[call(8000)]
fn cuTexRefSetBorderColor(reference: Handle, colour: In<[f32; 4]>) -> Result {
    colour.get().and_then(|colour| change(reference, |_, sampler| sampler.border = colour))
}

#[call(8000)]
fn cuTexRefGetBorderColor(colour: Out<[f32; 4]>, reference: Handle) -> Result {
    colour.set(read(reference)?.1.border)
}

/// Exports the calls that set and read one field of the sampler.
macro_rules! properties {
    ($($field:ident: $type:ty, $set:ident $get:ident $since:literal;)*) => {$(
        #[call($since)]
        fn $set(reference: Handle, value: $type) -> Result {
            change(reference, |_, sampler| sampler.$field = value)
        }

        #[call($since)]
        fn $get(value: Out<$type>, reference: Handle) -> Result {
            value.set(read(reference)?.1.$field)
        }
    )*};
}

properties! {
    filter: u32, cuTexRefSetFilterMode cuTexRefGetFilterMode 2000;
    flags: u32, cuTexRefSetFlags cuTexRefGetFlags 2000;
    mipmap_filter: u32, cuTexRefSetMipmapFilterMode cuTexRefGetMipmapFilterMode 5000;
    level_bias: f32, cuTexRefSetMipmapLevelBias cuTexRefGetMipmapLevelBias 5000;
    max_anisotropy: u32, cuTexRefSetMaxAnisotropy cuTexRefGetMaxAnisotropy 5000;
}
