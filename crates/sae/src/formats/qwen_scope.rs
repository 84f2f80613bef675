//! Qwen-Scope: one `layerN.sae.pt` for each block, with both matrices the other way round.

use super::locate::{iterate_ancestor_names, parse_number_after};
use super::{Config, Tensors};
use crate::autoencoder::{Activation, Normalisation};
use crate::{Origin, Result, Sae, check};

pub(super) fn read(config: &Config, tensors: &mut Tensors, k: Option<usize>) -> Result<Sae> {
    config.allow_only("model_type", "topk_sae")?;
    let width = config.get("d_model")?.map_or_else(|| tensors.length("b_dec"), Ok)?;
    let features = config.get("d_sae")?.map_or_else(|| tensors.length("b_enc"), Ok)?;

    // A repository is named like `SAE-Res-Qwen3-1.7B-Base-W32K-L0_50`, up to three directories above.
    let path = &tensors.path;
    let repository =
        iterate_ancestor_names(path).take(4).find_map(|name| Some(name.split_once("SAE-Res-")?.1));
    let k = config.get("k")?.or(k).or(repository.and_then(|name| parse_number_after(name, "-L0_")));
    let k = k.ok_or_else(|| config.missing("k", ", or is missing; pass it to `Loading::k`"))?;
    check::active_count(k, features)?;
    let origin = Origin {
        model: repository.and_then(|name| Some(format!("Qwen/{}", name.rsplit_once("-W")?.0))),
        hook: iterate_ancestor_names(path)
            .next()
            .and_then(|name| parse_number_after(name, "layer"))
            .map(Origin::format_block_hook),
        training_tokens: None,
    };

    Ok(Sae {
        encoder: tensors.rows("W_enc", features, width)?,
        encoder_bias: tensors.vector("b_enc", features)?,
        decoder: tensors.columns("W_dec", features, width)?,
        decoder_bias: tensors.vector("b_dec", width)?,
        activation: Activation::TopK { k },
        subtracts_decoder_bias: false,
        centres_inputs: false,
        normalisation: Normalisation::None,
        origin,
    })
}
