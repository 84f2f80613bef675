//! What a transfer ports: the user's contrast, vector and labels, or else sentiment.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use conceptology_residual::Run;
use conceptology_steering::{SteeringVector, TextPair, label_pairs, read_text_pairs};
use conceptology_store::{Columns, LabelledTexts};

use super::experiment_config::ExperimentConfig;
use crate::pipeline::behaviour::{Behaviour, Choice};
use crate::pipeline::contrast::{ContrastSplit, have_same_sides};
use crate::pipeline::inputs::encode_sides;
use crate::pipeline::labels::encode_labelled;
use crate::pipeline::vector_file::{CheckedVector, VectorFile};

/// The user's files. With none, the built-in sentiment contrast is ported.
#[derive(Clone, Copy, Debug, Default)]
pub struct TransferInputPaths<'a> {
    /// Pairs to build the vector from.
    pub contrast: Option<&'a Path>,
    /// A vector of the source's.
    pub vector: Option<&'a Path>,
    /// Accept `vector` even if it records another model, block or protocol.
    pub ignore_provenance: bool,
    /// Texts to train a probe on. The default is the sides of the contrast.
    pub labels: Option<&'a Path>,
    /// Pairs to measure steering on. The default is a held-out part of the contrast.
    pub eval: Option<&'a Path>,
}

/// The contents of [`TransferInputPaths`], with no text in both a training set and a test set.
#[derive(Debug)]
pub struct TransferInputs {
    /// Its contrast or its choices may be empty.
    pub behaviour: Behaviour,
    /// The vector that was given, with its block.
    pub vector: Option<SteeringVector>,
    /// Whether that vector records no model, so that only its width was checked.
    pub is_vector_width_only: bool,
    /// The texts of the probe to certify.
    pub labels: Option<LabelledTexts>,
    /// Why the contrast gave no `labels`, if it is too small for a probe.
    pub labels_error: Option<anyhow::Error>,
    /// Pairs that were dropped to keep the training and test texts disjoint.
    pub excluded_pair_count: usize,
}

impl TransferInputs {
    /// Reads the files. A vector must belong to `source`, and to `source_block` if that is given.
    pub fn load(
        paths: TransferInputPaths<'_>,
        source: &Run<'_>,
        source_block: Option<usize>,
        columns: &Columns,
        config: &ExperimentConfig,
    ) -> Result<Self> {
        let load_vector = |path| load_vector(path, source, source_block, paths.ignore_provenance);
        let checked_vector = paths.vector.map(load_vector).transpose()?;
        let is_vector_width_only =
            checked_vector.as_ref().is_some_and(|checked| checked.is_width_only);
        let vector = checked_vector.map(|checked| checked.vector);
        let mut behaviour = match paths.contrast.or(paths.vector) {
            Some(path) => Behaviour {
                name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
                contrast: Vec::new(),
                tuning: Vec::new(),
                held_out: Vec::new(),
            },
            None => Behaviour::load_sentiment()?,
        };
        if let Some(path) = paths.contrast {
            behaviour.contrast = read_text_pairs(path, columns)?;
        }

        let check_testable =
            |labels: LabelledTexts| labels.mark_testable(&config.fit_texts).map(|_| labels);
        let (labels, labels_error) = match paths.labels {
            Some(path) => (Some(check_testable(LabelledTexts::read(path, columns)?)?), None),
            None if behaviour.contrast.is_empty() => (None, None),
            // A contrast that is too small for a probe still gives a vector.
            None => {
                match label_pairs(&behaviour.name, &behaviour.contrast).and_then(check_testable) {
                    Ok(labels) => (Some(labels), None),
                    Err(error) => (None, Some(error.into())),
                }
            }
        };

        let mut training_texts = config.fit_texts.clone();
        vector.iter().for_each(|vector| training_texts.extend_from_provenance(vector.provenance()));
        let pairs = behaviour.contrast.clone();
        let split = match (paths.eval, paths.contrast) {
            (Some(path), _) => {
                let test_pairs = read_text_pairs(path, columns)?;
                // One data set in two formats still gives a vector, but no test of it.
                if let Some(contrast_path) = paths.contrast
                    && have_same_sides(&pairs, &test_pairs)
                    && fs::read(contrast_path)? != fs::read(path)?
                {
                    let excluded_count = test_pairs.len();
                    Some(ContrastSplit { training: pairs, test: Vec::new(), excluded_count })
                } else {
                    Some(ContrastSplit::remove_overlap(pairs, test_pairs, &training_texts)?)
                }
            }
            (None, Some(_)) => {
                Some(ContrastSplit::hold_out_pairs(pairs, &training_texts, config.seed)?)
            }
            (None, None) => None,
        };
        let excluded_pair_count = split.as_ref().map_or(0, |split| split.excluded_count);
        if let Some(ContrastSplit { training, test, .. }) = split {
            behaviour.contrast = training;
            behaviour.held_out = test.into_iter().map(Choice::from).collect();
        }
        Ok(Self {
            behaviour,
            vector,
            is_vector_width_only,
            labels,
            labels_error,
            excluded_pair_count,
        })
    }

    /// Finds any training text that is too long for `run`, without running the model.
    pub(super) fn check_lengths(&self, run: &Run<'_>) -> Result<()> {
        encode_sides(run, &self.behaviour.contrast)?;
        self.labels.iter().try_for_each(|labels| encode_labelled(run, labels).map(drop))
    }

    /// Whether the vector is applied in chats.
    pub(super) fn uses_chats(&self) -> bool {
        self.behaviour.contrast.iter().any(TextPair::is_chat)
            || self.behaviour.held_out.iter().any(Choice::is_chat)
            || self.vector.iter().any(|vector| vector.provenance().get_fields().chat == Some(true))
    }
}

fn load_vector(
    path: &Path,
    source: &Run<'_>,
    block: Option<usize>,
    ignore_provenance: bool,
) -> Result<CheckedVector> {
    let file = VectorFile::load(path, block, "--source-block")?;
    let blocks = Vec::from_iter(file.vectors.iter().map(|(block, _)| block));
    let block = match (block, &blocks[..]) {
        (Some(block), _) | (None, &[block]) => block,
        _ => bail!("{} has blocks {blocks:?}; choose one with --source-block", path.display()),
    };
    file.get_checked(block, source, ignore_provenance)
}
