//! Maps from one representation to another.

mod alignment;
mod audit;
mod file;
mod fitted;
mod frame;
mod held_out;
mod link;
mod moments;
mod problem;
mod procrustes;
mod ridge;
mod shared;

pub use alignment::{Alignment, Pairs};
pub use audit::SpanAudit;
pub use fitted::Translator;
pub use held_out::HeldOut;
pub use moments::Moments;
pub use shared::SharedSpace;
