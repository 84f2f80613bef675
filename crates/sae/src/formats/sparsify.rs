//! EleutherAI's sparsify.

use super::{Config, Tensors, locate};
use crate::autoencoder::{Activation, Normalisation};
use crate::{Origin, Result, Sae, check};

pub(super) fn read(config: &Config, tensors: &mut Tensors) -> Result<Sae> {
    for key in ["transcode", "skip_connection", "signed"] {
        config.allow_only(key, false)?;
    }
    let (width, k): (usize, usize) = (config.require("d_in")?, config.require("k")?);
    let features = match config.get("num_latents")? {
        None | Some(0) => width.saturating_mul(config.get("expansion_factor")?.unwrap_or(32)),
        Some(features) => features,
    };
    check::active_count(k, features)?;
    let activation = match config.get::<String>("activation")?.as_deref() {
        None | Some("topk") => Activation::TopK { k },
        Some("groupmax") => {
            let divides = features.is_multiple_of(k);
            check::in_range("k", k as f64, divides, "a divisor of the number of features")?;
            Activation::GroupMax { k }
        }
        Some(other) => return Err(config.unsupported("activation", other)),
    };
    Ok(Sae {
        encoder: tensors.rows("encoder.weight", features, width)?,
        encoder_bias: tensors.vector("encoder.bias", features)?,
        decoder: tensors.rows("W_dec", features, width)?,
        decoder_bias: tensors.vector("b_dec", width)?,
        activation,
        subtracts_decoder_bias: true,
        centres_inputs: false,
        normalisation: Normalisation::None,
        origin: origin(tensors),
    })
}

/// The hook is only in the directory's name, and the model in the training run's config above it.
fn origin(tensors: &Tensors) -> Origin {
    let is_hook = |name: &&str| {
        name.split('.').any(|part| ["layers", "h"].contains(&part) || part.starts_with("embed_"))
    };
    let hook = locate::iterate_ancestor_names(&tensors.path).nth(1).filter(is_hook);
    let run =
        hook.and(tensors.path.parent()).and_then(|at| Config::read_sibling(at, "config.json").ok());
    let model = run.and_then(|run| run.get("model").ok()?);
    Origin { model, hook: hook.map(String::from), training_tokens: None }
}
