//! The text model of Gemma 2, 3 and 4.

use serde::Deserialize;
use serde_json::json;

use super::decoder::{Decoder, LayerType, parse_heads};
use super::module::Module;
use super::rope;
use crate::Result;
use crate::config::{Bounded, ConfigFile, Count, Flag, MAX_SIZE, Positive, Size};
use crate::network::{
    Activation, Attention, Block, BlockEmbedding, FeedForward, Heads, Linear, Mixer, Network, Norm,
    ResidualLayout,
};

/// The keys of `rope_parameters`.
const SLIDING_ATTENTION: &str = "sliding_attention";
const FULL_ATTENTION: &str = "full_attention";

/// The settings of every generation.
#[derive(Deserialize)]
struct GemmaConfig {
    attention_bias: Flag,
    final_logit_softcapping: Option<Positive>,
}

#[derive(Deserialize)]
struct Gemma2Config {
    query_pre_attn_scalar: Positive,
    attn_logit_softcapping: Option<Positive>,
}

/// Llama with norms on the outputs of attention and the MLP, soft caps, and a sliding window in
/// every second block.
pub(super) fn build_gemma2(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({
        "vocab_size": 256_000, "max_position_embeddings": 8192,
        "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0,
    }));
    let gemma = Gemma::new(&file, root, 1.0)?;
    let decoder = &gemma.decoder;
    let config: Gemma2Config = decoder.file.parse()?;
    rope::check_full_rotation(&rope::collect_parameters(&file))?;
    let is_sliding = decoder.match_layer_types(LayerType::Sliding, |index| index % 2 == 0)?;
    let scale = compute_attention_scale(config.query_pre_attn_scalar);
    let soft_cap = config.attn_logit_softcapping.map(|cap| cap.0 as f32);
    gemma.build_network(|index, layer| {
        let heads = Heads { scale, soft_cap, ..decoder.build_heads(is_sliding[index])? };
        let attention = decoder.build_attention(layer, heads)?;
        gemma.build_block(layer, attention, decoder.build_feed_forward(layer)?)
    })
}

#[derive(Deserialize)]
struct Gemma3Config {
    query_pre_attn_scalar: Positive,
    /// The interval between blocks with full attention.
    sliding_window_pattern: Count,
}

/// Gemma 2 with normalised queries and keys, no attention cap, and a RoPE for each layer type.
pub(super) fn build_gemma3(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    file.forbid_setting("attn_logit_softcapping")?;
    let file = file.with_defaults(json!({
        "vocab_size": 262_208, "sliding_window_pattern": 6, "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
    }));
    let gemma = Gemma::new(&file, root, 1.0)?;
    let decoder = &gemma.decoder;
    let config: Gemma3Config = decoder.file.parse()?;
    let is_sliding = decoder.match_layer_types(LayerType::Sliding, |index| {
        (index + 1) % config.sliding_window_pattern.0 != 0
    })?;
    let sliding_rope = file
        .get_section("rope_parameters")
        .get_section(SLIDING_ATTENTION)
        .with_defaults(json!({"rope_theta": file.get_json("rope_local_base_freq")}));
    let full_rope = file
        .get_section("rope_scaling")
        .with_defaults(file.get_json("rope_parameters")[FULL_ATTENTION].clone())
        .with_defaults(json!({"rope_theta": file.get_json("rope_theta")}));
    [&file, &sliding_rope, &full_rope].into_iter().try_for_each(rope::check_full_rotation)?;
    let scale = compute_attention_scale(config.query_pre_attn_scalar);
    gemma.build_network(|index, layer| {
        let heads = Heads { scale, ..decoder.build_heads(is_sliding[index])? };
        let rope_parameters = if is_sliding[index] { &sliding_rope } else { &full_rope };
        let input = decoder.build_qkv_projection(layer, heads)?;
        let attention = decoder.complete_attention(input, layer, heads, rope_parameters)?;
        let attention = Attention { norms: decoder.build_qk_norms(layer, heads)?, ..attention };
        gemma.build_block(layer, attention, decoder.build_feed_forward(layer)?)
    })
}

#[derive(Deserialize)]
struct Gemma4Config {
    /// The number of final blocks that reuse the keys and values of an earlier block.
    num_kv_shared_layers: usize,
    /// Whether those blocks have twice the `intermediate_size`.
    use_double_wide_mlp: Flag,
    /// Whether full attention uses `k_proj` for its values too.
    attention_k_eq_v: Flag,
    /// The width of each block's own token embedding; 0 for none.
    hidden_size_per_layer_input: Option<Bounded<0, MAX_SIZE>>,
}

pub(super) fn build_gemma4_unified(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let file = file.with_defaults(json!({
        "hidden_size_per_layer_input": 0, "sliding_window": 1024,
        "max_position_embeddings": 262_144,
    }));
    build_gemma4(&file, root)
}

/// Gemma 3 with shared keys and values, normalised values, and embeddings for each block.
pub(super) fn build_gemma4(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    file.forbid_setting("enable_moe_block")?;
    file.restrict_setting("use_bidirectional_attention", ["vision"])?;
    let file = file.with_defaults(json!({
        "vocab_size": 262_144, "num_hidden_layers": 30, "sliding_window": 512,
        "global_head_dim": 512, "hidden_size_per_layer_input": 256,
        "vocab_size_per_layer_input": 262_144, "num_kv_shared_layers": 0,
        "rope_parameters": {
            SLIDING_ATTENTION: {"rope_theta": 1e4},
            FULL_ATTENTION: {
                "rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6,
            },
        },
    }));
    let config: Gemma4Config = file.parse()?;
    let gemma = Gemma::new(&file, root, 0.0)?;
    let decoder = &gemma.decoder;
    let block_count = decoder.config.num_hidden_layers.0;
    let mut is_sliding =
        decoder.match_layer_types(LayerType::Sliding, |index| (index + 1) % 6 != 0)?;
    is_sliding[block_count - 1] = false;
    let first_shared_index = block_count.saturating_sub(config.num_kv_shared_layers);
    // The last block of the same layer type that computes keys and values.
    let find_kv_source = |index: usize| {
        let source = (0..first_shared_index).rfind(|&other| is_sliding[other] == is_sliding[index]);
        source.ok_or_else(|| file.refuse_setting("num_kv_shared_layers"))
    };
    gemma.build_network(|index, layer| {
        let kv_source_layer =
            (index >= first_shared_index).then(|| find_kv_source(index)).transpose()?;
        let shares_kv = first_shared_index < block_count && find_kv_source(index)? == index;
        let attention =
            config.build_attention(decoder, layer, index, is_sliding[index], kv_source_layer)?;

        let is_double_wide = kv_source_layer.is_some() && config.use_double_wide_mlp.0;
        let mlp_width = decoder.parse_intermediate_size()? * if is_double_wide { 2 } else { 1 };
        let mlp = FeedForward::Dense(decoder.build_mlp(&layer.get_submodule("mlp"), mlp_width)?);
        Ok(Block {
            embedding: config.build_block_embedding(decoder, layer, index)?,
            output_scale: Some(layer.get_tensor("layer_scalar", &[1])?),
            ..gemma.build_block(layer, Attention { shares_kv, ..attention }, mlp)?
        })
    })
}

impl Gemma4Config {
    fn build_attention(
        &self,
        decoder: &Decoder<'_>,
        layer: &Module<'_>,
        index: usize,
        is_sliding: bool,
        kv_source_layer: Option<usize>,
    ) -> Result<Attention> {
        let heads = self.build_heads(decoder, kv_source_layer.unwrap_or(index), is_sliding)?;
        let layer_type = if is_sliding { SLIDING_ATTENTION } else { FULL_ATTENTION };
        let rope_parameters = decoder.file.get_section("rope_parameters").get_section(layer_type);
        rope::check_full_rotation(&rope_parameters)?;

        let module = layer.get_submodule("self_attn");
        let mut projections = vec![("q_proj", heads.get_query_width())];
        let mut norms = [Some(decoder.build_norm(&module, "q_norm", heads.width)?), None, None];
        if kv_source_layer.is_none() {
            let value_name =
                if self.attention_k_eq_v.0 && !is_sliding { "k_proj" } else { "v_proj" };
            projections.extend(["k_proj", value_name].map(|name| (name, heads.get_kv_width())));
            norms[1] = Some(decoder.build_norm(&module, "k_norm", heads.width)?);
            norms[2] = Some(Norm::unscaled(decoder.get_norm_epsilon()));
        }
        let input =
            module.build_fused_linear(&projections, decoder.get_width(), decoder.has_qkv_bias)?;
        let attention = decoder.complete_attention(input, layer, heads, &rope_parameters)?;
        Ok(Attention { norms, kv_source_layer, ..attention })
    }

    /// The shape of the heads is overridden by `per_layer_config` or, in a config without one, by
    /// the `global` settings for full attention.
    fn build_heads(&self, decoder: &Decoder<'_>, index: usize, is_sliding: bool) -> Result<Heads> {
        let (file, mut overrides) = (&decoder.file, json!({}));
        if let Some(layers) = file.get_json("per_layer_config").as_object() {
            for (_, settings) in layers.iter().filter(|(key, _)| key.parse() == Ok(index)) {
                let is_shape = |name: &String| name == "head_dim" || name == "num_key_value_heads";
                if !settings.as_object().is_some_and(|settings| settings.keys().all(is_shape)) {
                    return Err(file.refuse_setting("per_layer_config"));
                }
                overrides = settings.clone();
            }
        } else if !is_sliding {
            let head_dim: Option<Size> = file.parse_setting("global_head_dim")?;
            overrides["head_dim"] = head_dim.map(|size| size.0).into();
            if self.attention_k_eq_v.0
                && let Some(Bounded(count)) =
                    file.parse_setting::<Option<Count>>("num_global_key_value_heads")?
            {
                overrides["num_key_value_heads"] = count.into();
            }
        }
        let mask = decoder.build_heads(is_sliding)?.mask;
        Ok(Heads { scale: 1.0, mask, ..parse_heads(&file.with_overrides(overrides))? })
    }

    fn build_block_embedding(
        &self,
        decoder: &Decoder<'_>,
        layer: &Module<'_>,
        index: usize,
    ) -> Result<Option<BlockEmbedding>> {
        let Some(Bounded(size @ 1..)) = self.hidden_size_per_layer_input else { return Ok(None) };
        let Decoder { file, config, backbone, .. } = decoder;
        let (width, vocabulary_size) = (config.hidden_size.0, config.vocab_size.0);
        file.restrict_setting("vocab_size_per_layer_input", [vocabulary_size])?;
        let (columns, total_size) =
            (index * size..(index + 1) * size, config.num_hidden_layers.0 * size);
        let projections =
            backbone.get_tensor("per_layer_model_projection.weight", &[total_size, width])?;
        Ok(Some(BlockEmbedding {
            table: backbone
                .get_tensor("embed_tokens_per_layer.weight", &[vocabulary_size, total_size])?,
            projection: Linear::new(projections.slice_rows(columns.clone()), None),
            columns,
            projection_norm: decoder.build_norm(backbone, "per_layer_projection_norm", size)?,
            gate: layer.build_linear("per_layer_input_gate", width, size, false)?,
            activation: config.hidden_act,
            output: layer.build_linear("per_layer_projection", size, width, false)?,
            output_norm: decoder.build_norm(layer, "post_per_layer_input_norm", width)?,
        }))
    }
}

/// What every generation adds to a [`Decoder`].
struct Gemma<'a> {
    decoder: Decoder<'a>,
    logit_soft_cap: Option<f32>,
}

impl<'a> Gemma<'a> {
    fn new(file: &ConfigFile, root: &'a Module<'a>, norm_offset: f32) -> Result<Self> {
        // A nested config lists only what differs from transformers' defaults, so all are needed.
        let file = file.with_defaults(json!({
            "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
            "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131_072,
            "query_pre_attn_scalar": 256, "sliding_window": 4096,
        }));
        let config: GemmaConfig = file.parse()?;
        file.parse_setting::<Activation>("hidden_activation")?;
        // transformers ignores a Gemma config's `hidden_act`, whatever its value.
        let file = file.with_overrides(json!({"hidden_act": file.get_json("hidden_activation")}));
        let mut decoder = Decoder::new(&file, root)?.with_attention_bias(config.attention_bias.0);
        decoder.norm_offset = norm_offset;
        Ok(Self { decoder, logit_soft_cap: config.final_logit_softcapping.map(|cap| cap.0 as f32) })
    }

    fn build_network(
        &self,
        build_block: impl Fn(usize, &Module<'_>) -> Result<Block>,
    ) -> Result<Network> {
        let mut network = self.decoder.build_network(build_block)?;
        network.embeddings.scale = (self.decoder.get_width() as f32).sqrt();
        if let Some(head) = &mut network.head {
            head.soft_cap = self.logit_soft_cap;
        }
        Ok(network)
    }

    fn build_block(
        &self,
        layer: &Module<'_>,
        attention: Attention,
        feed_forward: FeedForward,
    ) -> Result<Block> {
        let build_norm = |name| self.decoder.build_norm(layer, name, self.decoder.get_width());
        let norms = [build_norm("input_layernorm")?, build_norm("pre_feedforward_layernorm")?];
        let output_norms =
            [build_norm("post_attention_layernorm")?, build_norm("post_feedforward_layernorm")?];
        let mixer = Mixer::Attention(attention);
        let block = Block::new(ResidualLayout::PreNorm, norms, mixer, feed_forward);
        Ok(Block { output_norms: output_norms.map(Some), ..block })
    }
}

fn compute_attention_scale(query_pre_attn_scalar: Positive) -> f32 {
    query_pre_attn_scalar.0.sqrt().recip() as f32
}
