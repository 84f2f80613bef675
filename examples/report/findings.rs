//! A table of measured figures, each with its interval, nulls, baselines and the paper's value.

use std::fmt::Display;

use conceptology_nulls::{Interval, Outcome};

use super::document::{Report, Section};
use super::format::{format_null, format_number};
use super::plot::Plot;
use crate::row;

/// The table of one section. An `add_` method starts a row, and a `with_` method extends the last
/// row. Each number is also recorded as a figure, under a key derived from the row's `key`.
#[derive(Debug, Default)]
pub struct Findings {
    rows: Vec<Row>,
    figures: Vec<(String, f64)>,
}

#[derive(Debug, Default)]
struct Row {
    key: String,
    label: String,
    value: f64,
    comparisons: Vec<String>,
    paper_value: String,
}

impl Findings {
    /// Adds a row for a number.
    pub fn add_value(&mut self, key: impl Display, label: impl Display, value: f64) -> &mut Self {
        let (key, label) = (key.to_string(), label.to_string());
        self.figures.push((key.clone(), value));
        self.rows.push(Row { key, label, value, ..Row::default() });
        self
    }

    /// Adds a row for an estimate, whose bounds are recorded as `key_low` and `key_high`.
    pub fn add_interval(
        &mut self,
        key: impl Display,
        label: impl Display,
        interval: Interval,
    ) -> &mut Self {
        let Interval { estimate, low, high, .. } = interval;
        let text = format!("{} to {}", format_number(low), format_number(high));
        self.add_value(key, label, estimate).add_comparison(
            text,
            "",
            [("low", low), ("high", high)],
        )
    }

    /// Adds a row for the observed value of `null`, with that null.
    pub fn add_tested_value(
        &mut self,
        key: impl Display,
        label: impl Display,
        null_name: &str,
        null: &Outcome,
    ) -> &mut Self {
        self.add_value(key, label, null.observed()).with_null(null_name, null)
    }

    /// Adds a null to the last row, as `key_name_null`, `key_name_null_p` and `key_name_null_z`.
    pub fn with_null(&mut self, name: &str, null: &Outcome) -> &mut Self {
        let z = null.z().unwrap_or(f64::NAN);
        let figures = [("_null", null.mean()), ("_null_p", null.p()), ("_null_z", z)];
        self.add_comparison(format!("{name}: {}", format_null(null)), name, figures)
    }

    /// Adds a baseline or another related number to the last row, as `key_name`.
    pub fn with_baseline(&mut self, name: &str, value: f64) -> &mut Self {
        self.add_comparison(format!("{name}: {}", format_number(value)), name, [("", value)])
    }

    /// Sets the value that the paper reports for the last row.
    pub fn with_paper_value(&mut self, value: impl Display) -> &mut Self {
        if let Some(row) = self.rows.last_mut() {
            row.paper_value = value.to_string();
        }
        self
    }

    /// Adds the figures and a section to `report`.
    pub fn add_to_report(
        self,
        report: &mut Report,
        heading: &'static str,
        text: impl Display,
        plots: Vec<Plot>,
    ) {
        self.figures.into_iter().for_each(|(key, value)| report.add_figure(key, value));
        let mut table =
            vec![row!["", "measured", "95% interval, nulls and baselines", "the paper"]];
        table.extend(self.rows.iter().map(|row| {
            row![row.label, format_number(row.value), row.comparisons.join("\n"), row.paper_value]
        }));
        if self.rows.iter().all(|row| row.paper_value.is_empty()) {
            table.iter_mut().for_each(|cells| cells.truncate(3));
        }
        report.add_section(Section { heading, text: text.to_string(), table, plots });
    }

    /// Shows `text` in the last row, and records each figure under its key, `name` and a suffix.
    fn add_comparison<const N: usize>(
        &mut self,
        text: String,
        name: &str,
        figures: [(&str, f64); N],
    ) -> &mut Self {
        if let Some(row) = self.rows.last_mut() {
            let prefix = format!("{}_{}", row.key, name.to_lowercase().replace([' ', '-'], "_"));
            self.figures.extend(figures.map(|(suffix, value)| (prefix.clone() + suffix, value)));
            row.comparisons.push(text);
        }
        self
    }
}
