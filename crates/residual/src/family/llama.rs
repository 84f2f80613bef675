//! Llama, Mistral and Phi-3. SmolLM2 has the architecture of Llama, and phi-4 that of Phi-3.

use serde::Deserialize;
use serde_json::json;

use super::decoder::Decoder;
use super::module::Module;
use super::rope;
use crate::Result;
use crate::config::{ConfigFile, Flag};
use crate::network::{FeedForward, Mixer, Network};

#[derive(Deserialize)]
struct LlamaConfig {
    attention_bias: Flag,
    mlp_bias: Flag,
}

pub(super) fn build_llama(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let config: LlamaConfig = file.parse()?;
    let decoder = Decoder::new(file, root)?.with_attention_bias(config.attention_bias.0);
    build_uniform_network(&Decoder { has_mlp_bias: config.mlp_bias.0, ..decoder }, false)
}

/// Llama with a sliding window in every block.
pub(super) fn build_mistral(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    file.forbid_setting("layer_types")?;
    let file = file.with_defaults(json!({
        "sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131_072,
    }));
    build_uniform_network(&Decoder::new(&file, root)?, true)
}

fn build_uniform_network(decoder: &Decoder<'_>, is_sliding: bool) -> Result<Network> {
    rope::check_full_rotation(&rope::collect_parameters(&decoder.file))?;
    let heads = decoder.build_heads(is_sliding)?;
    decoder.build_network(|_, layer| {
        let mixer = Mixer::Attention(decoder.build_attention(layer, heads)?);
        decoder.build_block(layer, mixer, decoder.build_feed_forward(layer)?)
    })
}

/// Mistral with projections that are stored fused, and optionally partial RoPE.
pub(super) fn build_phi3(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({
        "rms_norm_eps": 1e-5, "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
    }));
    let decoder = Decoder::new(&file, root)?;
    let (width, intermediate_size) = (decoder.get_width(), decoder.parse_intermediate_size()?);
    let (heads, rope_parameters) = (decoder.build_heads(true)?, rope::collect_parameters(&file));
    let qkv_width = heads.get_query_width() + 2 * heads.get_kv_width();
    decoder.build_network(|_, layer| {
        let qkv = layer.build_linear("self_attn.qkv_proj", width, qkv_width, false)?;
        let attention = decoder.complete_attention(qkv, layer, heads, &rope_parameters)?;
        let mlp = decoder.complete_mlp(
            layer.build_linear("mlp.gate_up_proj", width, 2 * intermediate_size, false)?,
            layer.build_linear("mlp.down_proj", intermediate_size, width, false)?,
        );
        decoder.build_block(layer, Mixer::Attention(attention), FeedForward::Dense(mlp))
    })
}
