//! The settings and modules that the families derived from Llama share.

use serde::Deserialize;
use serde_json::json;

use super::module::Module;
use super::rope;
use super::settings::{divide_settings, partition_heads};
use crate::Result;
use crate::config::{ConfigFile, Count, Positive, Size};
use crate::network::{
    Activation, Attention, AttentionMask, Block, Embeddings, FeedForward, Heads, Linear, Mixer,
    Mlp, Network, Norm, ResidualLayout,
};

/// The settings that every block uses. `intermediate_size`, `sliding_window` and `layer_types` are
/// parsed where they apply, as checkpoints that do not use them leave arbitrary values there.
#[derive(Deserialize)]
pub(super) struct DecoderConfig {
    pub vocab_size: Size,
    pub hidden_size: Size,
    pub num_hidden_layers: Count,
    pub max_position_embeddings: Size,
    pub rms_norm_eps: Positive,
    pub hidden_act: Activation,
}

/// Grouped-query attention.
#[derive(Deserialize)]
struct HeadsConfig {
    hidden_size: Size,
    num_attention_heads: Count,
    num_key_value_heads: Option<Count>,
    head_dim: Option<Size>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum LayerType {
    #[serde(rename = "full_attention")]
    Full,
    #[serde(rename = "sliding_attention")]
    Sliding,
    #[serde(rename = "linear_attention")]
    Linear,
}

pub(super) struct Decoder<'a> {
    /// With all defaults applied.
    pub file: ConfigFile,
    pub config: DecoderConfig,
    pub root: &'a Module<'a>,
    pub backbone: Module<'a>,
    /// Added to every stored norm scale.
    pub norm_offset: f32,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub has_mlp_bias: bool,
}

impl<'a> Decoder<'a> {
    /// A decoder without biases. `file` has the family's defaults where they differ from Llama's.
    pub fn new(file: &ConfigFile, root: &'a Module<'a>) -> Result<Self> {
        let file = file.with_defaults(json!({
            "hidden_act": "silu", "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
        }));
        let backbones = ["model", "model.language_model", "language_model.model", "language_model"];
        Ok(Self {
            config: file.parse()?,
            file,
            root,
            backbone: root.find_backbone(&backbones, "embed_tokens.weight"),
            norm_offset: 0.0,
            has_qkv_bias: false,
            has_output_bias: false,
            has_mlp_bias: false,
        })
    }

    /// Applies `attention_bias`, which covers all four projections.
    pub fn with_attention_bias(self, has_bias: bool) -> Self {
        Self { has_qkv_bias: has_bias, has_output_bias: has_bias, ..self }
    }

    pub fn get_width(&self) -> usize {
        self.config.hidden_size.0
    }

    pub fn get_norm_epsilon(&self) -> f32 {
        self.config.rms_norm_eps.0 as f32
    }

    pub fn parse_intermediate_size(&self) -> Result<usize> {
        Ok(self.file.parse_setting::<Size>("intermediate_size")?.0)
    }

    /// For each block, whether it has `layer_type` instead of full attention. `is_default_match`
    /// decides by block index if the config has no `layer_types`.
    pub fn match_layer_types(
        &self,
        layer_type: LayerType,
        is_default_match: impl Fn(usize) -> bool,
    ) -> Result<Vec<bool>> {
        let block_count = self.config.num_hidden_layers.0;
        let Some(types) = self.file.parse_setting::<Option<Vec<LayerType>>>("layer_types")? else {
            return Ok((0..block_count).map(is_default_match).collect());
        };
        let is_supported = |found| [layer_type, LayerType::Full].contains(found);
        if types.len() != block_count || !types.iter().all(is_supported) {
            return Err(self.file.refuse_setting("layer_types"));
        }
        Ok(types.iter().map(|&found| found == layer_type).collect())
    }

    /// The mask is a sliding window if `is_sliding` and the config has a `sliding_window`.
    pub fn build_heads(&self, is_sliding: bool) -> Result<Heads> {
        let window: Option<Size> =
            if is_sliding { self.file.parse_setting("sliding_window")? } else { None };
        let mask =
            window.map_or(AttentionMask::Causal, |size| AttentionMask::SlidingWindow(size.0));
        Ok(Heads { mask, ..parse_heads(&self.file)? })
    }

    /// `build_block` receives each block's index and module.
    pub fn build_network(
        &self,
        build_block: impl Fn(usize, &Module<'_>) -> Result<Block>,
    ) -> Result<Network> {
        let (config, width) = (&self.config, self.get_width());
        let table =
            self.backbone.get_tensor("embed_tokens.weight", &[config.vocab_size.0, width])?;
        let layers = self.backbone.get_submodule("layers");
        let blocks = (0..config.num_hidden_layers.0)
            .map(|index| build_block(index, &layers.get_submodule(index)));
        Ok(Network {
            blocks: blocks.collect::<Result<_>>()?,
            head: self.root.build_head(&table, self.build_norm(&self.backbone, "norm", width)?)?,
            embeddings: Embeddings::new(table),
            context_length: rope::get_context_length(&self.file, config.max_position_embeddings)?,
            is_encoder: false,
        })
    }

    pub fn build_block(
        &self,
        layer: &Module<'_>,
        mixer: Mixer,
        feed_forward: FeedForward,
    ) -> Result<Block> {
        let build_norm = |name| self.build_norm(layer, name, self.get_width());
        let norms = [build_norm("input_layernorm")?, build_norm("post_attention_layernorm")?];
        Ok(Block::new(ResidualLayout::PreNorm, norms, mixer, feed_forward))
    }

    pub fn build_norm(&self, parent: &Module<'_>, name: &str, width: usize) -> Result<Norm> {
        let scale = parent.get_submodule(name).get_tensor("weight", &[width])?;
        Ok(Norm::rms(scale, self.norm_offset, self.get_norm_epsilon()))
    }

    /// The norms of each head's queries and keys.
    pub fn build_qk_norms(&self, layer: &Module<'_>, heads: Heads) -> Result<[Option<Norm>; 3]> {
        let build_norm = |name| self.build_norm(layer, name, heads.width).map(Some);
        Ok([build_norm("self_attn.q_norm")?, build_norm("self_attn.k_norm")?, None])
    }

    /// Attention with separate query, key and value projections, and the model's only RoPE.
    pub fn build_attention(&self, layer: &Module<'_>, heads: Heads) -> Result<Attention> {
        let input = self.build_qkv_projection(layer, heads)?;
        self.complete_attention(input, layer, heads, &rope::collect_parameters(&self.file))
    }

    pub fn build_qkv_projection(&self, layer: &Module<'_>, heads: Heads) -> Result<Linear> {
        let projections = [
            ("self_attn.q_proj", heads.get_query_width()),
            ("self_attn.k_proj", heads.get_kv_width()),
            ("self_attn.v_proj", heads.get_kv_width()),
        ];
        layer.build_fused_linear(&projections, self.get_width(), self.has_qkv_bias)
    }

    /// Adds RoPE and the output projection to the fused projection `input`.
    pub fn complete_attention(
        &self,
        input: Linear,
        layer: &Module<'_>,
        heads: Heads,
        rope_parameters: &ConfigFile,
    ) -> Result<Attention> {
        let rotary =
            rope::build_rotary(rope_parameters, self.config.max_position_embeddings, heads.width)?;
        let (query_width, width) = (heads.get_query_width(), self.get_width());
        let output =
            layer.build_linear("self_attn.o_proj", query_width, width, self.has_output_bias)?;
        Ok(Attention::new(input, output, heads, Some(rotary)))
    }

    /// The gated MLP of `layer`, of width `intermediate_size`.
    pub fn build_feed_forward(&self, layer: &Module<'_>) -> Result<FeedForward> {
        let mlp = self.build_mlp(&layer.get_submodule("mlp"), self.parse_intermediate_size()?)?;
        Ok(FeedForward::Dense(mlp))
    }

    pub fn build_mlp(&self, module: &Module<'_>, intermediate_size: usize) -> Result<Mlp> {
        let (width, has_bias) = (self.get_width(), self.has_mlp_bias);
        let projections = [("gate_proj", intermediate_size), ("up_proj", intermediate_size)];
        Ok(self.complete_mlp(
            module.build_fused_linear(&projections, width, has_bias)?,
            module.build_linear("down_proj", intermediate_size, width, has_bias)?,
        ))
    }

    /// `input` is the fused gate and up projection.
    pub fn complete_mlp(&self, input: Linear, output: Linear) -> Mlp {
        Mlp { input, activation: self.config.hidden_act, is_gated: true, output }
    }
}

pub(super) fn parse_heads(file: &ConfigFile) -> Result<Heads> {
    let config: HeadsConfig = file.parse()?;
    let query_count = config.num_attention_heads.0;
    let kv_count = config.num_key_value_heads.unwrap_or(config.num_attention_heads).0;
    divide_settings(file, ("num_attention_heads", query_count), ("num_key_value_heads", kv_count))?;
    let width = match config.head_dim {
        Some(head_dim) => head_dim.0,
        None => partition_heads(file, config.hidden_size, config.num_attention_heads)?.width,
    };
    Ok(Heads::new(query_count, kv_count, width))
}
