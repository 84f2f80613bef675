//! Recognising the format of an SAE's files, and loading them.

use std::path::Path;

use super::{Config, Tensors, gemma_scope, locate, qwen_scope, saelens, sparsify};
use crate::{Dictionary, Result, Sae, check};

/// What to assume when an SAE's files leave something out. [`Sae::load`] assumes nothing.
///
/// ```
/// use conceptology_sae::{Loading, Sae};
///
/// let path = "tests/fixtures/saelens/scaled";
/// assert!(Sae::load(path).unwrap_err().to_string().contains("input_scale"));
/// let sae = Loading::new().input_scale(2.0).load(path)?;
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Loading {
    k: Option<usize>,
    input_scale: Option<f32>,
    centre_inputs: Option<bool>,
}

impl Loading {
    /// No assumptions.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of active features, for a Qwen-Scope file whose `config.json` is missing.
    pub fn k(self, k: usize) -> Self {
        Self { k: Some(k), ..self }
    }

    /// The factor on the inputs of an SAE whose config says `expected_average_only_in`. SAELens
    /// keeps it in its registry, as `norm_scaling_factor`.
    pub fn input_scale(self, scale: f32) -> Self {
        Self { input_scale: Some(scale), ..self }
    }

    /// Whether to remove each token's own mean first, whatever the config says. SAEs trained under
    /// TransformerLens's `center_writing_weights` need it. That is assumed of GPT-2 and Pythia
    /// SAEs whose configs are too old to say, such as `gpt2-small-res-jb`.
    pub fn centre_inputs(self, centre: bool) -> Self {
        Self { centre_inputs: Some(centre), ..self }
    }

    /// [`Sae::load`] with these assumptions.
    ///
    /// # Errors
    /// As [`Sae::load`], or if an assumption is out of range.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Sae> {
        self.load_path(path.as_ref())
    }

    fn load_path(&self, path: &Path) -> Result<Sae> {
        if let Some(scale) = self.input_scale {
            let usable = (1e-6..=1e6).contains(&scale);
            check::in_range("the input scale", scale.into(), usable, "from 1e-6 to 1e6")?;
        }
        let file = locate::find_weights_file(path)?;
        let mut tensors = Tensors::read(&file)?;
        // Names of tensors tell the formats apart even in a renamed file.
        let mut sae = if tensors.has("encoder.weight") || file.ends_with(locate::SPARSIFY_WEIGHTS) {
            sparsify::read(&Config::read_sibling(&file, "cfg.json")?, &mut tensors)?
        } else if gemma_scope::matches_format(&tensors) {
            gemma_scope::read(&Config::read_optional_sibling(&file, "config.json")?, &mut tensors)?
        } else if locate::has_extension(&file, &["pt", "pth"]) {
            qwen_scope::read(
                &Config::read_optional_sibling(&file, "config.json")?,
                &mut tensors,
                self.k,
            )?
        } else {
            saelens::read(
                &Config::read_sibling(&file, "cfg.json")?,
                &mut tensors,
                self.input_scale,
            )?
        };
        tensors.finish()?;
        sae.centres_inputs = self.centre_inputs.unwrap_or(sae.centres_inputs);
        Ok(sae)
    }
}

impl Sae {
    /// Reads an SAE of SAELens, sparsify, Gemma Scope or Qwen-Scope from its directory, its weights
    /// or its config. Nothing in a file is ever run.
    ///
    /// ```
    /// let sae = conceptology_sae::Sae::load("tests/fixtures/sparsify/topk/layers.10")?;
    /// assert_eq!((sae.width(), sae.features(), sae.origin().block()), (8, 24, Some(10)));
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a file is missing or truncated, a tensor is missing, unexpected, misshapen or not finite,
    /// or the config asks for something that is not implemented or that needs [`Loading`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Loading::new().load(path)
    }
}

impl Dictionary {
    /// The decoder's directions in any file that [`Sae::load`] reads. They do not depend on `k`
    /// or the input scale, so the files may leave those out.
    ///
    /// ```
    /// let dictionary = conceptology_sae::Dictionary::load("tests/fixtures/saelens/scaled")?;
    /// assert_eq!(dictionary.features(), 24);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Sae::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Loading::new().k(1).input_scale(1.0).load(path)?.into_dictionary())
    }
}
