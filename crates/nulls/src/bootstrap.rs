//! Intervals by resampling.

use rand::RngExt;

use crate::error::{check_min_count, check_probability};
use crate::permutation::group_indices_by_label;
use crate::{Interval, Null, Outcome, Result, Rng, Statistic, Trials};

/// Resamples items, or whole groups of them, with replacement.
///
/// ```
/// use conceptology_nulls::{Bootstrap, Trials};
///
/// let scores = [0.9, 0.8, 0.2, 0.3, 0.6, 0.7];
/// let documents = ["a", "a", "b", "b", "c", "c"];
/// let mean = |items: &[usize]| items.iter().map(|&i| scores[i]).sum::<f64>() / items.len() as f64;
/// let interval = Bootstrap::by_group(&documents).interval(&Trials::new(999, 0), 0.95, mean)?;
/// assert!(interval.low < interval.estimate && interval.estimate < interval.high);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bootstrap(Resampling);

/// Private, because a p-value against resamples would mean nothing.
#[derive(Clone, Debug)]
struct Resampling {
    groups: Vec<Vec<usize>>,
}

impl Bootstrap {
    /// For `items` independent items.
    pub fn new(items: usize) -> Self {
        Self(Resampling { groups: (0..items).map(|item| vec![item]).collect() })
    }

    /// For items that are independent only between groups, such as sentences of documents.
    pub fn by_group<T: Ord>(groups: &[T]) -> Self {
        Self(Resampling { groups: group_indices_by_label(groups) })
    }

    /// The percentile interval of `statistic`, which receives the indices of a sample's items.
    ///
    /// # Errors
    /// If there are fewer than 2 items or groups, `level` is not between 0 and 1, or the run fails.
    pub fn interval<S: Statistic<Outcomes = Outcome>>(
        &self,
        trials: &Trials<'_>,
        level: f64,
        statistic: impl Fn(&[usize]) -> S + Sync,
    ) -> Result<Interval> {
        check_min_count("items or groups to resample", self.0.groups.len(), 2)?;
        check_probability("the confidence level", level)?;
        let outcome = trials.run(&self.0, |items| statistic(items))?;
        let mut sorted = outcome.draws().to_vec();
        sorted.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let at = share * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
            below + at.fract() * (above - below)
        };
        let (low, high) = (quantile((1.0 - level) / 2.0), quantile((1.0 + level) / 2.0));
        Ok(Interval { estimate: outcome.observed(), low, high, level })
    }
}

impl Null for Resampling {
    type Draw = Vec<usize>;

    fn observed(&self) -> Vec<usize> {
        (0..self.groups.iter().map(Vec::len).sum()).collect()
    }

    fn draw(&self, rng: &mut Rng) -> Vec<usize> {
        let count = self.groups.len();
        (0..count).flat_map(|_| &self.groups[rng.random_range(0..count)]).copied().collect()
    }
}
