//! The ported steering vector and its effect.

use super::nulls::render_nulls;
use crate::pipeline::transfer::{SteeringTest, SteeringTransfer, SteeringVerdict};
use crate::report::{Report, Section, format_number, plot};
use crate::row;

const HEADING: &str = "Does a steering vector carry across?";

pub(super) fn render(transfer: &SteeringTransfer, report: &mut Report) {
    report.add_setting("steering translator", &transfer.translator);
    let (name, text) = (&transfer.name, render_vector(transfer, report));
    let Some(test) = &transfer.test else {
        report.verdict.push(format!(
            "The {name} vector was ported but not tested; that needs --eval with pairs that it was not built from."
        ));
        return report.add_section(Section {
            heading: HEADING,
            text,
            table: vec![],
            plots: vec![],
        });
    };
    report.verdict.push(summarise_test(test, name));
    render_test(test, &text, report);
}

/// Records the figures that need no test, and returns their description.
fn render_vector(transfer: &SteeringTransfer, report: &mut Report) -> String {
    report.add_figure("steer_determined_energy", transfer.determined_energy);
    let mut text = format!(
        "{:.0}% of the source vector's energy lies in the span that the fit determines.",
        100.0 * transfer.determined_energy
    );
    if let Some(cosine) = transfer.native_cosine {
        report.add_figure("steer_cosine", cosine);
        text += &format!(" The ported vector's cosine to the native one is {cosine:.2}.");
    }
    if let Some(reliability) = transfer.vector.source.reliability() {
        report.add_figure("steer_agreement", reliability.agreement);
        text += &format!(" In the source, {reliability}.");
    }
    text
}

fn render_test(test: &SteeringTest, vector_text: &str, report: &mut Report) {
    let mut table = vec![row!["", "change in log-odds"]];
    for (key, label, value) in [
        ("steer_native", "native", test.native),
        ("steer_ported", "ported", Some(test.nulls.get_observed())),
        ("steer_ported_lexical", "ported from random embeddings", test.lexical),
    ] {
        let Some(value) = value else { continue };
        report.add_figure(key, value);
        table.push(row![label, format_number(value)]);
    }
    let failure_rate = test.compute_failure_rate();
    report.add_figure("steer_null_z", test.compute_rotation_z());
    report.add_figure("steer_wrong_way", failure_rate);
    let native_curve = test.native_curve.iter().map(|curve| ("native", curve.clone()));
    let curves = native_curve.chain([("ported", test.ported_curve.clone())]).collect();
    let plots = vec![
        plot::draw_lines(
            "Steering the target",
            ["strength", "log-odds of the positive side"],
            curves,
        ),
        render_nulls(&test.nulls, "steer", "change in log-odds", &mut table, report),
    ];
    let text = format!(
        "The vector is added after the target's block as h + α‖h‖û. The effect is the change in the \
         log-odds of the positive continuation over the negative one, from α = -{0} to {0}, on {1} \
         other prompts; {2:.0}% of them move the wrong way. {vector_text}",
        test.alpha,
        test.ported.added.len(),
        100.0 * failure_rate,
    );
    report.add_section(Section { heading: HEADING, text, table, plots });
}

fn summarise_test(test: &SteeringTest, name: &str) -> String {
    let (ported, z) = (test.nulls.get_observed(), test.compute_rotation_z());
    let verdict = match (test.judge(), test.native) {
        (SteeringVerdict::NoNativeEffect, _) => {
            format!("Even the target's own {name} vector does not steer it at this block")
        }
        (SteeringVerdict::WithinNulls, _) => {
            format!("The ported {name} vector does not stand clear of every wrong translator")
        }
        (SteeringVerdict::ExplainedBySpelling, _) => {
            format!(
                "The ported {name} vector steers, but no better than one made from spelling alone"
            )
        }
        (SteeringVerdict::Transfers, Some(native)) => format!(
            "The {name} vector carries across, with {:.0}% of the native effect",
            100.0 * ported / native
        ),
        (SteeringVerdict::Transfers, None) => format!("The {name} vector carries across"),
    };
    let controls = [
        (test.native, "native"),
        (Some(test.nulls.length.mean()), "from length alone"),
        (test.lexical, "from spelling alone"),
    ];
    let controls =
        controls.into_iter().filter_map(|(value, label)| Some(format!(", {:.2} {label}", value?)));
    format!(
        "{verdict}: log-odds move by {ported:.2} ported{} (z = {z:.1} against wrong rotations).",
        String::from_iter(controls)
    )
}
