//! Arrays, textures and surfaces, and those that a launch can reach.

mod arrays;
mod objects;
mod references;
mod view;

use std::sync::Arc;

use cuda_api::Result;
use ptx2spv_runner::{Batch, Error, Launch, Prepared};

pub use self::arrays::{Array, texel_type};
pub use self::objects::destroy_views_of;
pub use self::references::Reference;
pub use self::view::{Shown, View};
use crate::code::Module;
use crate::locked;

/// Textures and surfaces, each with the name of its reference if it is no object.
pub struct Reachable(pub Vec<(Option<String>, Arc<View>)>);

impl Reachable {
    /// All objects, since a kernel may load any handle from memory, and the module's references that are bound.
    pub fn by(module: &Module) -> Result<Self> {
        let mut views = Vec::from_iter(objects::all().into_iter().map(|view| (None, view)));
        for reference in locked(&module.references).iter() {
            views.extend(reference.view()?.map(|view| (Some(reference.name.clone()), view)));
        }
        Ok(Self(views))
    }

    pub fn offer(&self, launch: Launch) -> Launch {
        self.0.iter().fold(launch, |launch, (name, view)| match name {
            Some(name) => launch.reference(name, &view.handle),
            None => launch.reachable(&view.handle),
        })
    }

    /// Leaves out those that a kernel cannot use.
    pub fn used_by(mut self, launch: &Prepared) -> Result<Self, Error> {
        if !self.0.is_empty() {
            let used = launch.handles()?;
            self.0.retain(|(_, view)| {
                used.iter().any(|handle| handle.value() == view.handle.value())
            });
        }
        Ok(self)
    }

    /// Brings up to date the images that are copies.
    pub fn refresh(&self, batch: &mut Batch) -> Result<(), Error> {
        self.0
            .iter()
            .flat_map(|(_, view)| &view.copies)
            .try_for_each(|(to, from)| batch.copy(to, from))
    }
}
