//! Loads two SAEs and an optional translator, and checks that they are compatible.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use conceptology_geometry::Translator;
use conceptology_sae::{Dictionary, Loading, Origin};
use conceptology_store::Provenance;

use crate::pipeline::dictionaries::FeatureMatch;
use crate::pipeline::progress;

/// The files to match.
#[derive(Clone, Copy, Debug)]
pub struct SaePairConfig<'a> {
    /// The SAE whose features are looked up.
    pub source: &'a Path,
    /// The SAE whose dictionary is searched.
    pub target: &'a Path,
    /// A translator from the source's model to the target's.
    pub translator: Option<&'a Path>,
    /// Whether to skip the check of the translator's models and blocks against the SAEs'.
    pub ignore_provenance: bool,
}

/// The decoder directions of one SAE.
#[derive(Debug)]
pub struct DictionaryFile {
    /// The SAE's file or directory.
    pub path: PathBuf,
    /// The directions.
    pub dictionary: Dictionary,
    origin: Origin,
}

/// Two dictionaries that can be matched.
#[derive(Debug)]
pub struct SaePair {
    /// The features that are looked up.
    pub source: DictionaryFile,
    /// The features that are searched.
    pub target: DictionaryFile,
    /// Maps the source's directions to the target's space.
    pub translator: Option<Translator>,
}

impl SaePair {
    /// Loads the files, and checks their widths and provenance.
    pub fn load(config: &SaePairConfig<'_>) -> Result<Self> {
        let (source, target) =
            (DictionaryFile::load(config.source)?, DictionaryFile::load(config.target)?);
        let translator = config.translator.map(Translator::load).transpose()?;
        let (source_width, target_width) = (source.dictionary.width(), target.dictionary.width());
        ensure!(
            translator.is_some() || source_width == target_width,
            "{} has width {source_width} and {} has width {target_width}, so --translator is needed",
            source.path.display(),
            target.path.display()
        );
        if let Some(translator) = translator.as_ref().filter(|_| !config.ignore_provenance) {
            for (side, file) in [("source", &source), ("target", &target)] {
                let path = file.path.display();
                check_origin(&file.origin, &translator.provenance().nested(side)).with_context(
                    || {
                        format!(
                            "without --ignore-provenance, {path} must match the translator's {side}"
                        )
                    },
                )?;
            }
        }
        Ok(Self { source, target, translator })
    }

    /// Finds each source feature's nearest target feature, and draws the null with `seed`.
    pub fn match_features(&self, seed: u64) -> Result<FeatureMatch> {
        progress::start_stage("Matching features");
        let (source, target) = (&self.source.dictionary, &self.target.dictionary);
        FeatureMatch::measure(source, target, self.translator.as_ref(), seed)
    }
}

impl DictionaryFile {
    fn load(path: &Path) -> Result<Self> {
        // Directions depend on neither k nor the input scale, which some releases omit.
        let sae = Loading::new().k(1).input_scale(1.0).load(path)?;
        Ok(Self {
            path: path.into(),
            origin: sae.origin().clone(),
            dictionary: sae.into_dictionary(),
        })
    }
}

/// Checks that an SAE reads the model and block that one side of a translator records.
fn check_origin(origin: &Origin, recorded: &Provenance) -> Result<()> {
    let hook = origin.hook.as_ref().context("the SAE does not record its hook")?;
    let block = origin
        .block()
        .with_context(|| format!("the SAE reads {hook}, which is not a block's output"))?;
    let model = origin.model.as_ref().context("the SAE does not record its model")?;
    let recorded_model =
        recorded.get("model").context("the translator does not record its model")?;
    let recorded = recorded.clone().with("model", normalise_model_name(recorded_model));
    let actual = Provenance::new().with("model", normalise_model_name(model)).with("block", block);
    Ok(recorded.check(&actual)?)
}

/// SAELens uses TransformerLens's names, which lack the owner, and call GPT-2 `gpt2-small`.
fn normalise_model_name(name: &str) -> String {
    let without_revision = name.split('@').next().unwrap_or(name);
    let last_component = Path::new(without_revision).file_name().unwrap_or_default();
    last_component.to_string_lossy().to_lowercase().replace("gpt2-small", "gpt2")
}
