//! From a tensor's bytes to numbers, for every file format.

use std::borrow::Cow;
use std::path::Path;

use bytemuck::Pod;
use faer::Mat;
use half::{bf16, f16};
use safetensors::Dtype;

use crate::{Error, Result};

/// The rows transposed at a time, so that their bytes stay in the CPU cache.
const TILE_ROW_COUNT: usize = 64;
/// The longest axis of a matrix with no elements, whose byte count does not bound its shape.
const MAX_EMPTY_AXIS_LENGTH: usize = 1 << 20;

/// A tensor of any rank, converted to f32.
#[derive(Clone, Debug, PartialEq)]
pub struct FloatTensor {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, in row-major order.
    pub values: Vec<f32>,
}

/// A tensor as a file stores it. `path` and `name` are for error messages.
pub(super) struct RawTensor<'a> {
    pub path: &'a Path,
    pub name: &'a str,
    pub dtype: Dtype,
    pub shape: &'a [usize],
    pub is_column_major: bool,
    /// Little-endian.
    pub bytes: Cow<'a, [u8]>,
}

/// Builds a container from a function that returns the element at a storage offset.
trait Collector {
    type Output;

    fn collect(self, get_element: impl Fn(usize) -> f64) -> Self::Output;
}

impl RawTensor<'_> {
    /// A vector becomes one row.
    pub fn to_matrix(&self) -> Result<Mat<f64>> {
        let (row_count, column_count) = match *self.shape {
            [column_count] => (1, column_count),
            // Hidden states are often saved with a batch axis of length 1.
            [row_count, column_count] | [1, row_count, column_count]
                if row_count.min(column_count) > 0
                    || row_count.max(column_count) <= MAX_EMPTY_AXIS_LENGTH =>
            {
                (row_count, column_count)
            }
            _ => {
                return Err(self.build_error(format!(
                    "has shape {:?}; expected a matrix or a vector",
                    self.shape
                )));
            }
        };
        self.decode(MatrixCollector {
            row_count,
            column_count,
            is_column_major: self.is_column_major,
        })
    }

    pub fn to_float_tensor(&self) -> Result<FloatTensor> {
        if ![Dtype::F64, Dtype::F32, Dtype::F16, Dtype::BF16].contains(&self.dtype) {
            return Err(self.build_error(format!("holds {}, not floats", self.dtype)));
        }
        let values = self.decode(RowMajorCollector(self))?;
        Ok(FloatTensor { shape: self.shape.into(), values })
    }

    fn decode<C: Collector>(&self, collector: C) -> Result<C::Output> {
        let bit_count = count_elements(self.shape).saturating_mul(self.dtype.bitsize());
        if bit_count / 8 != self.bytes.len() {
            let (shape, dtype, byte_count) = (self.shape, self.dtype, self.bytes.len());
            return Err(
                self.build_error(format!("has {byte_count} bytes for shape {shape:?} in {dtype}"))
            );
        }
        Ok(match self.dtype {
            Dtype::F64 => self.collect_as(collector, |value: f64| value),
            Dtype::F32 => self.collect_as(collector, |value: f32| value.into()),
            Dtype::F16 => self.collect_as(collector, |value: f16| value.to_f32().into()),
            Dtype::BF16 => self.collect_as(collector, |value: bf16| value.to_f32().into()),
            Dtype::I64 => self.collect_as(collector, |value: i64| value as f64),
            Dtype::I32 => self.collect_as(collector, |value: i32| value.into()),
            Dtype::I16 => self.collect_as(collector, |value: i16| value.into()),
            Dtype::I8 => self.collect_as(collector, |value: i8| value.into()),
            Dtype::U64 => self.collect_as(collector, |value: u64| value as f64),
            Dtype::U32 => self.collect_as(collector, |value: u32| value.into()),
            Dtype::U16 => self.collect_as(collector, |value: u16| value.into()),
            Dtype::U8 | Dtype::BOOL => self.collect_as(collector, |value: u8| value.into()),
            other => {
                return Err(self.build_error(format!(
                    "holds {other}, not integers or floats of 16 bits or more"
                )));
            }
        })
    }

    fn collect_as<T: Pod, C: Collector>(
        &self,
        collector: C,
        convert: impl Fn(T) -> f64,
    ) -> C::Output {
        let bytes = &self.bytes[..];
        collector.collect(move |offset| {
            convert(bytemuck::pod_read_unaligned(
                &bytes[offset * size_of::<T>()..][..size_of::<T>()],
            ))
        })
    }

    fn build_error(&self, predicate: String) -> Error {
        Error::malformed(self.path, format!("tensor `{}` {predicate}", self.name))
    }
}

/// Saturates, as `shape` comes from a file.
pub(super) fn count_elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

struct MatrixCollector {
    row_count: usize,
    column_count: usize,
    is_column_major: bool,
}

impl Collector for MatrixCollector {
    type Output = Mat<f64>;

    fn collect(self, get_element: impl Fn(usize) -> f64) -> Mat<f64> {
        let Self { row_count, column_count, is_column_major } = self;
        if is_column_major {
            return Mat::from_fn(row_count, column_count, |row, column| {
                get_element(column * row_count + row)
            });
        }
        let mut matrix = Mat::zeros(row_count, column_count);
        for first_row in (0..row_count).step_by(TILE_ROW_COUNT) {
            let rows = first_row..row_count.min(first_row + TILE_ROW_COUNT);
            for column in 0..column_count {
                let values = &mut matrix.col_as_slice_mut(column)[rows.clone()];
                for (value, row) in values.iter_mut().zip(rows.clone()) {
                    *value = get_element(row * column_count + column);
                }
            }
        }
        matrix
    }
}

struct RowMajorCollector<'a>(&'a RawTensor<'a>);

impl Collector for RowMajorCollector<'_> {
    type Output = Vec<f32>;

    fn collect(self, get_element: impl Fn(usize) -> f64) -> Vec<f32> {
        let RawTensor { shape, is_column_major, .. } = *self.0;
        let indices = 0..count_elements(shape);
        if !is_column_major {
            return indices.map(|index| get_element(index) as f32).collect();
        }
        let find_offset = |index: usize| {
            let unravel =
                |(offset, rest), &length| (offset * length + rest % length, rest / length);
            shape.iter().rev().fold((0, index), unravel).0
        };
        indices.map(|index| get_element(find_offset(index)) as f32).collect()
    }
}
