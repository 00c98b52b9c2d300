//! Buffers, images and their handles.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use ptx2spv_runner::{self as runner, ImageLayout, Memory, Reading, Rows};
use ptx2spv_translator::images::{ChannelType, Sampling};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use crate::errors::{Raised, Result};
use crate::host::Bytes;
use crate::session::Session;

/// Something on a session's device.
pub struct Held<T> {
    session: &'static Session,
    value: ManuallyDrop<Option<T>>,
}

impl<T> Held<T> {
    pub fn new(session: &'static Session, value: T) -> Self {
        Self { session, value: ManuallyDrop::new(Some(value)) }
    }

    pub fn get(&self) -> Result<&T> {
        self.session.check_usable()?;
        Ok(self.value.deref().as_ref().expect("only dropping takes it"))
    }

    fn beside<U>(&self, value: U) -> Held<U> {
        Held::new(self.session, value)
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // A forked child must leave its parent's driver alone.
        if self.session.is_usable() {
            self.value.take();
        }
    }
}

/// One of the translator's types, from the words that a case file has for it.
fn from_json<T: DeserializeOwned>(json: serde_json::Value) -> Result<T> {
    serde_json::from_value(json).map_err(Raised::value)
}

/// The filter, the filter between levels, a mode for each axis, and whether coordinates are normalized.
type SamplingWords = (String, String, [String; 3], bool);

fn sampling((filter, mipmap_filter, address, normalized): SamplingWords) -> Result<Sampling> {
    let mut sampling = Sampling::default();
    sampling.filter = from_json(filter.into())?;
    sampling.mipmap_filter = from_json(mipmap_filter.into())?;
    sampling.address = from_json(address.to_vec().into())?;
    sampling.normalized = normalized;
    Ok(sampling)
}

#[pyclass(frozen)]
pub struct Buffer(pub Held<runner::Buffer>);

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python, bytes: u64) -> Result<Self> {
        py.detach(|| {
            let session = Session::current()?;
            Ok(Self(Held::new(session, session.context.allocate(bytes, Memory::Device)?)))
        })
    }

    fn address(&self) -> Result<u64> {
        Ok(self.0.get()?.address())
    }

    fn part(&self, offset: u64, bytes: u64) -> Result<Self> {
        Ok(Self(self.0.beside(self.0.get()?.part(offset, bytes)?)))
    }

    fn write(&self, py: Python, from: Bytes) -> Result<()> {
        py.detach(|| Ok(self.0.get()?.write(0, from.get())?))
    }

    fn read(&self, py: Python, mut to: Bytes) -> Result<()> {
        py.detach(|| {
            let (buffer, device) = (self.0.get()?, self.0.session.context.device());
            let rows = Rows::line(buffer.size());
            Ok(device.batch(|batch| batch.read(&buffer.region(0, rows)?, to.get_mut(), rows))?)
        })
    }

    fn texture(&self, ty: &str, channels: u8, read: &str) -> Result<Handle> {
        let texture =
            self.0.get()?.texture(from_json(ty.into())?, channels, from_json(read.into())?)?;
        Ok(Handle(self.0.beside(texture)))
    }
}

#[pyclass(frozen)]
pub struct Image(Held<runner::Image>);

#[pymethods]
impl Image {
    #[new]
    fn new(
        py: Python,
        ty: String,
        channels: u8,
        size: Vec<u32>,
        layers: Option<u32>,
        is_cube: bool,
        levels: u32,
    ) -> Result<Self> {
        let ty: ChannelType = from_json(ty.into())?;
        let layout = ImageLayout::new(ty, channels, &size).levels(levels);
        let layout = layers.into_iter().fold(layout, ImageLayout::layers);
        let layout = if is_cube { layout.cube() } else { layout };
        py.detach(|| {
            let session = Session::current()?;
            Ok(Self(Held::new(session, session.context.image(&layout)?)))
        })
    }

    fn write(&self, py: Python, from: Bytes) -> Result<()> {
        py.detach(|| Ok(self.0.get()?.write(from.get())?))
    }

    fn read(&self, py: Python) -> Result<Vec<u8>> {
        py.detach(|| Ok(self.0.get()?.read()?))
    }

    fn texture(&self, read: &str, words: SamplingWords) -> Result<Handle> {
        let texture = self.0.get()?.texture(from_json(read.into())?, sampling(words)?)?;
        Ok(Handle(self.0.beside(texture)))
    }

    fn surface(&self, read: &str) -> Result<Handle> {
        let reading: Reading = from_json(read.into())?;
        Ok(Handle(self.0.beside(self.0.get()?.surface(reading)?)))
    }
}

#[pyclass(frozen)]
pub struct Handle(pub Held<runner::Handle>);

#[pymethods]
impl Handle {
    #[staticmethod]
    fn sampler(py: Python, words: SamplingWords) -> Result<Self> {
        py.detach(|| {
            let session = Session::current()?;
            Ok(Self(Held::new(session, session.context.sampler(sampling(words)?)?)))
        })
    }

    fn value(&self) -> Result<u64> {
        Ok(self.0.get()?.value())
    }
}
