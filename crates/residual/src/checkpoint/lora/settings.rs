//! `adapter_config.json`. Each setting is implemented, has no effect on inference, or is refused.

use serde::Deserialize;
use serde_json::json;

use super::pattern::ModulePattern;
use crate::Result;
use crate::config::{ConfigFile, Flag, List};

const IMPLEMENTED_SETTINGS: [&str; 17] = [
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "ensure_weight_tying",
    "exclude_modules",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "modules_to_save",
    "peft_type",
    "r",
    "rank_pattern",
    "revision",
    "target_modules",
    "use_dora",
    "use_rslora",
];

/// These affect only training, or repeat what the tensors show: which biases were saved (`bias`)
/// and which layers are transposed (`fan_in_fan_out`, which PEFT overrides by the layer's type).
const IRRELEVANT_SETTINGS: [&str; 21] = [
    "astra_config",
    "bias",
    "corda_config",
    "eva_config",
    "fan_in_fan_out",
    "inference_mode",
    "loftq_config",
    "lora_dropout",
    "lora_dtype",
    "lora_ga_config",
    "lorap_emb_lr",
    "lorap_lr_ratio",
    "megatron_config",
    "megatron_core",
    "merge_weights",
    "monteclora_config",
    "peft_version",
    "qalora_group_size",
    "runtime_config",
    "task_type",
    "velora_config",
];

/// Variants that even an empty object turns on.
const VARIANT_CONFIGS: [&str; 3] = ["arrow_config", "kasa_config", "use_bdlora"];

/// Other methods, such as PiSSA, also change the base weights, in a way that the adapter lacks.
const SUPPORTED_INITIALIZATIONS: [&str; 5] = ["gaussian", "eva", "orthogonal", "mica", "nora"];

/// The names by which `ensure_weight_tying` recognises an embedding table or a head.
const TIED_MODULES: [&str; 2] = ["embed_tokens", "lm_head"];

#[derive(Deserialize)]
struct LoraConfig {
    r: f64,
    lora_alpha: f64,
    use_dora: Flag,
    use_rslora: Flag,
    ensure_weight_tying: Flag,
    modules_to_save: List<String>,
    layers_to_transform: List<usize>,
}

pub(super) struct LoraSettings {
    pub use_dora: bool,
    pub modules_to_save: Vec<String>,
    /// Whether tied embeddings and head share one saved copy.
    pub ties_saved_modules: bool,
    /// Whether tied embeddings and head share one pair of factors.
    pub ties_factors: bool,
    use_rslora: bool,
    rank: PerModuleValue,
    alpha: PerModuleValue,
    target_modules: Option<ModuleSet>,
    exclude_modules: Option<ModuleSet>,
    layers_to_transform: Vec<usize>,
}

/// A number that patterns override for some modules. The first pattern that matches applies.
struct PerModuleValue {
    default: f64,
    overrides: Vec<(ModulePattern, f64)>,
}

enum ModuleSet {
    Regex(ModulePattern),
    /// Whole names, or their last components.
    Suffixes(Vec<String>),
}

impl LoraSettings {
    pub fn parse(config: &ConfigFile) -> Result<Self> {
        check_supported(config)?;
        let lora: LoraConfig = config.with_defaults(json!({"r": 8, "lora_alpha": 8})).parse()?;
        let List(modules_to_save) = lora.modules_to_save;
        let target_modules = ModuleSet::parse(config, "target_modules")?;

        let ensure_weight_tying = lora.ensure_weight_tying.0;
        let saves_tied_module = modules_to_save.iter().any(|name| is_tied_module(name));
        let targets_tied_module = match &target_modules {
            Some(ModuleSet::Regex(regex)) => TIED_MODULES.iter().any(|name| regex.matches(name)),
            Some(ModuleSet::Suffixes(names)) => names.iter().any(|name| is_tied_module(name)),
            None => false,
        };
        Ok(Self {
            use_dora: lora.use_dora.0,
            modules_to_save,
            ties_saved_modules: ensure_weight_tying && saves_tied_module,
            ties_factors: ensure_weight_tying && !saves_tied_module && targets_tied_module,
            use_rslora: lora.use_rslora.0,
            rank: PerModuleValue::parse(config, lora.r, "rank_pattern")?,
            alpha: PerModuleValue::parse(config, lora.lora_alpha, "alpha_pattern")?,
            target_modules,
            exclude_modules: ModuleSet::parse(config, "exclude_modules")?,
            layers_to_transform: lora.layers_to_transform.0,
        })
    }

    pub fn has_alpha_pattern(&self) -> bool {
        !self.alpha.overrides.is_empty()
    }

    pub fn get_rank(&self, module: &str) -> f64 {
        self.rank.get_value(module)
    }

    /// The factor on the product of a module's two matrices.
    pub fn compute_scale(&self, module: &str) -> f32 {
        let rank = self.get_rank(module) as f32;
        self.alpha.get_value(module) as f32 / if self.use_rslora { rank.sqrt() } else { rank }
    }

    /// Whether `tensor` belongs to a module that PEFT replaces by a trained copy.
    pub fn is_saved_copy(&self, tensor: &str) -> bool {
        self.modules_to_save.iter().any(|module| is_inside_module(tensor, module))
    }

    /// Whether PEFT gives `module` factors. Stored factors of any other module are ignored.
    pub fn is_target(&self, module: &str) -> bool {
        if self.exclude_modules.as_ref().is_some_and(|excluded| excluded.contains(module)) {
            return false;
        }
        match &self.target_modules {
            None => true,
            Some(ModuleSet::Suffixes(names)) if names.iter().any(|name| name == module) => true,
            Some(targets @ ModuleSet::Suffixes(_)) => {
                targets.contains(module) && self.is_in_transformed_layer(module)
            }
            Some(targets) => targets.contains(module),
        }
    }

    fn is_in_transformed_layer(&self, module: &str) -> bool {
        let layer_index = module.split('.').find_map(|component| component.parse().ok());
        self.layers_to_transform.is_empty()
            || layer_index.is_some_and(|index| self.layers_to_transform.contains(&index))
    }
}

fn check_supported(config: &ConfigFile) -> Result<()> {
    config.restrict_setting("peft_type", ["LORA"])?;
    if config.get_json("init_lora_weights").is_string() {
        config.restrict_setting("init_lora_weights", SUPPORTED_INITIALIZATIONS)?;
    }
    // A class from another library has a forward pass of its own, such as a bidirectional one.
    let library = config.get_json("auto_mapping")["parent_library"].as_str();
    if library.is_some_and(|library| !library.starts_with("transformers")) {
        return Err(config.refuse_setting("auto_mapping"));
    }
    for setting in config.list_settings() {
        if VARIANT_CONFIGS.contains(&setting) {
            config.restrict_setting(setting, [false])?;
        } else if !IMPLEMENTED_SETTINGS.contains(&setting)
            && !IRRELEVANT_SETTINGS.contains(&setting)
        {
            config.forbid_setting(setting)?;
        }
    }
    Ok(())
}

fn is_tied_module(name: &str) -> bool {
    TIED_MODULES.iter().any(|tied| has_suffix(name, tied))
}

fn has_suffix(module: &str, suffix: &str) -> bool {
    module.strip_suffix(suffix).is_some_and(|parent| parent.is_empty() || parent.ends_with('.'))
}

/// Whether the name of `tensor` has the components of `module` before its last.
pub(super) fn is_inside_module(tensor: &str, module: &str) -> bool {
    format!(".{tensor}").contains(&format!(".{module}."))
}

impl PerModuleValue {
    fn parse(config: &ConfigFile, default: f64, pattern_setting: &str) -> Result<Self> {
        let patterns = config.get_section(pattern_setting);
        if config.has_setting(pattern_setting) && !config.get_json(pattern_setting).is_object() {
            return Err(config.refuse_setting(pattern_setting));
        }
        let mut overrides = Vec::new();
        for key in patterns.list_settings() {
            let regex = format!(r"(.*\.)?({key})");
            let pattern = ModulePattern::compile(&regex, config, pattern_setting)?;
            overrides.push((pattern, patterns.parse_setting(key)?));
        }
        Ok(Self { default, overrides })
    }

    fn get_value(&self, module: &str) -> f64 {
        let found = self.overrides.iter().find(|(pattern, _)| pattern.matches(module));
        found.map_or(self.default, |&(_, value)| value)
    }
}

impl ModuleSet {
    /// `None` if the setting is absent, or leaves the choice of modules to PEFT.
    fn parse(config: &ConfigFile, setting: &str) -> Result<Option<Self>> {
        Ok(match config.get_json(setting).as_str() {
            Some(shorthand) if shorthand.eq_ignore_ascii_case("all-linear") => None,
            Some(regex) => Some(Self::Regex(ModulePattern::compile(regex, config, setting)?)),
            None => config.parse_setting::<Option<_>>(setting)?.map(Self::Suffixes),
        })
    }

    fn contains(&self, module: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.matches(module),
            Self::Suffixes(suffixes) => suffixes.iter().any(|suffix| has_suffix(module, suffix)),
        }
    }
}
