//! The Vulkan layer: the only code that calls the driver, and the only `unsafe` code.
//!
//! Every object holds its device, so none outlives it. Work is recorded in [`Commands`], which
//! keeps what the work uses alive until it has run.

#![allow(unsafe_code)]

mod buffer;
mod commands;
mod features;
mod gpu;
mod image;
mod instance;
mod pages;
mod physical;
mod pipeline;

use ash::vk;

pub(crate) use self::buffer::{RawBuffer, Residence, Span};
pub(crate) use self::commands::Commands;
pub(crate) use self::gpu::{Gpu, Owned};
pub(crate) use self::image::{ImageShape, RawImage, TexelBox, Transfer};
pub(crate) use self::instance::Instance;
pub(crate) use self::pages::Pages;
pub(crate) use self::physical::Physical;
pub(crate) use self::pipeline::{Descriptor, DescriptorSet, Pipeline, Shader};
use crate::Error;

/// Turns the failure of a Vulkan call into an error that names the call.
pub(crate) fn failed(call: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| Error::Driver { call, result: format!("VK_{result:?}") }
}
