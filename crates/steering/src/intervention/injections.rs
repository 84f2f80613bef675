//! From an intervention to the injections that a model's hooks apply.

use burn::tensor::Device;
use faer::MatRef;

use super::gate::GateInput;
use super::value::Intervention;
use crate::{Error, Injection, Result};

impl Intervention {
    /// Each steered block and its injection, with the rule, the positions and any token gate set.
    /// Call [`Injection::apply_at`] from a hook on the block's output.
    ///
    /// # Errors
    /// If the strength or the gate is invalid, or the gate classifies prompts, which needs
    /// [`Intervention::build_prompt_gated_injections`].
    pub fn build_injections(&self, device: &Device) -> Result<Vec<(usize, Injection)>> {
        if let Some(gate) = self.gate.as_ref().filter(|gate| gate.input != GateInput::Token) {
            let reason = format!(
                "the {} gate needs the prompts' activations at block {}; call build_prompt_gated_injections",
                gate.input, gate.block
            );
            return Err(Error::Intervention { reason });
        }
        self.build_sweeps(&[self.strength], usize::MAX, device)
    }

    /// Like [`Intervention::build_injections`], for a gate that classifies prompts. Row `i` of
    /// `prompt_activations` is prompt `i` at the gate's block, pooled as its `input` specifies.
    /// Prompts that the gate does not flag get a strength of 0.
    ///
    /// # Errors
    /// If there is no such gate, the strength or the gate is invalid, or `prompt_activations` is
    /// empty or has another width.
    pub fn build_prompt_gated_injections(
        &self,
        prompt_activations: MatRef<'_, f64>,
        device: &Device,
    ) -> Result<Vec<(usize, Injection)>> {
        let fail = |reason: &str| Err(Error::Intervention { reason: reason.into() });
        let Some(gate) = self.gate.as_ref().filter(|gate| gate.input != GateInput::Token) else {
            return fail("no gate classifies prompts; call build_injections");
        };
        if prompt_activations.nrows() == 0 {
            return fail("prompt_activations has 0 rows");
        }
        let flags = gate.flag_rows(prompt_activations)?;
        let strengths =
            flags.iter().map(|&is_flagged| if is_flagged { self.strength } else { 0.0 });
        self.build_sweeps(&Vec::from_iter(strengths), 1, device)
    }

    fn build_sweeps(
        &self,
        strengths: &[f64],
        texts_per_strength: usize,
        device: &Device,
    ) -> Result<Vec<(usize, Injection)>> {
        self.validate()?;
        let token_gate = self.gate.as_ref().filter(|gate| gate.input == GateInput::Token);
        let mut injections = Vec::new();
        for (block, vector) in self.vectors.iter() {
            let conditions = Vec::from_iter(strengths.iter().map(|&strength| (vector, strength)));
            let mut injection = Injection::sweep(&conditions, texts_per_strength, device)?;
            if let Some(gate) = token_gate {
                injection = injection.gated(gate.weights.as_ref(), gate.bias)?;
            }
            injections.push((block, injection.rule(self.rule).positions(self.positions)));
        }
        Ok(injections)
    }
}
