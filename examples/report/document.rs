//! The contents of `report.json` and `report.html`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use conceptology_nulls::Outcome;
use conceptology_residual::Model;
use conceptology_store::Provenance;
use serde::{Serialize, Serializer};

use super::plot::Plot;

/// An experiment's rendered results. `Display` gives the verdict alone, for a terminal.
#[derive(Debug, Serialize)]
pub struct Report {
    format: u32,
    pub(super) title: String,
    /// The findings as sentences, with the main one first.
    pub verdict: Vec<String>,
    #[serde(rename = "setup", serialize_with = "serialize_as_map")]
    pub(super) settings: Vec<(String, String)>,
    /// Every number, by key.
    pub figures: BTreeMap<String, f64>,
    #[serde(skip)]
    pub(super) sections: Vec<Section>,
    /// The provenance of each model from [`Report::add_model`].
    #[serde(skip)]
    pub(crate) models: Vec<Provenance>,
}

/// One section of the HTML page.
#[derive(Debug)]
pub struct Section {
    /// The question that the section answers.
    pub heading: &'static str,
    /// How the figures were measured, and how to read them.
    pub text: String,
    /// The header row, followed by the data rows.
    pub table: Vec<Vec<String>>,
    /// Shown side by side.
    pub plots: Vec<Plot>,
}

impl Report {
    /// An empty report.
    pub fn new(title: &str) -> Self {
        let (verdict, settings, figures, sections, models) = Default::default();
        Self { format: 1, title: title.into(), verdict, settings, figures, sections, models }
    }

    /// Records an input or a parameter of the run.
    pub fn add_setting(&mut self, name: &str, value: impl Display) {
        self.settings.push((name.into(), value.to_string()));
    }

    /// Records `model` as the setting `role`. Its weights become part of the result's identity.
    pub fn add_model(&mut self, role: &str, model: &Model) {
        self.add_setting(role, model);
        self.models.push(model.provenance().clone());
    }

    /// Records `value` if it is finite.
    pub fn add_figure(&mut self, key: impl Into<String>, value: f64) {
        self.figures.extend(value.is_finite().then(|| (key.into(), value)));
    }

    /// Records the mean of `null` as `key`, with `key_p` and, if the draws vary, `key_z`.
    pub fn add_null(&mut self, key: impl Display, null: &Outcome) {
        self.add_figure(key.to_string(), null.mean());
        self.add_figure(format!("{key}_p"), null.p());
        self.figures.extend(null.z().map(|z| (format!("{key}_z"), z)));
    }

    /// Appends a section to the page.
    pub fn add_section(&mut self, section: Section) {
        self.sections.push(section);
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.iter().try_for_each(|finding| writeln!(f, "* {finding}"))
    }
}

fn serialize_as_map<S: Serializer>(
    entries: &[(String, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(name, value)| (name, value)))
}
