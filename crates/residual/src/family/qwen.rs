//! Qwen2 and 2.5, Qwen3, its mixture of experts, and the hybrid Qwen3.5.

use serde::Deserialize;
use serde_json::json;

use super::decoder::{Decoder, LayerType};
use super::module::Module;
use super::rope;
use super::settings::divide_settings;
use crate::Result;
use crate::config::{ConfigFile, Count, Flag, Size};
use crate::network::{Attention, DeltaNet, Experts, FeedForward, Linear, Mixer, Network, Norm};

#[derive(Deserialize)]
struct Qwen2Config {
    use_sliding_window: Flag,
    /// The number of leading blocks that have full attention.
    max_window_layers: usize,
}

/// Llama with biases on the query, key and value projections.
pub(super) fn build_qwen2(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let decoder = Decoder { has_qkv_bias: true, ..create_decoder(file, root)? };
    let is_sliding = find_sliding_layers(&decoder)?;
    decoder.build_network(|index, layer| {
        let attention = decoder.build_attention(layer, decoder.build_heads(is_sliding[index])?)?;
        decoder.build_block(layer, Mixer::Attention(attention), decoder.build_feed_forward(layer)?)
    })
}

#[derive(Deserialize)]
struct Qwen3Config {
    attention_bias: Flag,
}

/// Qwen2 with normalised queries and keys.
pub(super) fn build_qwen3(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({"head_dim": 128}));
    let config: Qwen3Config = file.parse()?;
    let decoder = create_decoder(&file, root)?.with_attention_bias(config.attention_bias.0);
    let is_sliding = find_sliding_layers(&decoder)?;
    decoder.build_network(|index, layer| {
        let mixer = build_qk_norm_attention(&decoder, layer, is_sliding[index])?;
        decoder.build_block(layer, mixer, decoder.build_feed_forward(layer)?)
    })
}

#[derive(Deserialize)]
struct Qwen3MoeConfig {
    attention_bias: Flag,
    use_sliding_window: Flag,
    decoder_sparse_step: Count,
    mlp_only_layers: Option<Vec<usize>>,
}

/// Qwen3 with a mixture of experts in every block, or in every `decoder_sparse_step`-th.
pub(super) fn build_qwen3_moe(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({
        "decoder_sparse_step": 1, "num_key_value_heads": 4, "num_experts_per_tok": 8,
    }));
    let config: Qwen3MoeConfig = file.parse()?;
    let decoder = create_decoder(&file, root)?.with_attention_bias(config.attention_bias.0);
    let dense_layers = config.mlp_only_layers.unwrap_or_default();
    decoder.build_network(|index, layer| {
        let is_dense =
            dense_layers.contains(&index) || (index + 1) % config.decoder_sparse_step.0 != 0;
        let feed_forward = match is_dense {
            true => decoder.build_feed_forward(layer)?,
            false => FeedForward::Experts(build_experts(&decoder, &layer.get_submodule("mlp"))?),
        };
        let mixer = build_qk_norm_attention(&decoder, layer, config.use_sliding_window.0)?;
        decoder.build_block(layer, mixer, feed_forward)
    })
}

#[derive(Deserialize)]
struct Qwen3_5Config {
    attention_bias: Flag,
    full_attention_interval: Count,
}

/// Gated attention in some blocks, and a gated DeltaNet in the others.
pub(super) fn build_qwen3_5(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    file.restrict_setting("attn_output_gate", [true])?;
    file.restrict_setting("hidden_act", ["silu", "swish"])?;
    let file = file.with_defaults(json!({
        "head_dim": 256, "num_key_value_heads": 4, "partial_rotary_factor": 0.25,
        "full_attention_interval": 4, "max_position_embeddings": 32_768,
    }));
    let config: Qwen3_5Config = file.parse()?;
    let decoder = Decoder::new(&file, root)?.with_attention_bias(config.attention_bias.0);
    let decoder = Decoder { norm_offset: 1.0, ..decoder };
    let is_linear = decoder.match_layer_types(LayerType::Linear, |index| {
        (index + 1) % config.full_attention_interval.0 != 0
    })?;
    decoder.build_network(|index, layer| {
        let mixer = match is_linear[index] {
            true => Mixer::DeltaNet(build_delta_net(&decoder, layer)?),
            false => Mixer::Attention(build_gated_attention(&decoder, layer)?),
        };
        decoder.build_block(layer, mixer, decoder.build_feed_forward(layer)?)
    })
}

/// Applies the refusals and defaults that Qwen2 and Qwen3 share.
fn create_decoder<'a>(file: &ConfigFile, root: &'a Module<'a>) -> Result<Decoder<'a>> {
    rope::check_full_rotation(&rope::collect_parameters(file))?;
    file.forbid_setting("dual_chunk_attention_config")?;
    let file = file.with_defaults(json!({
        "max_position_embeddings": 32_768, "sliding_window": 4096, "max_window_layers": 28,
    }));
    Decoder::new(&file, root)
}

fn find_sliding_layers(decoder: &Decoder<'_>) -> Result<Vec<bool>> {
    let config: Qwen2Config = decoder.file.parse()?;
    let is_sliding =
        decoder.match_layer_types(LayerType::Sliding, |index| index >= config.max_window_layers)?;
    Ok(is_sliding.iter().map(|&is_sliding| is_sliding && config.use_sliding_window.0).collect())
}

fn build_qk_norm_attention(
    decoder: &Decoder<'_>,
    layer: &Module<'_>,
    is_sliding: bool,
) -> Result<Mixer> {
    let heads = decoder.build_heads(is_sliding)?;
    let attention = decoder.build_attention(layer, heads)?;
    Ok(Mixer::Attention(Attention { norms: decoder.build_qk_norms(layer, heads)?, ..attention }))
}

#[derive(Deserialize)]
struct ExpertsConfig {
    num_experts: Option<Count>,
    num_experts_per_tok: Count,
    moe_intermediate_size: Size,
    norm_topk_prob: Flag,
}

fn build_experts(decoder: &Decoder<'_>, module: &Module<'_>) -> Result<Experts> {
    let config: ExpertsConfig = decoder.file.parse()?;
    // Not a serde alias, because a config may have both names.
    let parse_alias = || decoder.file.parse_setting("num_local_experts");
    let expert_count = config.num_experts.map_or_else(parse_alias, Ok)?.0;
    let (width, intermediate_size) = (decoder.get_width(), config.moe_intermediate_size.0);
    let experts = module.get_submodule("experts");
    let build_expert = |index| {
        if !experts.has_tensor("gate_up_proj") {
            return decoder.build_mlp(&experts.get_submodule(index), intermediate_size);
        }
        let select_projection = |name, output_width, input_width| {
            let stacked = experts.get_tensor(name, &[expert_count, output_width, input_width]);
            stacked.map(|stacked| Linear::new(stacked.select_entry(index), None))
        };
        Ok(decoder.complete_mlp(
            select_projection("gate_up_proj", 2 * intermediate_size, width)?,
            select_projection("down_proj", width, intermediate_size)?,
        ))
    };
    Ok(Experts {
        router: module.build_linear("gate", width, expert_count, false)?,
        experts: (0..expert_count).map(build_expert).collect::<Result<_>>()?,
        top_k: config.num_experts_per_tok.0,
        renormalise_weights: config.norm_topk_prob.0,
    })
}

/// `q_proj` interleaves each head's queries with a gate on that head's output.
fn build_gated_attention(decoder: &Decoder<'_>, layer: &Module<'_>) -> Result<Attention> {
    let (heads, module) = (decoder.build_heads(false)?, layer.get_submodule("self_attn"));
    let (width, kv_width, has_bias) =
        (decoder.get_width(), heads.get_kv_width(), decoder.has_qkv_bias);
    let [query, gate] = module
        .build_linear("q_proj", width, 2 * heads.get_query_width(), has_bias)?
        .deinterleave(heads.width);
    let key_value = module.build_fused_linear(
        &[("k_proj", kv_width), ("v_proj", kv_width)],
        width,
        has_bias,
    )?;
    let (input, rope_parameters) =
        (Linear::fuse([query, key_value, gate]), rope::collect_parameters(&decoder.file));
    let attention = decoder.complete_attention(input, layer, heads, &rope_parameters)?;
    let norms = decoder.build_qk_norms(layer, heads)?;
    Ok(Attention { norms, has_output_gate: true, ..attention })
}

#[derive(Deserialize)]
struct DeltaNetConfig {
    linear_num_key_heads: Count,
    linear_num_value_heads: Size,
    linear_key_head_dim: Size,
    linear_value_head_dim: Size,
    linear_conv_kernel_dim: Count,
}

fn build_delta_net(decoder: &Decoder<'_>, layer: &Module<'_>) -> Result<DeltaNet> {
    let config: DeltaNetConfig = decoder.file.parse()?;
    let (key_head_count, key_width) = (config.linear_num_key_heads.0, config.linear_key_head_dim.0);
    let (value_head_count, value_width) =
        (config.linear_num_value_heads.0, config.linear_value_head_dim.0);
    divide_settings(
        &decoder.file,
        ("linear_num_value_heads", value_head_count),
        ("linear_num_key_heads", key_head_count),
    )?;
    let total_value_width = value_head_count * value_width;
    let channel_count = 2 * key_head_count * key_width + total_value_width;
    let projections = [
        ("in_proj_qkv", channel_count),
        ("in_proj_z", total_value_width),
        ("in_proj_b", value_head_count),
        ("in_proj_a", value_head_count),
    ];
    let convolution_shape = [channel_count, 1, config.linear_conv_kernel_dim.0];
    let (module, width) = (layer.get_submodule("linear_attn"), decoder.get_width());
    let norm_scale = module.get_tensor("norm.weight", &[value_width])?;
    Ok(DeltaNet {
        input: module.build_fused_linear(&projections, width, false)?,
        output: module.build_linear("out_proj", total_value_width, width, false)?,
        convolution: module.get_tensor("conv1d.weight", &convolution_shape)?,
        log_decay: module.get_tensor("A_log", &[value_head_count])?,
        step_bias: module.get_tensor("dt_bias", &[value_head_count])?,
        norm: Norm::rms(norm_scale, 0.0, decoder.get_norm_epsilon()),
        key_head_count,
        key_width,
        value_head_count,
        value_width,
    })
}
