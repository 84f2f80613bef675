//! Vectors from other tools: bare tensors, and what a GGUF file declares.

use conceptology_steering::faer::{mat, row};
use conceptology_steering::store::{Bundle, Precision, Provenance, write_npy};
use conceptology_steering::{ControlVector, Result, Rule, SteeringVector};

use crate::assert_error_contains;

/// Loads a GGUF file with these string values, and `direction.1` of width 1.
fn load_gguf(values: &[(&str, &str)]) -> Result<ControlVector> {
    let size = |size: usize| (size as u64).to_le_bytes().to_vec();
    let string = |text: &str| [size(text.len()), text.into()].concat();
    let mut bytes = [b"GGUF\x03\0\0\0".into(), size(1), size(values.len())].concat();
    for (key, value) in values {
        bytes.extend([string(key), vec![8, 0, 0, 0], string(value)].concat());
    }
    bytes.extend([string("direction.1"), vec![1, 0, 0, 0], size(1), vec![0; 4], size(0)].concat());
    bytes.resize(bytes.len().next_multiple_of(32), 0);
    bytes.extend(2.0_f32.to_le_bytes());
    let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    ControlVector::load(file)
}

#[test]
fn one_bare_tensor_is_a_vector() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let (npy, safetensors) =
        (directory.path().join("v.npy"), directory.path().join("v.safetensors"));
    let (direction, mut bundle) = (mat![[0.5, -2.0, 3.0]], Bundle::new(""));
    write_npy(&npy, direction.as_ref())?;
    bundle.insert("any name", direction.clone());
    bundle.save(&safetensors, Precision::F32)?;
    let pytorch =
        ["view", "parameter", "dictionary"].map(|name| format!("tests/fixtures/{name}.pt"));
    for path in pytorch.map(Into::into).into_iter().chain([npy.clone(), safetensors.clone()]) {
        let control = ControlVector::load_with_default_block(&path, Some(4))?;
        assert_eq!(control.get(4).unwrap().direction(), direction.row(0), "{path:?}");
        assert_error_contains(ControlVector::load(&path), "records no block");
    }

    write_npy(&npy, mat![[1.0, 2.0], [3.0, 4.0]].as_ref())?;
    assert_error_contains(SteeringVector::load(&npy), "shape (2, 2), but a vector is one row");
    bundle.insert("another", direction);
    bundle.save(&safetensors, Precision::F32)?;
    assert_error_contains(SteeringVector::load(&safetensors), "one tensor, but the file has 2");
    Ok(())
}

#[test]
fn a_declared_mode_is_honoured_or_refused() -> Result<()> {
    assert_eq!(load_gguf(&[("glp.mode", "add")])?.rule(), Rule::Add);
    let projection = load_gguf(&[("glp.mode", "project")])?;
    assert_eq!(projection.rule(), Rule::Ablate);
    assert_error_contains(projection.encode_gguf("llama"), "llama.cpp cannot ablate");
    assert_error_contains(load_gguf(&[("glp.mode", "clamp")]), "glp.mode is \"clamp\"");
    assert_error_contains(load_gguf(&[("glp.hook_point", "mlp_output")]), "glp.hook_point is");
    Ok(())
}

#[test]
fn a_model_hint_must_name_the_family_or_the_model() -> Result<()> {
    let check_hint = |hint: &str, family: &str| {
        let in_use = Provenance::new().with("model", "owner/Small-135M").with("family", family);
        load_gguf(&[("controlvector.model_hint", hint)])?.get(1).unwrap().block_in(&in_use)
    };
    for (hint, family) in [
        ("llama", "mistral"),
        ("qwen2.5", "qwen2"),
        ("gptneox", "gpt_neox"),
        ("qwen35", "qwen3_5_text"),
        ("gemma3", "gemma3_text"),
        ("/models/small-135m", "llama"),
    ] {
        assert_eq!(check_hint(hint, family)?, 1);
    }
    for (hint, family) in [("qwen2", "llama"), ("gemma2", "gemma3"), ("", "llama")] {
        assert_error_contains(check_hint(hint, family), "made for model family");
    }
    Ok(())
}

#[test]
fn a_vector_with_no_recorded_model_belongs_to_none() -> Result<()> {
    let in_use =
        Provenance::new().with("model", "a").with("family", "llama").with("pooling", "mean");
    let vector = SteeringVector::new(row![1.0])?.at_block(1);
    assert_error_contains(vector.block_in(&in_use), "does not record the model");
    assert_error_contains(
        load_gguf(&[])?.get(1).unwrap().block_in(&in_use),
        "does not record the model",
    );
    let last_token = vector.with_provenance(in_use.clone().with("pooling", "last"));
    assert_eq!(last_token.block_in(&in_use)?, 1);
    Ok(())
}

#[test]
fn keep_norm_keeps_the_norm_at_an_extreme_strength() -> Result<()> {
    use conceptology_steering::burn::tensor::{Device, Tensor};

    let device = Device::flex();
    let injection = SteeringVector::new(row![0.0, 1.0])?.injection(1e30, &device)?;
    let steered =
        injection.rule(Rule::KeepNorm).apply(Tensor::<2>::from_data([[3.0, 4.0]], &device))?;
    let values = steered.into_data().try_to_vec::<f32>().unwrap();
    assert!(values[0].abs() < 1e-5 && (values[1] - 5.0).abs() < 1e-5, "{values:?}");
    Ok(())
}
