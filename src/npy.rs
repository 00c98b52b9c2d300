//! NumPy's `.npy` files.

use std::io::Read;
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order};

use crate::array::{Array, Class, Type};
use crate::failure::Failure;
use crate::files;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic string, the version and the length of the header, in version 1 of the format.
const PREAMBLE_BYTES: usize = MAGIC.len() + 4;

/// NumPy's name for a type, without the byte order. It has no `bf16`, which is stored as its bits.
fn code(ty: Type) -> String {
    let letter = match ty.class {
        Class::Unsigned | Class::BrainFloat => 'u',
        Class::Signed => 'i',
        Class::Float => 'f',
        Class::Boolean => 'b',
    };
    format!("{letter}{}", ty.bytes)
}

/// Whether elements that NumPy calls `stored` can be taken as `ty`, bit for bit. The `ml_dtypes`
/// package saves its types as `V`, for raw bytes, with nothing to say which type they were.
fn suits(stored: &str, ty: Type) -> bool {
    stored == code(ty)
        || matches!((stored, &*code(ty)), ("V2", "u2") | ("V1" | "b1", "u1") | ("u1", "b1"))
}

/// The elements of a file, in C order, and its shape.
pub fn read(mut whole: Vec<u8>, ty: Type) -> Result<(Array, Vec<u64>), String> {
    // `ml_dtypes` saves `float8_e5m2` as a float of one byte, which is no type of NumPy's.
    const TINY_FLOAT: &[u8] = b"{'descr': '<f1'";
    const RAW_BYTE: &[u8] = b"{'descr': '|V1'";
    let (start, mut file) = match whole.split_at_checked(PREAMBLE_BYTES) {
        Some((preamble, rest)) if rest.starts_with(TINY_FLOAT) => {
            ([preamble, RAW_BYTE].concat(), &rest[TINY_FLOAT.len()..])
        }
        _ => (Vec::new(), &whole[..]),
    };
    let header = NpyHeader::from_reader(start.chain(&mut file))
        .map_err(|error| format!("it is not a NumPy array: {error}"))?;
    let DType::Plain(stored) = header.dtype() else {
        return Err(format!("it holds records, not {ty}"));
    };
    let stored_code = format!("{}{}", stored.type_char().to_str(), stored.size_field());
    if !suits(&stored_code, ty) {
        let known = Type::ALL.iter().find(|&&(_, other)| code(other) == stored_code);
        let held = match &*stored_code {
            "V1" => "raw bytes, which are read as u8",
            "V2" => "pairs of raw bytes, which are read as bf16 or u16",
            other => known.map_or(other, |(name, _)| name),
        };
        return Err(format!("it holds {held}, not {ty}"));
    }
    let size =
        header.shape().iter().try_fold(ty.bytes as u64, |size, &side| size.checked_mul(side));
    if size != Some(file.len() as u64) {
        return Err(format!(
            "its shape is {:?}, but it has {} bytes of data",
            header.shape(),
            file.len()
        ));
    }
    let mut bytes = match header.order() {
        // The elements stay where they are, since they may be most of the memory that there is.
        Order::C => {
            whole.drain(..whole.len() - file.len());
            whole
        }
        Order::Fortran => transposed(file, &header, ty.bytes),
    };
    if stored.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(ty.bytes).for_each(<[u8]>::reverse);
    }
    Ok((Array { ty, bytes }, header.shape().to_vec()))
}

fn transposed(data: &[u8], header: &NpyHeader, element_bytes: usize) -> Vec<u8> {
    let stored_at = |index: u64| {
        let axes = header.shape().iter().zip(header.strides());
        axes.rfold((index, 0), |(rest, at), (side, stride)| {
            (rest / side, at + rest % side * stride)
        })
        .1 as usize
    };
    (0..header.len())
        .flat_map(|index| &data[stored_at(index) * element_bytes..][..element_bytes])
        .copied()
        .collect()
}

/// Writes an array with one axis.
pub fn write(path: &Path, array: &Array) -> Result<(), Failure> {
    let data = &array.bytes[..array.len() * array.ty.bytes];
    files::write_parts(path, &[&header(array.ty, &[array.len()]), data])
}

/// The start of the file for an array of this shape, its last axis fastest.
fn header(ty: Type, shape: &[usize]) -> Vec<u8> {
    const ALIGNMENT: usize = 64;
    const VERSION: [u8; 2] = [1, 0];
    let sides: String = shape.iter().map(|side| format!("{side},")).collect();
    let description =
        format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({sides})}}", code(ty));
    let length =
        (PREAMBLE_BYTES + description.len() + 1).next_multiple_of(ALIGNMENT) - PREAMBLE_BYTES;
    let header = format!("{description:0$}\n", length - 1);
    [MAGIC, &VERSION, &(length as u16).to_le_bytes(), header.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const U16: Type = Type { class: Class::Unsigned, bytes: 2 };

    fn one_to_six(shape: &[usize]) -> Vec<u8> {
        [header(U16, shape), Array::from_bits(U16, 1..=6).bytes].concat()
    }

    fn with_header(file: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
        let at = file.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        [&file[..at], new.as_bytes(), &file[at + old.len()..]].concat()
    }

    #[test]
    fn other_orders_are_read_as_c_order_and_little_endian() {
        let file = one_to_six(&[2, 3]);
        let elements = |file: &[u8]| read(file.to_vec(), U16).unwrap().0.bits().collect::<Vec<_>>();
        assert_eq!(elements(&file), [1, 2, 3, 4, 5, 6]);
        assert_eq!(elements(&with_header(file.clone(), "False", "True ")), [1, 3, 5, 2, 4, 6]);
        assert_eq!(elements(&with_header(file, "<u2", ">u2"))[..2], [0x100, 0x200]);
    }

    #[test]
    fn a_truncated_file_is_refused() {
        let file = one_to_six(&[6]);
        assert!((0..file.len()).all(|length| read(file[..length].to_vec(), U16).is_err()));
    }
}
