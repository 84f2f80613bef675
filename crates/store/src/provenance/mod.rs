//! The origin of a stored value: the entries in its file, and their typed form.

mod fields;
mod record;

pub use fields::ProvenanceFields;
pub use record::Provenance;
