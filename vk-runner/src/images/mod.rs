//! Images, the textures, surfaces and samplers that kernels see, and their part in a launch.

mod formats;
mod handle;
mod host;
mod image;
mod launch;

pub(crate) use self::formats::filtered_types;
pub(crate) use self::handle::HandleNumbers;
pub use self::handle::{Handle, Reading};
pub use self::image::{Image, ImageLayout};
pub(crate) use self::launch::{LaunchImages, SavedImages};
