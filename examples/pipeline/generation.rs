//! Text generation under an intervention, and the export of that intervention for llama.cpp.

use anyhow::Result;
use conceptology_residual::{Completion, Encoded, Generation, Run};
use conceptology_steering::{ControlVector, Intervention, Positions, Rule};
use conceptology_store::Texts;

use crate::pipeline::inputs::{encode_texts, locate_error};
use crate::pipeline::progress;
use crate::pipeline::statistics::compute_mean;
use crate::pipeline::vector_file::VectorFile;

/// How the vectors of a file are applied.
#[derive(Clone, Copy, Debug)]
pub struct SteeringConfig {
    /// The rule's `α`.
    pub strength: f64,
    /// `None` selects the rule that the file records.
    pub rule: Option<Rule>,
    /// The tokens that are steered.
    pub positions: Positions,
    /// `None` selects every block in the file.
    pub block: Option<usize>,
    /// Whether to skip the check of the recorded model, block and protocol.
    pub ignore_provenance: bool,
}

/// An intervention that is compatible with a model.
#[derive(Debug)]
pub struct CheckedIntervention {
    /// What is run and exported.
    pub intervention: Intervention,
    /// Whether the provenance check could not identify the model, as the file records none.
    pub is_width_only: bool,
}

/// Prompts with their token ids.
#[derive(Debug)]
pub struct EncodedPrompts {
    texts: Texts,
    encoded: Vec<Encoded>,
}

/// One prompt and the model's completion of it.
#[derive(Debug)]
pub struct Reply<'a> {
    /// The prompt, or the last message of a chat.
    pub prompt: &'a str,
    /// The token ids of the formatted prompt.
    pub prompt_ids: &'a [u32],
    /// The generated text and tokens.
    pub completion: Completion,
}

impl CheckedIntervention {
    /// Selects the vectors of `file`, and checks each against `run`.
    pub fn build(file: &VectorFile<'_>, run: &Run<'_>, config: &SteeringConfig) -> Result<Self> {
        let mut blocks = Vec::from_iter(file.vectors.iter().map(|(block, _)| block));
        if let Some(block) = config.block {
            blocks = vec![block];
        } else if blocks.len() > 1 {
            // llama.cpp's files may have one vector past the last block, which it never applies.
            blocks.retain(|&block| block != run.model().depth());
        }
        let check_block = |block| file.get_checked(block, run, config.ignore_provenance);
        let checked_vectors = blocks.into_iter().map(check_block).collect::<Result<Vec<_>>>()?;
        let is_width_only = checked_vectors.iter().any(|checked| checked.is_width_only);
        let vectors =
            ControlVector::new(checked_vectors.into_iter().map(|checked| checked.vector))?;
        let intervention = Intervention {
            rule: config.rule.unwrap_or(file.vectors.rule()),
            positions: config.positions,
            ..Intervention::new(vectors, config.strength)
        };
        Ok(Self { intervention, is_width_only })
    }
}

/// Whether any vector of `intervention` was built from texts in a chat template.
pub fn is_built_from_chats(intervention: &Intervention) -> bool {
    intervention
        .vectors
        .iter()
        .any(|(_, vector)| vector.provenance().get_fields().chat == Some(true))
}

impl EncodedPrompts {
    /// Tokenizes `texts` for `run`.
    pub fn encode(run: &Run<'_>, texts: Texts) -> Result<Self> {
        Ok(Self { encoded: encode_texts(run, &texts)?, texts })
    }

    /// Completes every prompt, under `intervention` if there is one.
    pub fn generate_replies(
        &self,
        run: &Run<'_>,
        intervention: Option<&Intervention>,
        settings: Generation<'_>,
    ) -> Result<Vec<Reply<'_>>> {
        progress::start_stage("Generating replies");
        let mut run = run.clone().progress(progress::track_task("Generating"));
        if let Some(intervention) = intervention {
            for (block, injection) in intervention.build_injections(run.model().burn_device())? {
                run = run.hook_with_positions(block, move |rows, tokens| {
                    injection.apply_at(rows, tokens)
                });
            }
        }
        let completions = run
            .generate(&self.encoded, settings)
            .map_err(|error| locate_error(&self.texts, error))?;
        let replies = self.texts.records.iter().zip(&self.encoded).zip(completions).map(
            |((record, encoded), completion)| Reply {
                prompt: record.get_last_text(),
                prompt_ids: encoded.ids(),
                completion,
            },
        );
        Ok(replies.collect())
    }

    /// Returns the fixed vectors whose addition acts on these prompts as `intervention` does.
    pub fn convert_to_additive(
        &self,
        run: &Run<'_>,
        intervention: &Intervention,
    ) -> Result<ControlVector> {
        intervention.to_additive(|block| {
            let mut norms = Vec::new();
            run.read_tokens(&self.encoded, &[block], |tokens| {
                norms.extend(tokens.rows().row_iter().map(|row| f64::from(row.norm_l2())));
                anyhow::Ok(())
            })?;
            Ok(compute_mean(&norms))
        })
    }
}
