//! An intervention's file, injections and export.

use conceptology_steering::burn::tensor::{Device, Tensor};
use conceptology_steering::faer::{mat, row};
use conceptology_steering::store::{Bundle, Precision, Provenance};
use conceptology_steering::{
    ControlVector, Error, Gate, GateInput, Injection, Intervention, Positions, Result, Rule,
    SteeringVector,
};

use crate::assert_error_contains;

/// Adds `[0, 1]` at block 3 if the first dimension is above 2.
fn build_gated_intervention(input: GateInput) -> Result<Intervention> {
    let vector = SteeringVector::new(row![0.0, 2.0])?.at_block(3);
    let gate = Gate { block: 3, input, weights: row![1.0, 0.0], bias: -2.0 };
    Ok(Intervention {
        rule: Rule::Add,
        gate: Some(gate),
        ..Intervention::from_vector(vector, 0.5)?
    })
}

/// The second dimension of the rows `[3, 4]` and `[1, 4]`, after steering.
fn steer_two_rows(injection: &Injection, tokens: [(usize, isize); 2]) -> Result<[f32; 2]> {
    let stream = Tensor::<2>::from_data([[3.0, 4.0], [1.0, 4.0]], &Device::flex());
    let values = injection.apply_at(stream, &tokens)?.into_data().try_to_vec::<f32>().unwrap();
    Ok([values[1], values[3]])
}

#[test]
fn every_field_survives_a_round_trip() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (positive, negative) = (mat![[1.0, 0.1], [5.0, 1.0]], mat![[0.0, 4.0]]);
    let vector = SteeringVector::from_contrast(positive.as_ref(), negative.as_ref())?
        .with_provenance(Provenance::new().with("model", "a").with("unknown", "kept"));
    let vectors = ControlVector::new([(-&vector).at_block(2), vector.at_block(10)])?;
    let two_blocks = Intervention {
        vectors,
        rule: Rule::KeepNorm,
        strength: -(0.1 + 0.2),
        positions: Positions::First(3),
        ..build_gated_intervention(GateInput::PromptLast)?
    };
    let ungated = Intervention { gate: None, ..two_blocks.clone() };
    for intervention in [ungated, build_gated_intervention(GateInput::Token)?, two_blocks] {
        intervention.save(&file)?;
        assert_eq!(Intervention::load(&file)?, intervention);
    }
    let bundle = Bundle::load_kind(&file, "intervention")?;
    assert_eq!(bundle.names(), ["direction.10", "direction.2", "gate.bias", "gate.weights"]);
    let settings = ["rule", "positions", "gate.block", "gate.input", "10.model"]
        .map(|key| bundle.provenance.get(key).unwrap());
    assert_eq!(settings, ["keep-norm", "first:3", "3", "prompt-last", "a"]);
    Ok(())
}

#[test]
fn a_file_with_an_absent_or_invalid_part_is_refused() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    build_gated_intervention(GateInput::Token)?.save(&file)?;
    let original = Bundle::load(&file)?;
    let load_edited = |edit: &dyn Fn(&mut Bundle)| {
        let mut bundle = original.clone();
        edit(&mut bundle);
        bundle.save(&file, Precision::F64)?;
        Intervention::load(&file)
    };
    for key in ["rule", "strength", "positions", "gate.block", "gate.input"] {
        let absent =
            load_edited(&|bundle| bundle.provenance = bundle.provenance.clone().without(key));
        assert_error_contains(absent, &format!("`{key}` is absent"));
        let invalid =
            load_edited(&|bundle| bundle.provenance = bundle.provenance.clone().with(key, "x"));
        assert_error_contains(invalid, &format!("`{key}` has the invalid value \"x\""));
    }
    let no_bias = load_edited(&|bundle| drop(bundle.take("gate.bias")));
    assert_error_contains(no_bias, "gate.bias");
    let narrow = load_edited(&|bundle| bundle.insert("gate.weights", mat![[1.0]]));
    assert_error_contains(narrow, "the gate has width 1");
    let other_kind = load_edited(&|bundle| bundle.kind = "probe".into());
    assert_error_contains(other_kind, "not \"intervention\"");
    Ok(())
}

#[test]
fn injections_follow_the_rule_positions_and_gate() -> Result<()> {
    let (device, by_token) = (Device::flex(), build_gated_intervention(GateInput::Token)?);
    let (block, injection) = by_token.build_injections(&device)?.remove(0);
    assert_eq!((block, steer_two_rows(&injection, [(0, 0), (0, 1)])?), (3, [5.0, 4.0]));

    let generated = Intervention { positions: Positions::Generated, gate: None, ..by_token };
    let (_, injection) = generated.with_strength(1.0).build_injections(&device)?.remove(0);
    assert_eq!(steer_two_rows(&injection, [(0, -1), (0, 0)])?, [4.0, 6.0]);

    let by_prompt = build_gated_intervention(GateInput::PromptMean)?;
    let prompts = mat![[0.0, 0.0], [9.0, 0.0]];
    let (_, injection) =
        by_prompt.build_prompt_gated_injections(prompts.as_ref(), &device)?.remove(0);
    assert_eq!(steer_two_rows(&injection, [(0, 0), (1, 0)])?, [4.0, 5.0]);
    assert_error_contains(by_prompt.build_injections(&device), "prompt-mean gate needs");
    let no_gate = generated.build_prompt_gated_injections(prompts.as_ref(), &device);
    assert_error_contains(no_gate, "no gate classifies prompts");
    Ok(())
}

#[test]
fn a_direction_replaces_that_of_a_single_block() -> Result<()> {
    let (original, other) =
        (build_gated_intervention(GateInput::Token)?, SteeringVector::new(row![1.0, 1.0])?);
    let replaced = original.with_direction(&other)?;
    assert_eq!(replaced.get_single_vector()?, (3, &other.clone().at_block(3)));
    assert_eq!(replaced.gate, original.gate);
    assert_error_contains(original.with_direction(&SteeringVector::new(row![1.0])?), "width 1");

    let vectors = ControlVector::new([3, 4].map(|block| other.clone().at_block(block)))?;
    let two_blocks = Intervention { vectors, ..original };
    assert_error_contains(two_blocks.with_direction(&other), "blocks [3, 4] are steered");
    assert_error_contains(two_blocks.build_injections(&Device::flex()), "token gate reads block 3");
    Ok(())
}

#[test]
fn the_additive_form_is_scaled_or_refused() -> Result<()> {
    let export = |intervention: &Intervention| intervention.to_additive(|_| Ok::<_, Error>(10.0));
    let gated = build_gated_intervention(GateInput::Token)?;
    let ungated = Intervention { gate: None, ..gated.clone() };
    let with_rule = |rule| Intervention { rule, ..ungated.clone() };
    assert_eq!(export(&ungated)?.get(3).unwrap().direction(), row![0.0, 1.0]);
    assert_eq!(export(&with_rule(Rule::Relative))?.get(3).unwrap().direction(), row![0.0, 5.0]);
    assert_error_contains(export(&gated), "cannot apply a gate");
    assert_error_contains(export(&with_rule(Rule::Ablate)), "cannot follow the rule ablate");
    let prompt_only = Intervention { positions: Positions::Prompt, ..ungated };
    assert_error_contains(export(&prompt_only), "only the positions prompt");
    Ok(())
}
