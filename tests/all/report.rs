//! The figure keys and the HTML of a report.

use anyhow::Result;
use conceptology::report::{Findings, Report, Section, plot, render_page};
use conceptology_nulls::{Interval, Outcome};

#[test]
fn findings_derive_their_keys_from_the_last_row() -> Result<()> {
    let (mut findings, mut report) = (Findings::default(), Report::new("keys"));
    findings
        .add_interval("top1", "top-1", Interval::wilson(3, 4, 0.95)?)
        .with_baseline("word overlap", 0.25)
        .add_tested_value("rsa", "RSA", "Row-shuffle", &Outcome::new(1.0, vec![0.0, 0.5])?)
        .with_baseline("undefined", f64::NAN);
    findings.add_to_report(&mut report, "", "", Vec::new());
    let expected_keys = "rsa rsa_row_shuffle_null rsa_row_shuffle_null_p rsa_row_shuffle_null_z \
        top1 top1_high top1_low top1_word_overlap";
    assert_eq!(Vec::from_iter(report.figures.keys().cloned()).join(" "), expected_keys);
    assert_eq!((report.figures["rsa"], report.figures["rsa_row_shuffle_null"]), (1.0, 0.25));
    assert!(!render_page(&report).contains("the paper"));
    Ok(())
}

#[test]
fn names_in_plots_are_escaped() {
    let (name, mut report) = ("<script>&", Report::new("plots"));
    let plots = vec![
        plot::draw_lines(name, [name; 2], vec![(name, vec![(0.0, 0.0), (1.0, 1.0)])]),
        plot::draw_bars(name, [name], &[(name, [0.5])]),
        plot::draw_heat_map(name, &[name.into(), "b".into()], vec![vec![0.0, 1.0]; 2]),
    ];
    report.add_section(Section { heading: "", text: String::new(), table: Vec::new(), plots });
    let page = render_page(&report);
    assert!(page.contains("&lt;script&gt;&amp;") && !page.contains("<script"));
}
