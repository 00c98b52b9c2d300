//! User objects: things of the program's that are destroyed once it and its graphs are done with them.

use std::sync::{Arc, Mutex};

use cuda_api::types::{Handle, HostFunction};
use cuda_api::{Out, Result, Status, call, require};

use super::Graph;
use crate::handles::{self, NOBODY, Object};
use crate::locked;
use crate::process::process;

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

struct UserObject {
    handle: Handle,
    destroy: extern "C" fn(usize),
    data: usize,
    references: Mutex<u64>,
}

impl Object for UserObject {
    const MISSING: Status = Status::INVALID_VALUE;
}

impl UserObject {
    fn release(&self, count: u64) -> Result {
        let mut references = locked(&self.references);
        *references = references.checked_sub(count).ok_or(Status::INVALID_VALUE)?;
        if *references == 0 {
            handles::forget([self.handle]);
            (self.destroy)(self.data);
        }
        Ok(())
    }
}

/// One reference, which a graph has.
pub(super) struct Share(Arc<UserObject>);

impl Clone for Share {
    fn clone(&self) -> Self {
        *locked(&self.0.references) += 1;
        Self(self.0.clone())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        _ = self.0.release(1);
    }
}

#[call(11030)]
fn cuUserObjectCreate(
    object: Out<Handle>,
    data: usize,
    destroy: HostFunction,
    references: u32,
    flags: u32,
) -> Result {
    process().and(require(references > 0 && flags == NO_DESTRUCTOR_SYNC))?;
    let (handle, destroy) = (handles::fresh(), destroy.ok_or(Status::INVALID_VALUE)?);
    let new = UserObject { handle, destroy, data, references: Mutex::new(references.into()) };
    object.make(|| Ok(handles::put(handle, NOBODY, new.into()).handle))
}

#[call(11030)]
fn cuUserObjectRetain(object: Handle, count: u32) -> Result {
    handles::get::<UserObject>(object).map(|object| *locked(&object.references) += u64::from(count))
}

#[call(11030)]
fn cuUserObjectRelease(object: Handle, count: u32) -> Result {
    handles::get::<UserObject>(object)?.release(count.into())
}

#[call(11030)]
fn cuGraphRetainUserObject(graph: Handle, object: Handle, count: u32, flags: u32) -> Result {
    let (graph, own) = (handles::get::<Graph>(graph)?, handles::get::<UserObject>(object)?);
    require(flags <= MOVE)?;
    cuUserObjectRetain(object, if flags == MOVE { 0 } else { count })?;
    locked(&graph.contents).objects.extend((0..count).map(|_| Share(own.clone())));
    Ok(())
}

#[call(11030)]
fn cuGraphReleaseUserObject(graph: Handle, object: Handle, count: u32) -> Result {
    let graph = handles::get::<Graph>(graph)?;
    let released = Vec::from_iter(
        locked(&graph.contents)
            .objects
            .extract_if(.., |share| share.0.handle == object)
            .take(count as usize),
    );
    require(released.len() == count as usize)
}
