//! A sparse autoencoder, in one form whatever file it came from.

mod activation;
mod codes;
mod evaluation;
mod model;
mod normalisation;
mod origin;

pub use activation::Architecture;
pub(crate) use activation::{Activation, TOKEN_BLOCK, Tiles};
pub use codes::Codes;
pub use evaluation::Evaluation;
pub use model::Sae;
pub(crate) use normalisation::Normalisation;
pub use origin::Origin;
