//! The bound on what a compressed file, or one with shared storage, may expand to.

use std::path::Path;

use crate::{Error, Result};

/// Allowed for a file of any size; it also covers a parser's own tables.
const BASE_ALLOWANCE_BYTES: u64 = 1 << 20;

pub(super) fn compute_max_bytes(file_size: u64, max_expansion: u64) -> u64 {
    file_size.saturating_mul(max_expansion).saturating_add(BASE_ALLOWANCE_BYTES)
}

pub(super) fn check_expansion(
    path: &Path,
    declared_size: u64,
    file_size: u64,
    max_expansion: u64,
) -> Result<()> {
    if declared_size <= compute_max_bytes(file_size, max_expansion) {
        return Ok(());
    }
    let reason = format!(
        "the tensors declare {declared_size} bytes, which exceeds {max_expansion} times the file's {file_size} bytes"
    );
    Err(Error::malformed(path, reason))
}
