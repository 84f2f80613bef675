//! A complete steering configuration, as one value and one file.

mod file;
mod gate;
#[cfg(feature = "burn")]
mod injections;
mod value;

pub use gate::{Gate, GateInput};
pub use value::Intervention;
