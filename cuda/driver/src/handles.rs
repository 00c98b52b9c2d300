//! The objects that a program holds. A handle is a number that is never given out twice, so a stale or
//! made-up one is only an error.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use cuda_api::types::Handle;
use cuda_api::{Result, Status};

use crate::locked;
use crate::process::process;

/// The owner of what belongs to no context.
pub const NOBODY: Handle = 0;

/// An object, after the context that takes it along when it is destroyed.
type Owned = (Handle, Arc<dyn Any + Send + Sync>);

static OBJECTS: Mutex<BTreeMap<Handle, Owned>> = Mutex::new(BTreeMap::new());

pub trait Object: Any + Send + Sync {
    /// The error for a handle that is none of this type.
    const MISSING: Status = Status::INVALID_HANDLE;
}

pub fn fresh() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x7c00_0000_0000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

pub fn put<T: Object>(handle: Handle, owner: Handle, object: Arc<T>) -> Arc<T> {
    let _replaced = locked(&OBJECTS).insert(handle, (owner, object.clone()));
    object
}

/// Gives a handle to an object that need not know it.
pub fn add<T: Object>(owner: Handle, object: impl Into<Arc<T>>) -> Handle {
    let handle = fresh();
    put(handle, owner, object.into());
    handle
}

pub fn get<T: Object>(handle: Handle) -> Result<Arc<T>> {
    process()?;
    let found = locked(&OBJECTS).get(&handle).map(|(_, object)| object.clone());
    found.and_then(|object| object.downcast().ok()).ok_or(T::MISSING)
}

pub fn take<T: Object>(handle: Handle) -> Result<Arc<T>> {
    let object = get(handle)?;
    let removed = locked(&OBJECTS).remove(&handle);
    removed.map(|_| object).ok_or(T::MISSING)
}

/// Makes handles stale. Their objects are dropped outside the lock, since they may have handles of their own.
pub fn forget(handles: impl IntoIterator<Item = Handle>) {
    for handle in handles {
        let _removed = locked(&OBJECTS).remove(&handle);
    }
}

pub fn forget_those_of(owner: Handle) {
    let owned = Vec::from_iter(
        locked(&OBJECTS).iter().filter(|(_, entry)| entry.0 == owner).map(|(&handle, _)| handle),
    );
    forget(owned);
}

pub fn all<T: Object>() -> Vec<Arc<T>> {
    locked(&OBJECTS).values().filter_map(|(_, object)| object.clone().downcast().ok()).collect()
}
