//! Text files as people save them.

use std::path::Path;

use crate::{Error, Result};

/// Text is held in memory whole. No corpus of sentences or table of pairs is near this.
pub(crate) const MAX_TEXT_BYTES: u64 = 4 << 30;

/// Reads UTF-8, or UTF-16 with a byte-order mark, and makes its line ends `\n`.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("windows.txt");
/// std::fs::write(&path, "\u{feff}one\r\ntwo")?;
/// assert_eq!(conceptology_store::read_text(&path)?, "one\ntwo");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the file is missing, is in another encoding, or is over 4 GiB.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let unreadable = |cause| Error::read(path, cause);
    if path.metadata().map_err(unreadable)?.len() > MAX_TEXT_BYTES {
        return Err(Error::content(path, None, "the file is over the limit of 4 GiB; split it"));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::content(path, None, "the file is not UTF-8 text; save it as UTF-8"));
    }
    // Files that were joined can have a mark at the start of any line.
    let text =
        if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    Ok(text.replace("\n\u{feff}", "\n"))
}

/// The lines of [`read_text`], less trailing space. Blank ones keep their index, except at the end.
pub fn read_lines(path: impl AsRef<Path>) -> Result<Vec<String>> {
    Ok(read_text(path)?.trim_end().lines().map(|line| line.trim_end().to_owned()).collect())
}

/// In lower case; empty if there is none.
pub(crate) fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
