//! A launch's arguments, and their bytes.

use ptx2spv_translator::manifest::Parameter;

use crate::heaps::little_endian;
use crate::images::Handle;
use crate::{Buffer, Error, Launch, Module, Program};

/// Enough for any OpenCL type.
const SHARED_ALIGNMENT: u32 = 128;
/// Far above the most that CUDA allows for all arguments.
const MAX_STRUCT_BYTES: usize = 1 << 20;

/// The value of one `.param`. Numbers and `&Buffer` convert into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// A scalar's little-endian bytes. In a struct it is aligned to its size.
    Scalar(Vec<u8>),
    /// A pointer, so many bytes from a buffer's start.
    Pointer(Buffer, i64),
    /// OpenCL's `__local` pointer, to so many bytes of shared memory.
    Shared(u32),
    /// A texture, surface or sampler.
    Handle(Handle),
    /// A struct by value. Each field lies at the byte given with it, or else at its natural
    /// alignment after the one before. The rest is zero.
    Struct(Vec<(Option<u32>, Argument)>),
}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl From<$scalar> for Argument {
            fn from(value: $scalar) -> Self {
                Self::Scalar(value.to_le_bytes().to_vec())
            }
        }
    )*};
}
scalars!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

impl From<&Buffer> for Argument {
    fn from(buffer: &Buffer) -> Self {
        Self::Pointer(buffer.clone(), 0)
    }
}

impl From<&Handle> for Argument {
    fn from(handle: &Handle) -> Self {
        Self::Handle(handle.clone())
    }
}

impl Argument {
    fn alignment(&self, pointer_bytes: usize) -> usize {
        match self {
            Self::Scalar(bytes) => bytes.len().next_power_of_two(),
            Self::Pointer(..) | Self::Shared(_) => pointer_bytes,
            Self::Handle(_) => size_of::<u64>(),
            Self::Struct(fields) => {
                fields.iter().map(|(_, field)| field.alignment(pointer_bytes)).max().unwrap_or(1)
            }
        }
    }
}

/// What gives pointers their values.
#[derive(Clone, Copy)]
pub(super) enum Space<'a> {
    Module(&'a Module),
    /// A program that is loaded elsewhere.
    Foreign(&'a Program),
}

impl Space<'_> {
    fn pointer_bytes(self) -> usize {
        match self {
            Self::Module(module) => module.pointers.bytes,
            Self::Foreign(program) => program.parsed().address_bits() as usize / 8,
        }
    }

    fn address_of(self, buffer: &Buffer) -> Result<u64, Error> {
        match self {
            Self::Module(module) => module.address_of(buffer),
            Self::Foreign(_) => {
                Err(Error::Invalid("a buffer has an address only in a module".into()))
            }
        }
    }
}

impl Program {
    /// The bytes of a launch's arguments, for another loader. Pointers must be given as numbers.
    pub fn pack(&self, launch: &Launch) -> Result<Vec<u8>, Error> {
        let parameters = self.parsed().parameters(&launch.kernel)?;
        Ok(Packed::new(Space::Foreign(self), &parameters, launch)?.bytes)
    }

    /// The dynamic shared memory of such a launch: its own, and that of its `__local` arguments.
    pub fn dynamic_shared(&self, launch: &Launch) -> Result<u32, Error> {
        let parameters = self.parsed().parameters(&launch.kernel)?;
        Ok(Packed::new(Space::Foreign(self), &parameters, launch)?.dynamic_shared)
    }
}

/// The arguments as the kernel reads them.
#[derive(Default)]
pub(super) struct Packed {
    pub(super) bytes: Vec<u8>,
    /// The launch's own bytes, and those of the `__local` arguments.
    pub(super) dynamic_shared: u32,
    /// Where the pointers lie that were given as such.
    pub(super) pointers: Vec<u32>,
    /// Each handle, and where it lies.
    pub(super) handles: Vec<(u32, Handle)>,
    /// Where the `__local` pointers lie. They count from the start of dynamic shared memory.
    shared_pointers: Vec<usize>,
}

impl Packed {
    pub(super) fn new(
        space: Space,
        parameters: &[Parameter],
        launch: &Launch,
    ) -> Result<Self, Error> {
        if let Some(bytes) = &launch.packed {
            return Self::given(parameters, launch, bytes);
        }
        // A parameter of no size is one that a trace never showed. If it is last, it stands for any number.
        let (expected, given) = (parameters.len(), launch.arguments.len());
        let open_ended = parameters.last().is_some_and(|last| last.size == 0);
        if given != expected && !(open_ended && given + 1 >= expected) {
            return Err(launch
                .invalid(format!("it takes {expected} arguments, but the launch has {given}")));
        }
        let mut packed = Self { dynamic_shared: launch.shared, ..Self::default() };
        for (number, (parameter, argument)) in (1..).zip(parameters.iter().zip(&launch.arguments)) {
            packed.fill(space, parameter, argument).map_err(|cause| {
                launch.invalid(format!("argument {number}, for `{}`: {cause}", parameter.name))
            })?;
        }
        Ok(packed)
    }

    /// Arguments that come as bytes. Any word among them that has a reachable handle's value is taken for it.
    fn given(parameters: &[Parameter], launch: &Launch, bytes: &[u8]) -> Result<Self, Error> {
        let wanted = parameters.last().map_or(0, |last| last.offset + last.size) as usize;
        if bytes.len() != wanted || !launch.arguments.is_empty() {
            return Err(launch.invalid(format!("its arguments take {wanted} bytes, and no others")));
        }
        let handle = |(at, word): (u32, &[u8])| {
            let found =
                launch.reachable.iter().find(|handle| handle.value() == little_endian(word));
            Some((at, found?.clone()))
        };
        let handles = (0..).step_by(8).zip(bytes.chunks_exact(8)).filter_map(handle).collect();
        Ok(Self {
            bytes: bytes.to_vec(),
            dynamic_shared: launch.shared,
            handles,
            ..Self::default()
        })
    }

    fn fill(
        &mut self,
        space: Space,
        parameter: &Parameter,
        argument: &Argument,
    ) -> Result<(), Error> {
        let (at, wanted) = (parameter.offset as usize, parameter.size as usize);
        if wanted == 0 {
            return Ok(());
        }
        let size = self.place(space, argument, at)?;
        if size > wanted || (size < wanted && !matches!(argument, Argument::Struct(_))) {
            return Err(Error::Invalid(format!(
                "it has {size} bytes, but the parameter has {wanted}"
            )));
        }
        self.bytes.resize(at + wanted, 0);
        Ok(())
    }

    /// Writes an argument at byte `at`, and gives its size.
    fn place(&mut self, space: Space, argument: &Argument, at: usize) -> Result<usize, Error> {
        let pointer_bytes = space.pointer_bytes();
        Ok(match argument {
            Argument::Scalar(bytes) => self.write(at, bytes),
            Argument::Pointer(buffer, offset) => {
                self.pointers.push(at as u32);
                let pointer = space.address_of(buffer)?.wrapping_add_signed(*offset);
                self.write(at, &pointer.to_le_bytes()[..pointer_bytes])
            }
            Argument::Shared(bytes) => {
                let start = self
                    .dynamic_shared
                    .checked_next_multiple_of(SHARED_ALIGNMENT)
                    .unwrap_or(u32::MAX);
                self.dynamic_shared = start.saturating_add(*bytes);
                self.shared_pointers.push(at);
                self.write(at, &u64::from(start).to_le_bytes()[..pointer_bytes])
            }
            Argument::Handle(handle) => {
                self.handles.push((at as u32, handle.clone()));
                self.write(at, &handle.value().to_le_bytes())
            }
            Argument::Struct(fields) => self.place_fields(space, fields, at)?,
        })
    }

    fn place_fields(
        &mut self,
        space: Space,
        fields: &[(Option<u32>, Argument)],
        at: usize,
    ) -> Result<usize, Error> {
        let (mut next, mut size) = (0usize, 0);
        for (offset, field) in fields {
            let alignment = field.alignment(space.pointer_bytes());
            let offset = offset.map_or(next.next_multiple_of(alignment), |offset| offset as usize);
            if at + offset > MAX_STRUCT_BYTES {
                return Err(Error::Invalid(format!("a field at byte {offset} lies outside it")));
            }
            let end = offset + self.place(space, field, at + offset)?;
            size = size.max(end);
            // An inner struct is padded to its alignment, as in C.
            next = offset + (end - offset).next_multiple_of(alignment);
        }
        Ok(size)
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> usize {
        self.bytes.resize(self.bytes.len().max(at + bytes.len()), 0);
        self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }

    /// The bytes for a kernel whose dynamic shared memory starts at this address.
    pub(super) fn located(&self, dynamic_shared_offset: u32) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &at in &self.shared_pointers {
            let low_word = &mut bytes[at..at + 4];
            let address = dynamic_shared_offset.wrapping_add(little_endian(low_word) as u32);
            low_word.copy_from_slice(&address.to_le_bytes());
        }
        bytes
    }
}
