//! GPT-2.

use serde::Deserialize;
use serde_json::json;

use super::module::Module;
use super::settings::divide_settings;
use crate::Result;
use crate::config::{ConfigFile, Count, Positive, Size};
use crate::network::{
    Activation, Attention, Block, Embeddings, FeedForward, Heads, Linear, Mixer, Mlp, Network,
    ResidualLayout,
};

/// transformers also accepts Llama's name for each of these settings, and prefers it.
const ALIASES: [(&str, &str); 4] = [
    ("n_embd", "hidden_size"),
    ("n_positions", "max_position_embeddings"),
    ("n_head", "num_attention_heads"),
    ("n_layer", "num_hidden_layers"),
];

#[derive(Deserialize)]
struct Gpt2Config {
    vocab_size: Size,
    n_embd: Size,
    n_positions: Size,
    n_head: Count,
    n_layer: Count,
    /// The default is 4 times `n_embd`.
    n_inner: Option<Size>,
    layer_norm_epsilon: Positive,
    activation_function: Activation,
}

pub(super) fn build_gpt2(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    file.restrict_setting("scale_attn_weights", [true])?;
    file.forbid_setting("scale_attn_by_inverse_layer_idx")?;
    let aliases = ALIASES.into_iter().filter(|(_, alias)| file.has_setting(alias));
    let config: Gpt2Config = file
        .with_overrides(aliases.map(|(name, alias)| (name, file.get_json(alias).clone())).collect())
        .with_defaults(json!({"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}))
        .parse()?;
    let (width, head_count) = (config.n_embd.0, config.n_head.0);
    let head_width = divide_settings(file, ("n_embd", width), ("n_head", head_count))?;
    let heads = Heads::new(head_count, head_count, head_width);
    let intermediate_size = config.n_inner.map_or(4 * width, |size| size.0);
    let (epsilon, context_length) = (config.layer_norm_epsilon.0 as f32, config.n_positions.0);

    let backbone = root.find_backbone(&["transformer"], "wte.weight");
    let build_block = |index| {
        let layer = backbone.get_submodule("h").get_submodule(index);
        let build_norm = |name| layer.build_layer_norm(name, width, epsilon);
        let build_conv1d = |name, input_width, output_width| -> Result<Linear> {
            let module = layer.get_submodule(name);
            let weight = module.get_tensor("weight", &[input_width, output_width])?;
            Ok(Linear::from_transposed(weight, module.get_tensor("bias", &[output_width])?))
        };
        let norms = [build_norm("ln_1")?, build_norm("ln_2")?];
        let input = build_conv1d("attn.c_attn", width, 3 * width)?;
        let output = build_conv1d("attn.c_proj", width, width)?;
        let mixer = Mixer::Attention(Attention::new(input, output, heads, None));
        let mlp = Mlp {
            input: build_conv1d("mlp.c_fc", width, intermediate_size)?,
            activation: config.activation_function,
            is_gated: false,
            output: build_conv1d("mlp.c_proj", intermediate_size, width)?,
        };
        Ok(Block::new(ResidualLayout::PreNorm, norms, mixer, FeedForward::Dense(mlp)))
    };
    let table = backbone.get_tensor("wte.weight", &[config.vocab_size.0, width])?;
    Ok(Network {
        blocks: (0..config.n_layer.0).map(build_block).collect::<Result<_>>()?,
        head: root.build_head(&table, backbone.build_layer_norm("ln_f", width, epsilon)?)?,
        embeddings: Embeddings {
            positions: Some(backbone.get_tensor("wpe.weight", &[context_length, width])?),
            ..Embeddings::new(table)
        },
        context_length,
        is_encoder: false,
    })
}
