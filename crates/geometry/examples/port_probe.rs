//! Fits a translator between two representations, and ports a probe through it.

use conceptology_geometry::faer::Mat;
use conceptology_geometry::{Alignment, ProbeTraining};

fn main() -> conceptology_geometry::Result<()> {
    // The target holds the source's 8 columns in reverse order, rescaled, shifted and with noise.
    let source = Mat::from_fn(300, 8, |i, j| ((i * i * (j + 1) + j) as f64).sin());
    let target = Mat::from_fn(300, 8, |i, j| {
        3.0 * source[(i, 7 - j)] + 10.0 + 0.3 * ((i * i * (j + 11)) as f64).cos()
    });
    let labels = Vec::from_iter(source.row_iter().map(|row| row[0] + row[1] > 0.0));
    let (source_train, source_test) = source.split_at_row(200);
    let (target_train, target_test) = target.split_at_row(200);
    let (train_labels, test_labels) = labels.split_at(200);

    let translator = Alignment::default().fit(source_train, target_train)?;
    println!("held-out retrieval: {}", translator.retrieval(source_test, target_test)?);

    let probe = ProbeTraining::logistic().fit(source_train, train_labels)?;
    println!("probe in the source: {}", probe.evaluate(source_test, test_labels)?);
    let ported = translator.map_probe(&probe)?;
    println!("probe in the target: {}", ported.evaluate(target_test, test_labels)?);
    Ok(())
}
