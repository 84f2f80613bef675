//! RSA and retrieval, with their controls.

use std::fmt::Display;

use crate::pipeline::transfer::{
    Agreement, ControlledScore, CrossLanguageAgreement, MeaningVerdict, Sides, SimilarityAnalysis,
};
use crate::report::{Findings, Report, Section, format_null, format_number, plot};
use crate::row;

impl Findings {
    /// Starts a row for `score`, with its length null and its lexical baseline.
    pub fn add_score(
        &mut self,
        key: impl Display,
        label: impl Display,
        score: &ControlledScore,
    ) -> &mut Self {
        self.add_tested_value(key, label, "length", &score.length_null)
            .with_baseline("spelling", score.lexical)
    }
}

/// The verdict across languages, and then the verdict on the same texts.
pub fn summarise_similarity(analysis: &SimilarityAnalysis) -> [String; 2] {
    [summarise_meaning(analysis), summarise_same_texts(analysis)]
}

pub(super) fn render(analysis: &SimilarityAnalysis, report: &mut Report) {
    report.verdict.extend(summarise_similarity(analysis));
    report.add_figure("shared_meaning", (analysis.judge() == MeaningVerdict::Shared).into());
    report.add_figure("length_confounded", analysis.is_length_confounded().into());
    render_agreement(analysis, report);
    render_rsa_nulls(analysis, report);
}

fn summarise_meaning(analysis: &SimilarityAnalysis) -> String {
    let mut summary = String::from(match analysis.judge() {
        MeaningVerdict::Shared => "The two models share meaning, beyond spelling and length.",
        MeaningVerdict::ExplainedByLength => {
            "This run does not show shared meaning: the models are not clearly ahead of length alone."
        }
        MeaningVerdict::ExplainedBySpelling => {
            "This run does not show shared meaning: the models are not clearly ahead of spelling alone."
        }
        MeaningVerdict::Untestable => {
            "This run cannot tell shared meaning from shared spelling; that takes a corpus in several languages."
        }
    });
    if let Some(CrossLanguageAgreement { agreement, .. }) = &analysis.cross_language {
        let Agreement { rsa, top1, .. } = agreement;
        summary += &format!(
            " Reading different languages, they reach RSA {:.2} and top-1 retrieval {:.2}; \
             spelling alone gives {:.2} and {:.2}, and length alone {:.2} and {:.2}.",
            rsa.get_value(),
            top1.get_value(),
            rsa.lexical,
            top1.lexical,
            rsa.length_null.mean(),
            top1.length_null.mean(),
        );
    }
    summary
}

fn summarise_same_texts(analysis: &SimilarityAnalysis) -> String {
    let Agreement { rsa, top1, .. } = &analysis.same_texts;
    let (value, length_mean) = (rsa.get_value(), rsa.length_null.mean());
    if analysis.is_length_confounded() {
        return format!(
            "These figures measure text length, not meaning. RSA on the same texts is {value:.3}, \
             but shuffling concepts among those of the same length still gives {length_mean:.3}. \
             The paper's nulls cannot see this, because they destroy the pairing of lengths too."
        );
    }
    format!(
        "On the same texts, RSA is {value:.2} (length alone: {length_mean:.2}) and the translator \
         finds {:.0}% of held-out concepts (spelling alone: {:.0}%).",
        100.0 * top1.get_value(),
        100.0 * top1.lexical,
    )
}

fn render_agreement(analysis: &SimilarityAnalysis, report: &mut Report) {
    let mut table = vec![row!["", "models", "length null", "random embeddings"]];
    let mut plots = Vec::new();
    let cross_language = analysis.cross_language.as_ref();
    let conditions = cross_language
        .map(|cross_language| ("Different languages", "_cross_language", &cross_language.agreement))
        .into_iter()
        .chain([("Same texts", "", &analysis.same_texts)]);
    for (title, key_suffix, agreement) in conditions {
        let bars = [
            ("rsa", "RSA", &agreement.rsa),
            ("top1", "centroid top-1", &agreement.top1),
            ("instance_top1", "sentence top-1", &agreement.instance_top1),
        ]
        .map(|(key, label, score)| {
            let (value, lexical, null) = (score.get_value(), score.lexical, &score.length_null);
            report.add_figure(format!("{key}{key_suffix}"), value);
            report.add_figure(format!("{key}{key_suffix}_lexical"), lexical);
            report.add_null(format!("{key}{key_suffix}_length_null"), null);
            let name = format!("{title}: {label}");
            table.push(row![name, format_number(value), format_null(null), format_number(lexical)]);
            (label, [value, null.mean(), lexical])
        });
        plots.push(plot::draw_bars(title, ["models", "length alone", "spelling alone"], &bars));
    }
    let text = match cross_language {
        Some(cross_language) => render_ceiling(cross_language, report),
        None => {
            "Two models that read the same strings agree through spelling alone, as the random \
                 embeddings show."
                .into()
        }
    };
    report.add_section(Section { heading: "Is it meaning that they share?", text, table, plots });
}

/// Records the figures of the cross-language test, and returns its explanation.
fn render_ceiling(cross_language: &CrossLanguageAgreement, report: &mut Report) -> String {
    let Sides { source, target } = cross_language.split_half.as_ref().map(|rsa| rsa.half);
    let [first, second] = cross_language.language_halves.each_ref().map(|half| half.join(", "));
    let ceiling = cross_language.compute_ceiling();
    report.add_figure("top1_cross_language_lexical_p", cross_language.lexical_p_value);
    report.add_figure("source_split_half", source);
    report.add_figure("target_split_half", target);
    report.add_figure("rsa_cross_language_ceiling", ceiling);
    format!(
        "Two models that read the same strings agree through spelling alone, so the test that counts \
         gives one model {first} and the other {second}, and averages both ways round. Each model's \
         RSA with itself across those halves is {source:.3} (source) and {target:.3} (target), which \
         puts the ceiling for that test near {ceiling:.3}. The length null shuffles concepts among \
         those of nearly the same length; that leaves a tenth or more of the pairs right, so it errs \
         high. Retrieval uses held-out concepts only."
    )
}

fn render_rsa_nulls(analysis: &SimilarityAnalysis, report: &mut Report) {
    report.add_null("rsa_shuffle_null", &analysis.meaning_shuffle);
    report.add_null("rsa_anisotropy_null", &analysis.anisotropy);
    report.add_null("rsa_gaussian_null", &analysis.gaussian);
    let nulls = [
        ("meaning shuffle", &analysis.meaning_shuffle),
        ("anisotropy", &analysis.anisotropy),
        ("Gaussian", &analysis.gaussian),
        ("same length", &analysis.same_texts.rsa.length_null),
    ];
    let observed = format_number(analysis.meaning_shuffle.observed());
    let mut table = vec![row!["", "RSA"], row!["observed", observed]];
    table.extend(nulls.map(|(name, null)| row![format!("null: {name}"), format_null(null)]));
    let text = "RSA is Spearman's correlation of the two models' cosines between centred concept \
        centroids. The anisotropy null keeps the target's covariance exactly, and the paper's \
        Gaussian keeps it on average. Only the same-length shuffle keeps what the two models know \
        about length.";
    let plots = vec![plot::draw_nulls("RSA on the same texts", "RSA", &nulls)];
    let heading = "Does RSA beat its nulls?";
    report.add_section(Section { heading, text: text.into(), table, plots });
}
