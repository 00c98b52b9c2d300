//! Texture and surface instructions, as arithmetic and Vulkan's image operations.

mod assume;
mod axis;
mod cube;
mod expand;
mod float;
mod format;
mod handles;
mod lookup;
mod query;
mod surface;
mod view;

pub(crate) use self::expand::{Images, expand_images};
