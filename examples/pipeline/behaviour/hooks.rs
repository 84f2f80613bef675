//! Connects steering's injections to residual's hooks.

use anyhow::Result;
use conceptology_residual::Run;
use conceptology_steering::{Injection, Intervention, Positions};

/// A copy of `run` that applies `intervention` at each of its blocks.
pub fn attach_intervention<'a>(run: &Run<'a>, intervention: &Intervention) -> Result<Run<'a>> {
    let injections = intervention.build_injections(run.model().burn_device())?;
    Ok(injections.into_iter().fold(run.clone(), |run, (block, injection)| {
        attach_injection(run, block, injection, intervention.positions)
    }))
}

/// Applies `injection` to the output of `block`, at `positions`.
pub(super) fn attach_injection(
    run: Run<'_>,
    block: usize,
    injection: Injection,
    positions: Positions,
) -> Run<'_> {
    let injection = injection.positions(positions);
    // Copies of a prompt share their rows if nothing before its last token (step 0) is steered.
    run.hooks_skip_prompt(!positions.includes(-1))
        .hook_with_positions(block, move |stream, tokens| injection.apply_at(stream, tokens))
}
