//! GPT-NeoX, the architecture of Pythia.

use serde::Deserialize;
use serde_json::json;

use super::module::Module;
use super::rope;
use super::settings::partition_heads;
use crate::Result;
use crate::config::{ConfigFile, Count, Flag, Positive, Size};
use crate::network::{
    Activation, Attention, Block, Embeddings, FeedForward, Linear, Mixer, Mlp, Network,
    ResidualLayout,
};

#[derive(Deserialize)]
struct NeoxConfig {
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Count,
    num_attention_heads: Count,
    max_position_embeddings: Size,
    layer_norm_eps: Positive,
    hidden_act: Activation,
    use_parallel_residual: Flag,
    attention_bias: Flag,
}

pub(super) fn build_neox(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({
        "hidden_act": "gelu", "layer_norm_eps": 1e-5, "max_position_embeddings": 2048,
        "rotary_pct": 0.25, "use_parallel_residual": true, "attention_bias": true,
    }));
    let file = file.with_overrides(json!({
        "rope_theta": file.get_json("rotary_emb_base"),
        "partial_rotary_factor": file.get_json("rotary_pct"),
    }));
    let config: NeoxConfig = file.parse()?;
    let (width, intermediate_size) = (config.hidden_size.0, config.intermediate_size.0);
    let (epsilon, has_bias) = (config.layer_norm_eps.0 as f32, config.attention_bias.0);
    let heads = partition_heads(&file, config.hidden_size, config.num_attention_heads)?;
    file.restrict_setting("head_dim", [heads.width])?;
    let rope_parameters = rope::collect_parameters(&file);
    let rotary = rope::build_rotary(&rope_parameters, config.max_position_embeddings, heads.width)?;
    let residual_layout = match config.use_parallel_residual.0 {
        true => ResidualLayout::Parallel,
        false => ResidualLayout::PreNorm,
    };

    let backbone = root.find_backbone(&["gpt_neox"], "embed_in.weight");
    let build_block = |index| {
        let layer = backbone.get_submodule("layers").get_submodule(index);
        let qkv = layer.build_linear("attention.query_key_value", width, 3 * width, has_bias)?;
        let input = Linear::fuse(qkv.deinterleave::<3>(heads.width));
        let output = layer.build_linear("attention.dense", width, width, has_bias)?;
        let mixer = Mixer::Attention(Attention::new(input, output, heads, Some(rotary.clone())));
        let mlp = Mlp {
            input: layer.build_linear("mlp.dense_h_to_4h", width, intermediate_size, true)?,
            activation: config.hidden_act,
            is_gated: false,
            output: layer.build_linear("mlp.dense_4h_to_h", intermediate_size, width, true)?,
        };
        let build_norm = |name| layer.build_layer_norm(name, width, epsilon);
        let norms = [build_norm("input_layernorm")?, build_norm("post_attention_layernorm")?];
        Ok(Block::new(residual_layout, norms, mixer, FeedForward::Dense(mlp)))
    };
    let table = backbone.get_tensor("embed_in.weight", &[config.vocab_size.0, width])?;
    Ok(Network {
        blocks: (0..config.num_hidden_layers.0).map(build_block).collect::<Result<_>>()?,
        head: root
            .build_head(&table, backbone.build_layer_norm("final_layer_norm", width, epsilon)?)?,
        embeddings: Embeddings::new(table),
        context_length: rope::get_context_length(&file, config.max_position_embeddings)?,
        is_encoder: false,
    })
}
