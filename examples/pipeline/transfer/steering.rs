//! The steering part of a transfer: fit a translator, build a vector, port it and test it.

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_steering::SteeringVector;
use conceptology_store::Provenance;

use super::activations::CorpusActivations;
use super::drift::DriftVerdict;
use super::sides::Sides;
use super::steering_controls::SteeringControls;
use super::steering_test::{SteeringTest, SteeringVerdict, TestVectors};
use super::token_pairs::TokenPairs;
use super::transfer_config::TransferConfig;
use super::vector::{build_vector, port_with_provenance};

/// A vector on both sides of a translator, and its effect on the target.
#[derive(Debug)]
pub struct SteeringTransfer {
    /// The name of the behaviour.
    pub name: String,
    /// What the vector was ported through.
    pub translator: Translator,
    /// The source's vector, and its port.
    pub vector: Sides<SteeringVector>,
    /// The fraction of the source vector's energy in the span that the fit determines.
    pub determined_energy: f64,
    /// The port's cosine with the target's own vector, if there is a contrast to build that from.
    pub native_cosine: Option<f64>,
    /// Absent if there are no test prompts.
    pub test: Option<SteeringTest>,
}

impl SteeringTransfer {
    /// `drift` selects the identity or the fitted translator, which records `provenance`.
    pub(super) fn measure(
        config: &TransferConfig<'_>,
        activations: Sides<&CorpusActivations<'_>>,
        drift: DriftVerdict,
        provenance: Provenance,
    ) -> Result<Self> {
        let Sides { source, target } = activations;
        let (kind, behaviour) = (config.steering_translator, &config.inputs.behaviour);
        let (blocks, contrast) =
            (activations.map(|side| side.get_model_block()), &behaviour.contrast);
        let evaluator = config.build_evaluator()?;
        // The controls of a test come from the same pass as the translator's moments.
        let token_pairs = (evaluator.is_some() && kind.uses_tokens())
            .then(|| {
                let pairing = config.build_token_pairing();
                pairing.read_with_controls(blocks.source, blocks.target, source.embeddings)
            })
            .transpose()?;
        let translator = match drift {
            DriftVerdict::UseIdentity => Translator::identity(source.features.rows.width())?,
            DriftVerdict::UseFitted => fit_translator(config, activations, token_pairs.as_ref())?,
        };

        let original = match &config.inputs.vector {
            Some(vector) => vector.clone(),
            None => build_vector(blocks.source, contrast)?,
        };
        let native =
            (!contrast.is_empty()).then(|| build_vector(blocks.target, contrast)).transpose()?;
        let ported =
            port_with_provenance(&original, &translator, activations.map(|side| &side.provenance))?;

        let run_test = |evaluator| {
            let (features, experiment) =
                (activations.map(|side| &side.features), &config.experiment);
            let controls = SteeringControls::fit(kind, features, token_pairs.as_ref(), experiment)?;
            let lexical = controls.port_lexical_vector(source, contrast)?;
            let vectors = TestVectors {
                vector: Sides { source: &original, target: &ported },
                native: native.as_ref(),
                lexical: lexical.as_ref(),
            };
            let (block, alpha) = (target.block, config.alpha);
            SteeringTest::measure(
                evaluator,
                block,
                alpha,
                &vectors,
                &translator,
                &controls,
                experiment,
            )
        };
        let test = evaluator.as_ref().map(run_test).transpose()?;
        let test_status = match test.as_ref().map(SteeringTest::judge) {
            None => "not run",
            Some(SteeringVerdict::Transfers) => "passed",
            Some(_) => "failed",
        };
        let description = Provenance::new()
            .with("concept", &behaviour.name)
            .with("chat", config.inputs.uses_chats())
            .with("steering_test", test_status);
        Ok(Self {
            name: behaviour.name.clone(),
            determined_energy: translator.span_audit(original.direction())?.determined_energy,
            native_cosine: native.map(|native| ported.cosine(&native)).transpose()?,
            translator: translator.with_provenance(provenance),
            vector: Sides { source: original, target: ported.with_provenance(description) },
            test,
        })
    }
}

fn fit_translator(
    config: &TransferConfig<'_>,
    Sides { source, target }: Sides<&CorpusActivations<'_>>,
    token_pairs: Option<&TokenPairs>,
) -> Result<Translator> {
    let get_moments = || match token_pairs {
        Some(pairs) => Ok(pairs.moments.clone()),
        None => config
            .build_token_pairing()
            .compute_moments(source.get_model_block(), target.get_model_block()),
    };
    config.steering_translator.fit(
        &source.features,
        &target.features,
        &config.experiment,
        get_moments,
    )
}
