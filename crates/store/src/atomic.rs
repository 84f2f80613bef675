use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Result};

/// Identifies this crate's temporary files, so that the cache can delete a killed process's.
pub(crate) const TEMPORARY_PREFIX: &str = ".conceptology-tmp-";

/// Writes `bytes` to `path`, creating its directory. If the write fails or the process is killed,
/// whatever was at `path` stays there.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// let path = directory.path().join("new/report.json");
/// conceptology_store::write_atomically(&path, b"{}")?;
/// assert_eq!(std::fs::read(path)?, b"{}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    write_then_rename(path, bytes).map_err(|cause| Error::Write { path: path.into(), cause })
}

fn write_then_rename(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    std::fs::create_dir_all(directory)?;
    // `File::create_new` follows the umask, where a temporary file would be private.
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(directory, |at| std::fs::File::create_new(at))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
