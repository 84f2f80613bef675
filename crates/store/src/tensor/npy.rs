//! NumPy's format for one array.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use faer::{Mat, MatRef};
use safetensors::Dtype;
use serde::Deserialize;
use serde_json::Value;

use super::decode::{RawTensor, count_elements};
use crate::{Error, Result, parse_nested_cell, write_atomically};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;
const DATA_ALIGNMENT: usize = 64;
/// The name of the tensor in an `.npy` file, which stores none.
pub(super) const ARRAY_NAME: &str = "array";

/// Reads a NumPy matrix of floats, integers or booleans, in either order. A vector becomes one row.
///
/// ```
/// use conceptology_store::{faer::mat, read_npy, write_npy};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("rows.npy");
/// let rows = mat![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// write_npy(&path, rows.as_ref())?;
/// assert_eq!(read_npy(&path)?, rows);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the file is missing or truncated, or holds anything else.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Mat<f64>> {
    read_npy_array(path.as_ref())?.to_matrix()
}

/// Writes a matrix for NumPy, atomically, as f64 in C order.
pub fn write_npy(path: impl AsRef<Path>, matrix: MatRef<'_, f64>) -> Result<()> {
    let (row_count, column_count) = matrix.shape();
    let header = format!(
        "{{'descr': '<f8', 'fortran_order': False, 'shape': ({row_count}, {column_count}, ), }}"
    );
    // The version and the header's length follow the magic string, and a newline ends the header.
    let prefix_size = MAGIC.len() + 4;
    let data_start = (prefix_size + header.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let header_size = (data_start - prefix_size) as u16;
    let mut bytes = [MAGIC, &[1, 0], &header_size.to_le_bytes(), header.as_bytes()].concat();
    bytes.resize(data_start - 1, b' ');
    bytes.push(b'\n');
    bytes.reserve_exact(row_count * column_count * size_of::<f64>());
    for value in matrix.row_iter().flat_map(|row| row.iter()) {
        bytes.extend(value.to_le_bytes());
    }
    write_atomically(path, &bytes)
}

pub(crate) fn read_npy_array(path: &Path) -> Result<NpyArray<'_>> {
    let mut file = File::open(path).map_err(|cause| Error::read(path, cause))?;
    let metadata = file.metadata().map_err(|cause| Error::read(path, cause))?;
    if metadata.is_file() {
        return NpyArray::read(path, ARRAY_NAME, &mut file, metadata.len());
    }
    // A pipe has no size until it is read.
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|cause| Error::read(path, cause))?;
    NpyArray::read(path, ARRAY_NAME, &mut &bytes[..], bytes.len() as u64)
}

#[derive(Deserialize)]
struct Header {
    /// A string, or a list for a structured array.
    descr: Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

#[derive(Clone, Copy)]
enum ElementType {
    Number(Dtype),
    Utf8,
    Utf32,
}

/// One array, from an `.npy` file or an entry of an `.npz`.
pub(crate) struct NpyArray<'a> {
    path: &'a Path,
    name: String,
    header: Header,
    /// The type and byte count of an element; `None` for a type such as complex or object.
    element: Option<(ElementType, usize)>,
    /// Little-endian.
    bytes: Vec<u8>,
}

impl<'a> NpyArray<'a> {
    /// `stream_size` is the byte count of `reader`, which bounds the allocation.
    pub(super) fn read(
        path: &'a Path,
        name: &str,
        reader: &mut dyn Read,
        stream_size: u64,
    ) -> Result<Self> {
        let fail =
            |predicate: String| Error::malformed(path, format!("tensor `{name}` {predicate}"));
        let mut reader = reader.take(stream_size);
        let header =
            read_header(&mut reader).ok_or_else(|| fail("lacks a valid NumPy header".into()))?;
        let descriptor = header.descr.as_str().unwrap_or_default();
        let element = parse_descriptor(descriptor);
        let Some((element_type, element_size)) = element else {
            return Ok(Self { path, name: name.into(), header, element, bytes: Vec::new() });
        };
        let byte_count = count_elements(&header.shape).saturating_mul(element_size);
        if byte_count as u64 > reader.limit() {
            let (shape, available) = (&header.shape, reader.limit());
            return Err(fail(format!(
                "has shape {shape:?}, which exceeds its {available} bytes of data"
            )));
        }
        let mut bytes = read_bytes(&mut reader, byte_count)
            .map_err(|cause| fail(format!("has unreadable data: {cause}")))?;
        if descriptor.starts_with('>') {
            let word_size = match element_type {
                ElementType::Number(_) => element_size,
                ElementType::Utf8 => 1,
                ElementType::Utf32 => size_of::<char>(),
            };
            bytes.chunks_exact_mut(word_size).for_each(<[u8]>::reverse);
        }
        Ok(Self { path, name: name.into(), header, element, bytes })
    }

    pub fn to_matrix(&self) -> Result<Mat<f64>> {
        self.as_tensor()?.to_matrix()
    }

    pub(super) fn as_tensor(&self) -> Result<RawTensor<'_>> {
        let Some((ElementType::Number(dtype), _)) = self.element else {
            return Err(self.build_type_error("real numbers"));
        };
        Ok(RawTensor {
            path: self.path,
            name: &self.name,
            dtype,
            shape: &self.header.shape,
            is_column_major: self.header.fortran_order,
            bytes: self.bytes[..].into(),
        })
    }

    /// Each element as text, in storage order.
    pub fn to_labels(&self) -> Result<Vec<String>> {
        let Some((element_type, element_size)) = self.element else {
            return Err(
                self.build_type_error("strings or numbers; save the labels with .astype(str)")
            );
        };
        let elements = self.bytes.chunks_exact(element_size);
        let labels: Option<Vec<String>> = match element_type {
            // 64-bit integers are formatted directly, as f64 would round large ids.
            ElementType::Number(Dtype::I64) => elements
                .map(|bytes| Some(i64::from_le_bytes(bytes.try_into().ok()?).to_string()))
                .collect(),
            ElementType::Number(Dtype::U64) => elements
                .map(|bytes| Some(u64::from_le_bytes(bytes.try_into().ok()?).to_string()))
                .collect(),
            ElementType::Number(_) => {
                let shape = [elements.len(), 1];
                let column = RawTensor { shape: &shape, ..self.as_tensor()? }.to_matrix()?;
                Some(column.col(0).iter().map(f64::to_string).collect())
            }
            ElementType::Utf8 => {
                elements.map(|bytes| str::from_utf8(bytes).ok().map(remove_padding)).collect()
            }
            ElementType::Utf32 => elements.map(decode_utf32).collect(),
        };
        labels.ok_or_else(|| {
            Error::malformed(self.path, format!("tensor `{}` holds invalid Unicode", self.name))
        })
    }

    fn build_type_error(&self, expected: &str) -> Error {
        let (name, descriptor) = (&self.name, &self.header.descr);
        Error::malformed(self.path, format!("tensor `{name}` holds {descriptor}, not {expected}"))
    }
}

fn read_header(reader: &mut dyn Read) -> Option<Header> {
    let length_size = match read_bytes(reader, MAGIC.len() + 2).ok()?.strip_prefix(MAGIC)? {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        _ => return None,
    };
    let mut length = [0; size_of::<u64>()];
    reader.read_exact(&mut length[..length_size]).ok()?;
    let length = Some(u64::from_le_bytes(length)).filter(|&length| length <= MAX_HEADER_BYTES)?;
    let text = String::from_utf8(read_bytes(reader, length as usize).ok()?).ok()?;
    serde_json::from_value(parse_nested_cell(&text)?).ok()
}

/// Reads exactly `byte_count` bytes. A failed allocation is an error, not an abort.
fn read_bytes(reader: &mut dyn Read, byte_count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(byte_count)?;
    if reader.take(byte_count as u64).read_to_end(&mut bytes)? < byte_count {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// The type and byte count of an element, from a descriptor such as `<f4` or `|S12`.
fn parse_descriptor(descriptor: &str) -> Option<(ElementType, usize)> {
    let (kind, size) = descriptor.strip_prefix(['<', '>', '|', '='])?.split_at_checked(1)?;
    let size = size.parse::<usize>().ok().filter(|&size| size > 0)?;
    let dtype = match (kind, size) {
        ("S" | "a", _) => return Some((ElementType::Utf8, size)),
        ("U", _) => return Some((ElementType::Utf32, size.checked_mul(size_of::<char>())?)),
        ("f", 8) => Dtype::F64,
        ("f", 4) => Dtype::F32,
        ("f", 2) => Dtype::F16,
        // NumPy has no bfloat16, so JAX saves it as two raw bytes.
        ("V", 2) => Dtype::BF16,
        ("i", 8) => Dtype::I64,
        ("i", 4) => Dtype::I32,
        ("i", 2) => Dtype::I16,
        ("i", 1) => Dtype::I8,
        ("u", 8) => Dtype::U64,
        ("u", 4) => Dtype::U32,
        ("u", 2) => Dtype::U16,
        ("u", 1) => Dtype::U8,
        ("b", 1) => Dtype::BOOL,
        _ => return None,
    };
    Some((ElementType::Number(dtype), size))
}

fn decode_utf32(bytes: &[u8]) -> Option<String> {
    let characters =
        bytes.as_chunks().0.iter().map(|&word| char::from_u32(u32::from_le_bytes(word)));
    Some(remove_padding(&characters.collect::<Option<String>>()?))
}

fn remove_padding(text: &str) -> String {
    text.trim_end_matches('\0').into()
}
