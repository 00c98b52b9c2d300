//! Texture and surface objects. Their handles are the runner's, since kernels read them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cuda_api::types::{Handle, Resource, Sampler};
use cuda_api::{In, Out, Result, Status, call, lacks};

use super::View;
use crate::process::process;
use crate::{context, locked};

/// Each object, with the id of its context.
static OBJECTS: Mutex<BTreeMap<u64, (Handle, Arc<View>)>> = Mutex::new(BTreeMap::new());

pub(super) fn all() -> Vec<Arc<View>> {
    locked(&OBJECTS).values().map(|(_, view)| view.clone()).collect()
}

pub fn destroy_views_of(context_id: Handle) {
    locked(&OBJECTS).retain(|_, (owner, _)| *owner != context_id);
}

fn create(object: Out<u64>, make: impl FnOnce() -> Result<View>) -> Result {
    let context = context::current()?;
    object.make(|| {
        let view = make()?;
        let value = view.handle.value();
        locked(&OBJECTS).insert(value, (context.id, view.into()));
        Ok(value)
    })
}

fn get(object: u64) -> Result<Arc<View>> {
    process()?;
    Ok(locked(&OBJECTS).get(&object).ok_or(Status::INVALID_VALUE)?.1.clone())
}

#[call(5000)]
fn cuTexObjectCreate(
    object: Out<u64>,
    resource: In<Resource>,
    sampler: In<Sampler>,
    other_format: In<u8>,
) -> Result {
    if !other_format.is_null() {
        return Err(lacks("a texture with a resource view"));
    }
    create(object, || View::texture(resource.get()?, sampler.get()?))
}

#[call(5000)]
fn cuSurfObjectCreate(object: Out<u64>, resource: In<Resource>) -> Result {
    create(object, || View::surface(resource.get()?))
}

#[call(5000, cuSurfObjectDestroy = 5000)]
fn cuTexObjectDestroy(object: u64) -> Result {
    if object == 0 {
        process().map(drop)
    } else {
        get(object).map(|_| _ = locked(&OBJECTS).remove(&object))
    }
}

#[call(5000, cuSurfObjectGetResourceDesc = 5000)]
fn cuTexObjectGetResourceDesc(resource: Out<Resource>, object: u64) -> Result {
    resource.set(get(object)?.resource)
}

#[call(5000)]
fn cuTexObjectGetTextureDesc(sampler: Out<Sampler>, object: u64) -> Result {
    sampler.set(get(object)?.sampler.ok_or(Status::INVALID_VALUE)?)
}

/// It is an error to ask this of a texture that has no resource view, and none has.
#[call(5000)]
fn cuTexObjectGetResourceViewDesc(_view: Out<u8>, object: u64) -> Result {
    get(object).and(Err(Status::INVALID_VALUE))
}
