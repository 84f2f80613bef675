//! A probe for labelled items that both models have read.

use faer::{Mat, MatRef};

use crate::{Probe, ProbeTraining, Result, Split, Translator, check, select_rows};

/// A mean-difference probe in the source, and its port to the target.
///
/// ```
/// use conceptology_geometry::{PortedProbe, Translator, faer::mat};
///
/// // The target's rows are offset by 100, which the translator does not know.
/// let source = mat![[1.0], [2.0], [7.0], [8.0]];
/// let target = mat![[101.0], [102.0], [107.0], [108.0]];
/// let labels = [false, false, true, true];
/// let probe = PortedProbe::train(source.as_ref(), target.as_ref(), &labels, &Translator::identity(1)?)?;
/// assert_eq!(probe.target.evaluate(target.as_ref(), &labels)?.accuracy, 1.0);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PortedProbe {
    /// For the source's rows.
    pub source: Probe,
    /// For the target's rows.
    pub target: Probe,
}

impl PortedProbe {
    /// Trains on `source` and ports through `translator`. A translator's means are those of its own
    /// corpus, so the threshold is recalibrated on `target`, without `labels`.
    ///
    /// # Errors
    /// As [`ProbeTraining::fit`], [`Translator::map_probe`] and [`Probe::calibrate_scores`].
    pub fn train(
        source: MatRef<'_, f64>,
        target: MatRef<'_, f64>,
        labels: &[bool],
        translator: &Translator,
    ) -> Result<Self> {
        let probe = ProbeTraining::mean_difference().fit(source, labels)?;
        let ported =
            translator.map_probe(&probe)?.calibrate_scores(target, &probe.scores(source)?)?;
        Ok(Self { source: probe, target: ported })
    }
}

/// The held-out results of a [`PortedProbe`] that is trained once for each fold.
///
/// ```
/// use conceptology_geometry::faer::Mat;
/// use conceptology_geometry::{Alignment, CrossValidatedPort, Folds};
///
/// let source = Mat::from_fn(100, 6, |i, j| ((i * i * (j + 1) + j) as f64).sin());
/// let target = source.reverse_cols();
/// let labels: Vec<bool> = source.col(0).iter().map(|&value| value > 0.0).collect();
/// let translator = Alignment::default().fit(source.as_ref(), target)?;
///
/// let folds = Folds::random(&labels, 5, 0)?;
/// let port = CrossValidatedPort::train(source.as_ref(), target, &labels, folds.splits(), &translator)?;
/// assert!(port.compute_ported_auroc(&translator)? > 0.9);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CrossValidatedPort {
    /// The rows that were tested, fold by fold.
    pub test_indices: Vec<usize>,
    /// The source probe's score for each of `test_indices`.
    pub source_scores: Vec<f64>,
    /// The ported probe's score for each of `test_indices`.
    pub ported_scores: Vec<f64>,
    /// The mean AUROC, over the folds, of a probe that is trained in the target.
    pub native_auroc: f64,
    /// One for each fold.
    source_probes: Vec<Probe>,
    /// One for each fold.
    test_sets: Vec<TestSet>,
}

#[derive(Clone, Debug)]
struct TestSet {
    target_rows: Mat<f64>,
    labels: Vec<bool>,
}

impl CrossValidatedPort {
    /// Trains and tests on each of `splits` whose held-out rows include both classes.
    ///
    /// # Errors
    /// If no split does, an index is out of range, or the numbers of rows and labels differ; and as
    /// [`PortedProbe::train`].
    pub fn train(
        source: MatRef<'_, f64>,
        target: MatRef<'_, f64>,
        labels: &[bool],
        splits: &[Split],
        translator: &Translator,
    ) -> Result<Self> {
        check::paired(source, target, 1)?;
        check::same("the numbers of rows and labels", source.nrows(), labels.len())?;
        let select = |indices: &[usize]| -> Result<_> {
            let (source, target) = (select_rows(source, indices)?, select_rows(target, indices)?);
            Ok((source, target, Vec::from_iter(indices.iter().map(|&index| labels[index]))))
        };
        let (mut test_indices, mut source_scores, mut ported_scores) = (vec![], vec![], vec![]);
        let (mut source_probes, mut native_probes, mut test_sets) = (vec![], vec![], vec![]);
        for Split { fit, held_out } in splits {
            let (test_source, test_target, test_labels) = select(held_out)?;
            if !(test_labels.contains(&true) && test_labels.contains(&false)) {
                continue;
            }
            let (source, target, labels) = select(fit)?;
            let probe = PortedProbe::train(source.as_ref(), target.as_ref(), &labels, translator)?;
            test_indices.extend(held_out);
            source_scores.extend(probe.source.scores(test_source.as_ref())?);
            ported_scores.extend(probe.target.scores(test_target.as_ref())?);
            source_probes.push(probe.source);
            native_probes.push(ProbeTraining::mean_difference().fit(target.as_ref(), &labels)?);
            test_sets.push(TestSet { target_rows: test_target, labels: test_labels });
        }
        check::at_least("folds with test rows of both classes", test_sets.len(), 1)?;
        let native_auroc = compute_mean_auroc(&native_probes, &test_sets)?;
        Ok(Self {
            test_indices,
            source_scores,
            ported_scores,
            native_auroc,
            source_probes,
            test_sets,
        })
    }

    /// The mean AUROC, over the folds, of the source's probe ported through `translator`, which may
    /// be a draw from a null.
    ///
    /// # Errors
    /// As [`Translator::map_probes`].
    pub fn compute_ported_auroc(&self, translator: &Translator) -> Result<f64> {
        compute_mean_auroc(&translator.map_probes(&self.source_probes)?, &self.test_sets)
    }
}

fn compute_mean_auroc(probes: &[Probe], test_sets: &[TestSet]) -> Result<f64> {
    let compute_auroc = |(probe, test_set): (&Probe, &TestSet)| {
        Ok(probe.evaluate(test_set.target_rows.as_ref(), &test_set.labels)?.auroc)
    };
    Ok(probes.iter().zip(test_sets).map(compute_auroc).sum::<Result<f64>>()? / probes.len() as f64)
}
