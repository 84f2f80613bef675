//! The report of section 8.

use strum::VariantArray;

use crate::pipeline::paper::steering::{
    BehaviourControls, Control, DepthEffect, EffectRatios, PairTransfer, PaperBehaviour,
    PromptEffect, RankEffect, RankFit, SteeringResult, Transfers, TranslatorComparison,
};
use crate::pipeline::transfer::{Sides, TranslatorKind};
use crate::report::{Findings, Report, plot};

/// The title of the page.
pub const TITLE: &str = "Does a steering vector cross between models?";

/// Adds the figures, verdicts and sections of `result` to `report`.
pub fn render(result: &SteeringResult, report: &mut Report) {
    render_translators(&result.translators, result.strength, report);
    render_transfers(&result.transfers, report);
    if let Some(main_pair) = result.transfers.by_pair.first() {
        render_controls(&result.controls, &main_pair.model_names, report);
    }
    render_ranks(&result.ranks, report);
    render_depths_and_prompts(&result.depths, &result.prompts, report);
}

fn render_translators(comparison: &TranslatorComparison, strength: f64, report: &mut Report) {
    let (mut findings, best) = (Findings::default(), comparison.best.kind);
    for score in &comparison.scores {
        let key = format!("tuning_{}", score.kind).replace('-', "_");
        findings
            .add_interval(key, score.kind, score.effect_ratio)
            .with_baseline("cosine", score.cosine);
        if score.kind == TranslatorKind::CentroidRotation {
            report.verdict.push(format!(
                "On the tuning prompts the best translator is {best}, with {:.0}% of the native \
                 effect; the paper's kind has {:.0}%.",
                100.0 * comparison.best.effect_ratio.estimate,
                100.0 * score.effect_ratio.estimate,
            ));
        }
    }
    let text = format!(
        "An effect is the change in the log-odds of a positive continuation over a negative one, \
         from α = -{strength} to {strength}, at half depth. Here it is a share of the native \
         effect, capped at 1, over all pairs and behaviours. The rest of the page uses {best} and \
         held-out prompts."
    );
    findings.add_to_report(report, "Which translator steers best?", text, Vec::new());
}

fn render_transfers(transfers: &Transfers, report: &mut Report) {
    let mut findings = Findings::default();
    for transfer in &transfers.by_pair {
        let PairTransfer { behaviour, model_indices, model_names, .. } = transfer;
        let key =
            format!("{behaviour}_{}_to_{}", model_indices.source + 1, model_indices.target + 1);
        let label = format!("{behaviour}, {} to {}", model_names.source, model_names.target);
        findings
            .add_interval(&key, &label, transfer.ported_effect)
            .with_baseline("native", transfer.native_effect)
            .with_baseline("cosine", transfer.cosine)
            .with_paper_value(match behaviour {
                PaperBehaviour::Sentiment => "not run",
                PaperBehaviour::Abstention => "native effect; cosine 0.988",
                PaperBehaviour::Sycophancy => "cosine 0.94",
                PaperBehaviour::Ocean => "cosine 0.39",
            });
        if let Some(nulls) = &transfer.nulls {
            let (key, label) = (format!("{key}_subset"), format!("{label}, on 8 prompts"));
            findings
                .add_tested_value(key, label, "row-shuffled", &nulls.row_shuffled)
                .with_null("random rotation", &nulls.random)
                .with_paper_value("both dead");
        }
    }
    for EffectRatios { behaviour, mean, minimum, maximum, pair_count } in &transfers.ratios {
        report.add_figure(format!("{behaviour}_share"), *mean);
        let [mean, minimum, maximum] = [mean, minimum, maximum].map(|ratio| 100.0 * ratio);
        report.verdict.push(format!(
            "The ported {behaviour} vector has {mean:.0}% of the native effect on average, from \
             {minimum:.0}% to {maximum:.0}% over {pair_count} pairs."
        ));
    }
    let text = "The ported vector's effect. Each null has 50 draws, so no p is below 0.02.";
    findings.add_to_report(report, "Does it hold for every pair?", text, Vec::new());
}

fn render_controls(controls: &[BehaviourControls], names: &Sides<String>, report: &mut Report) {
    let mut findings = Findings::default();
    for BehaviourControls { behaviour, unsteered_rate, effects, audit } in controls {
        let is_abstention = *behaviour == PaperBehaviour::Abstention;
        let label = format!("{behaviour}: prefers the positive side, unsteered");
        findings.add_interval(format!("{behaviour}_unsteered_rate"), label, *unsteered_rate);
        for result in effects {
            let key = format!("{behaviour}_{}", result.control);
            let label = format!("{behaviour}, {}", result.control).replace('_', " ");
            findings
                .add_interval(&key, &label, result.effect)
                .with_baseline("cosine", result.cosine)
                .with_baseline("added", result.added_shift)
                .with_baseline("subtracted", result.subtracted_shift);
            if is_abstention && result.control == Control::Unrotated {
                findings.with_paper_value("cosine -0.981");
            }
            let label = format!("{label}: prefers the positive side");
            findings.add_interval(format!("{key}_rate"), label, result.positive_rate);
        }
        let label = format!("{behaviour}: energy in the centroids' span");
        findings
            .add_value(format!("{behaviour}_determined_energy"), label, audit.determined_energy)
            .with_baseline("lift-back fidelity", audit.lift_back_fidelity)
            .with_paper_value(if is_abstention { "98.3%" } else { "" });
    }
    let text = format!(
        "From {} to {}. The round trip takes the native vector through the target's own centroid \
         components. \"Added\" and \"subtracted\" are the shifts from unsteered at each sign. \
         Unrotated copies coordinates, cut or padded to the target's width.",
        names.source, names.target
    );
    findings.add_to_report(report, "What do the controls do?", text, Vec::new());
}

fn render_ranks(effects: &[RankEffect], report: &mut Report) {
    let mut findings = Findings::default();
    for RankEffect { behaviour, fit, max_rank, rank, effect } in effects {
        let label = format!("{behaviour}, {fit}, rank {rank}").replace('_', " ");
        findings.add_interval(format!("{behaviour}_rank_{max_rank}_{fit}"), label, *effect);
    }
    let fit_labels =
        Vec::from_iter(RankFit::VARIANTS.iter().map(|fit| fit.to_string().replace('_', " ")));
    let draw_behaviour = |effects: &[RankEffect]| {
        let series = RankFit::VARIANTS.iter().zip(&fit_labels).map(|(fit, label)| {
            let points = effects.iter().filter(|point| point.fit == *fit);
            (
                label.as_str(),
                points.map(|point| (point.rank as f64, point.effect.estimate)).collect(),
            )
        });
        plot::draw_lines(&effects[0].behaviour.to_string(), ["rank", "effect"], series.collect())
    };
    let plots = effects.chunk_by(|a, b| a.behaviour == b.behaviour).map(draw_behaviour).collect();
    let text = "Rotations between the main pair. In the paper, ported abstention rises from 0% at \
                rank 100 to 100% at full rank.";
    findings.add_to_report(report, "Does steering need a high rank?", text, plots);
}

fn render_depths_and_prompts(
    depths: &[DepthEffect],
    prompts: &[PromptEffect],
    report: &mut Report,
) {
    let depth_rows = depths.iter().map(|DepthEffect { behaviour, relative_depth, effect }| {
        let key = format!("{behaviour}_depth_{relative_depth}");
        (key, format!("{behaviour}, at depth {relative_depth}"), effect)
    });
    let prompt_rows = prompts.iter().map(|PromptEffect { variant, effect }| {
        (format!("abstention_prompt_{variant}"), format!("abstention, {variant} prompt"), effect)
    });
    let mut findings = Findings::default();
    for (key, label, effect) in depth_rows.chain(prompt_rows) {
        findings.add_interval(key, label, effect.ported).with_baseline("native", effect.native);
    }
    let text = "The ported effect for the main pair, with everything refit at each depth, and then \
                under other prompts.";
    findings.add_to_report(report, "Does it depend on the layer or the prompt?", text, Vec::new());
}
