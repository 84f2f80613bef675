//! The format-1 file of an intervention.

use std::path::Path;
use std::str::FromStr;

use conceptology_store::{Bundle, Precision, Provenance};
use faer::mat;

use super::gate::Gate;
use super::value::Intervention;
use crate::{ControlVector, Error, Result};

const KIND: &str = "intervention";
const GATE_WEIGHTS: &str = "gate.weights";
const GATE_BIAS: &str = "gate.bias";

impl Intervention {
    /// Writes a safetensors file of the kind `intervention`, atomically.
    ///
    /// As in [`ControlVector::save`], block `N` has the tensor `direction.N` and the provenance keys
    /// under `N.`. The keys `rule`, `strength` and `positions` hold those fields. A gate adds the
    /// tensors `gate.weights` and `gate.bias`, and the keys `gate.block` and `gate.input`.
    ///
    /// # Errors
    /// If the strength or the gate is invalid, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.validate()?;
        let mut bundle = self.vectors.to_bundle(KIND);
        let mut settings = Provenance::new()
            .with("rule", self.rule)
            .with("strength", self.strength)
            .with("positions", self.positions);
        if let Some(gate) = &self.gate {
            settings = settings.with("gate.block", gate.block).with("gate.input", gate.input);
            bundle.insert(GATE_WEIGHTS, gate.weights.as_mat().to_owned());
            bundle.insert(GATE_BIAS, mat![[gate.bias]]);
        }
        bundle.provenance = settings.with_all(&bundle.provenance);
        Ok(bundle.save(path, Precision::F64)?)
    }

    /// Reads a file from [`Intervention::save`].
    ///
    /// # Errors
    /// If the file is missing, damaged or of another kind, or a setting is absent or invalid.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bundle = Bundle::load_kind(path, KIND)?;
        let intervention = Self {
            rule: parse_setting(path, &bundle, "rule")?,
            strength: parse_setting(path, &bundle, "strength")?,
            positions: parse_setting(path, &bundle, "positions")?,
            gate: take_gate(path, &mut bundle)?,
            vectors: ControlVector::from_bundle(path, bundle)?,
        };
        intervention.validate().map_err(|error| Error::file(path, error))?;
        Ok(intervention)
    }
}

/// Any trace of a gate makes all its parts required, so a damaged file never steers ungated.
fn take_gate(path: &Path, bundle: &mut Bundle) -> Result<Option<Gate>> {
    let has_tensors = bundle.names().iter().any(|name| name.starts_with("gate."));
    if !has_tensors && bundle.provenance.nested("gate") == Provenance::new() {
        return Ok(None);
    }
    let mut take_tensor = |name| bundle.take(name).map_err(|error| Error::file(path, error));
    let (weights, bias) = (take_tensor(GATE_WEIGHTS)?, take_tensor(GATE_BIAS)?);
    if weights.nrows() != 1 || bias.shape() != (1, 1) {
        let reason = format!(
            "tensors `{GATE_WEIGHTS}` and `{GATE_BIAS}` have shapes {:?} and {:?}; expected one row and one value",
            weights.shape(),
            bias.shape()
        );
        return Err(Error::file(path, reason));
    }
    Ok(Some(Gate {
        block: parse_setting(path, bundle, "gate.block")?,
        input: parse_setting(path, bundle, "gate.input")?,
        weights: weights.row(0).to_owned(),
        bias: bias[(0, 0)],
    }))
}

fn parse_setting<T: FromStr>(path: &Path, bundle: &Bundle, key: &str) -> Result<T> {
    let Some(value) = bundle.provenance.get(key) else {
        return Err(Error::file(path, format!("the provenance key `{key}` is absent")));
    };
    value.parse().map_err(|_| {
        Error::file(path, format!("the provenance key `{key}` has the invalid value {value:?}"))
    })
}
