//! The memory estimate by which an oversized comparison is refused.

use anyhow::{Result, ensure};

/// Peak bytes for each cell of a square over the rows. Ranking both sides' pairs sets the first.
const PERMUTATION_BYTES_PER_CELL: f64 = 34.0;
const SIGN_FLIP_BYTES_PER_CELL: f64 = 48.0;
/// Merged, centred and transposed copies of the input.
const BYTES_PER_INPUT_VALUE: f64 = 24.0;
const BYTES_PER_GIB: f64 = (1_u64 << 30) as f64;

/// The peak memory of a comparison, beyond that of its input.
#[derive(Clone, Copy, Debug)]
pub struct MemoryEstimate {
    row_count: usize,
    byte_count: f64,
}

impl MemoryEstimate {
    /// For two matrices with `column_count` columns between them. Dependent rows need more.
    pub fn new(row_count: usize, column_count: usize, is_exchangeable: bool) -> Self {
        let bytes_per_cell =
            if is_exchangeable { PERMUTATION_BYTES_PER_CELL } else { SIGN_FLIP_BYTES_PER_CELL };
        let bytes_per_row =
            row_count as f64 * bytes_per_cell + column_count as f64 * BYTES_PER_INPUT_VALUE;
        Self { row_count, byte_count: row_count as f64 * bytes_per_row }
    }

    /// Refuses an estimate above `available_bytes`, if those are known.
    pub fn ensure_fits(self, available_bytes: Option<u64>) -> Result<()> {
        let available = available_bytes.map_or(f64::INFINITY, |bytes| bytes as f64);
        ensure!(
            self.byte_count <= available,
            "comparing {} rows needs about {:.1} GiB of memory, but {:.1} GiB is available; compare a \
             sample of at most {} rows",
            self.row_count,
            self.byte_count / BYTES_PER_GIB,
            available / BYTES_PER_GIB,
            (self.row_count as f64 * (available / self.byte_count).sqrt() * 0.9) as usize
        );
        Ok(())
    }
}
