//! Comparing the names of columns.

/// `Doc ID` is named `doc_id`.
pub(crate) fn is_named(cell: &str, name: &str) -> bool {
    normalize_name(cell) == normalize_name(name)
}

pub(super) fn normalize_name(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}
