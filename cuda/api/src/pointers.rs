//! The pointers that C passes. Null gives an error; any other pointer is taken at its word, as is the count
//! that comes with it.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

use crate::{Result, Status, require};

/// A pointer to values that a call reads.
#[repr(transparent)]
pub struct In<'a, T>(*const T, PhantomData<&'a T>);

/// A pointer to values that a call writes.
#[repr(transparent)]
pub struct Out<'a, T>(*mut T, PhantomData<&'a mut T>);

/// A string that ends with a NUL.
pub type Text<'a> = In<'a, c_char>;

impl<'a, T: Copy> In<'a, T> {
    pub const NULL: Self = Self(std::ptr::null(), PhantomData);

    /// The pointer that a structure or an argument has as a number.
    ///
    /// # Safety
    /// It is null, or points at as many values as will be read.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *const T, PhantomData)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, where the interface gives its type in some other way.
    pub fn cast<U>(self) -> In<'a, U> {
        In(self.0.cast(), PhantomData)
    }

    pub fn get(self) -> Result<T> {
        self.nth(0)
    }

    pub fn nth(self, index: usize) -> Result<T> {
        require(!self.is_null())?;
        // SAFETY: it is not null, and the caller in C answers for the rest.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// So many values. A pointer to none may be null.
    pub fn list(self, count: usize) -> Result<&'a [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        require(
            !self.is_null() && self.0.is_aligned() && count <= isize::MAX as usize / size_of::<T>(),
        )?;
        // SAFETY: it is not null and is aligned, and the caller in C answers for the rest.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

impl<'a> Text<'a> {
    pub fn c_str(self) -> Result<&'a CStr> {
        require(!self.is_null())?;
        // SAFETY: it is not null, and the caller in C answers for its end.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    pub fn str(self) -> Result<&'a str> {
        self.c_str()?.to_str().map_err(|_| Status::INVALID_VALUE)
    }
}

impl<'a, T: Copy> Out<'a, T> {
    pub const NULL: Self = Self(std::ptr::null_mut(), PhantomData);

    /// The pointer that a structure or an argument has as a number.
    ///
    /// # Safety
    /// It is null, or points at room for as many values as will be written.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *mut T, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The same pointer, where the interface gives its type in some other way.
    pub fn cast<U>(self) -> Out<'a, U> {
        Out(self.0.cast(), PhantomData)
    }

    /// What it holds, for an argument that goes both ways.
    pub fn get(self) -> Result<T> {
        In(self.0.cast_const(), PhantomData).get()
    }

    pub fn set(self, value: T) -> Result {
        self.set_nth(0, value)
    }

    pub fn set_nth(self, index: usize, value: T) -> Result {
        require(!self.is_null())?;
        // SAFETY: it is not null, and the caller in C answers for the rest.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// Sets it to a new thing, which is made only if there is somewhere to put it.
    pub fn make(self, make: impl FnOnce() -> Result<T>) -> Result {
        require(!self.is_null())?;
        self.set(make()?)
    }

    /// Sets a result that the caller may decline with a null pointer.
    pub fn offer(self, value: T) {
        _ = self.set(value);
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set_nth(index, value))
    }
}

impl Out<'_, u8> {
    /// Writes as much of `text` as fits in `room` bytes with a NUL. Gives the bytes written.
    pub fn set_text(self, text: &str, room: usize) -> Result<usize> {
        let length = text.len().min(room.checked_sub(1).ok_or(Status::INVALID_VALUE)?);
        self.set_all(text.bytes().take(length).chain([0]))?;
        Ok(length + 1)
    }
}

impl<'a, T> From<&'a T> for In<'a, T> {
    fn from(value: &'a T) -> Self {
        Self(value, PhantomData)
    }
}

impl<'a, T> From<&'a [T]> for In<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self(values.as_ptr(), PhantomData)
    }
}

impl<'a> From<&'a CStr> for Text<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}

impl<'a, T> From<&'a mut T> for Out<'a, T> {
    fn from(value: &'a mut T) -> Self {
        Self(value, PhantomData)
    }
}

impl<'a, T> From<&'a mut [T]> for Out<'a, T> {
    fn from(values: &'a mut [T]) -> Self {
        Self(values.as_mut_ptr(), PhantomData)
    }
}

impl<T> Clone for In<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Clone for Out<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for In<'_, T> {}
impl<T> Copy for Out<'_, T> {}
