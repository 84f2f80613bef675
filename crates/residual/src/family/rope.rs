//! Rotary frequencies from a config, for each type of scaling.

use std::f64::consts::TAU;

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::config::{ConfigFile, Positive, Size};
use crate::network::Rotary;

const ORIGINAL_CONTEXT: &str = "original_max_position_embeddings";
const MAX_HEAD_WIDTH: usize = 1 << 12;

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RopeType {
    /// Dynamic scaling starts only beyond the context length.
    #[default]
    #[serde(alias = "dynamic")]
    Default,
    Linear,
    Proportional,
    Llama3,
    Yarn,
    #[serde(alias = "su")]
    LongRope,
}

#[derive(Deserialize)]
struct RopeConfig {
    rope_theta: Positive,
    partial_rotary_factor: Positive,
    /// Replaces the scale that YaRN and LongRoPE compute.
    attention_factor: Option<Positive>,
}

#[derive(Deserialize)]
struct Llama3Scaling {
    factor: Positive,
    low_freq_factor: Positive,
    high_freq_factor: Positive,
    original_max_position_embeddings: Positive,
}

#[derive(Deserialize)]
struct YarnScaling {
    factor: Option<Positive>,
    original_max_position_embeddings: Positive,
    beta_fast: Positive,
    beta_slow: Positive,
    truncate: bool,
    #[serde(default)]
    mscale: f64,
    #[serde(default)]
    mscale_all_dim: f64,
}

#[derive(Deserialize)]
struct LongRopeScaling {
    factor: Option<Positive>,
    original_max_position_embeddings: Positive,
    short_factor: Vec<f64>,
}

/// Merges the RoPE settings of `file`. transformers 4 stores them in `rope_scaling` and at the top
/// level; transformers 5 stores them in `rope_parameters`.
pub(super) fn collect_parameters(file: &ConfigFile) -> ConfigFile {
    let has_scaling =
        file.has_setting("rope_scaling") && *file.get_json("rope_scaling") != json!({});
    let section = file.get_section(if has_scaling { "rope_scaling" } else { "rope_parameters" });
    let parameters = section.with_defaults(json!({
        "rope_theta": file.get_json("rope_theta"),
        "partial_rotary_factor": file.get_json("partial_rotary_factor"),
    }));
    // Only for this setting does the top level override the nested value.
    match file.get_json(ORIGINAL_CONTEXT) {
        length if length.is_null() => parameters,
        length => parameters.with_overrides(json!({ORIGINAL_CONTEXT: length})),
    }
}

/// Refuses `partial_rotary_factor` in a family whose attention rotates every dimension.
pub(super) fn check_full_rotation(parameters: &ConfigFile) -> Result<()> {
    // Proportional RoPE spans the whole head, with frequencies of zero beyond the factor.
    if parameters.get_json("rope_type") == "proportional" {
        return Ok(());
    }
    parameters.restrict_setting("partial_rotary_factor", [1.0])
}

/// The maximum token count for which [`build_rotary`] is correct. LongRoPE changes the frequencies
/// of every position once a text exceeds the original context, which is not implemented.
pub(super) fn get_context_length(
    file: &ConfigFile,
    max_position_embeddings: Size,
) -> Result<usize> {
    let parameters = collect_parameters(file);
    let original_length: Option<Size> = match parse_rope_type(&parameters)? {
        RopeType::LongRope => parameters.parse_setting(ORIGINAL_CONTEXT)?,
        _ => None,
    };
    Ok(original_length.unwrap_or(max_position_embeddings).0.min(max_position_embeddings.0))
}

/// `parameters` has the form that [`collect_parameters`] returns.
pub(super) fn build_rotary(
    parameters: &ConfigFile,
    max_position_embeddings: Size,
    head_width: usize,
) -> Result<Rotary> {
    let parameters = &parameters.without_nulls().with_defaults(json!({
        "rope_theta": 1e4, "partial_rotary_factor": 1, ORIGINAL_CONTEXT: max_position_embeddings.0,
        "beta_fast": 32, "beta_slow": 1, "truncate": true,
    }));
    let config: RopeConfig = parameters.parse()?;
    let rotary_width = (head_width as f64 * config.partial_rotary_factor.0) as usize;
    if !(1..=head_width).contains(&rotary_width)
        || rotary_width % 2 == 1
        || head_width > MAX_HEAD_WIDTH
    {
        return Err(parameters.refuse_file(format!(
            "RoPE cannot rotate {rotary_width} of a head's {head_width} dimensions"
        )));
    }
    let rope_type = parse_rope_type(parameters)?;
    let (theta, context_length) = (config.rope_theta.0, max_position_embeddings.0 as f64);
    let spectrum_width =
        if rope_type == RopeType::Proportional { head_width } else { rotary_width };
    let mut frequencies: Vec<f64> = (0..rotary_width / 2)
        .map(|pair| theta.powf(-2.0 * pair as f64 / spectrum_width as f64))
        .collect();
    let mut default_scale = None;
    match rope_type {
        RopeType::Default => {}
        RopeType::Linear => {
            let Positive(factor) = parameters.parse_setting("factor")?;
            frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
        }
        RopeType::Proportional => {
            let Positive(factor) =
                parameters.parse_setting::<Option<_>>("factor")?.unwrap_or(Positive(1.0));
            frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
            frequencies.resize(head_width / 2, 0.0);
        }
        RopeType::Llama3 => {
            parameters.parse::<Llama3Scaling>()?.scale_frequencies(&mut frequencies)
        }
        RopeType::Yarn => {
            let yarn: YarnScaling = parameters.parse()?;
            default_scale = Some(yarn.scale_frequencies(&mut frequencies, theta, context_length));
        }
        RopeType::LongRope => {
            let longrope: LongRopeScaling = parameters.parse()?;
            let (found, expected) = (longrope.short_factor.len(), frequencies.len());
            if found != expected {
                let reason = format!("short_factor has {found} entries; expected {expected}");
                return Err(parameters.refuse_file(reason));
            }
            default_scale = Some(longrope.scale_frequencies(&mut frequencies, context_length));
        }
    }
    let override_scale = |scale| config.attention_factor.map_or(scale, |factor| factor.0);
    Ok(Rotary {
        frequencies: frequencies.into_iter().map(|frequency| frequency as f32).collect(),
        scale: default_scale.map_or(1.0, override_scale) as f32,
    })
}

fn parse_rope_type(parameters: &ConfigFile) -> Result<RopeType> {
    let setting = if parameters.has_setting("rope_type") { "rope_type" } else { "type" };
    Ok(match parameters.parse_setting::<Option<_>>(setting)?.unwrap_or_default() {
        // Some early Phi-3 checkpoints name LongRoPE `yarn`.
        RopeType::Yarn if parameters.has_setting("short_factor") => RopeType::LongRope,
        rope_type => rope_type,
    })
}

/// The multiplier that interpolates between a frequency divided by `factor`, at `weight` 0, and
/// the unscaled frequency, at `weight` 1.
fn interpolate_scaling(factor: f64, weight: f64) -> f64 {
    let weight = weight.clamp(0.0, 1.0);
    weight + (1.0 - weight) / factor
}

impl Llama3Scaling {
    fn scale_frequencies(&self, frequencies: &mut [f64]) {
        let (low, high) = (self.low_freq_factor.0, self.high_freq_factor.0);
        for frequency in frequencies {
            let rotation_count = self.original_max_position_embeddings.0 * *frequency / TAU;
            *frequency *= interpolate_scaling(self.factor.0, (rotation_count - low) / (high - low));
        }
    }
}

impl YarnScaling {
    /// Returns the scale of the rotated dimensions.
    fn scale_frequencies(&self, frequencies: &mut [f64], theta: f64, context_length: f64) -> f64 {
        let original_length = self.original_max_position_embeddings.0;
        let factor = self.factor.map_or(context_length / original_length, |factor| factor.0);
        let rotary_width = 2.0 * frequencies.len() as f64;
        // The index of the pair that completes `rotation_count` rotations in the original context.
        let find_pair = |rotation_count: f64| {
            rotary_width * (original_length / (rotation_count * TAU)).ln() / (2.0 * theta.ln())
        };
        let (mut low, mut high) = (find_pair(self.beta_fast.0), find_pair(self.beta_slow.0));
        if self.truncate {
            (low, high) = (low.floor(), high.ceil());
        }
        let (low, high) = (low.max(0.0), high.min(rotary_width - 1.0));
        for (pair, frequency) in frequencies.iter_mut().enumerate() {
            let weight = 1.0 - (pair as f64 - low) / (high - low).max(0.001);
            *frequency *= interpolate_scaling(factor, weight);
        }
        let compute_scale = |mscale: f64| 1.0 + 0.1 * mscale * factor.max(1.0).ln();
        match self.mscale != 0.0 && self.mscale_all_dim != 0.0 {
            true => compute_scale(self.mscale) / compute_scale(self.mscale_all_dim),
            false => compute_scale(1.0),
        }
    }
}

impl LongRopeScaling {
    /// Returns the scale of the rotated dimensions.
    fn scale_frequencies(&self, frequencies: &mut [f64], context_length: f64) -> f64 {
        for (frequency, short_factor) in frequencies.iter_mut().zip(&self.short_factor) {
            *frequency /= short_factor;
        }
        let original_length = self.original_max_position_embeddings.0;
        let factor = self.factor.map_or(context_length / original_length, |factor| factor.0);
        (1.0 + factor.max(1.0).ln() / original_length.ln()).sqrt()
    }
}
