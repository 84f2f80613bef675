//! Running a statistic on the real data and on draws from a null.

use std::sync::{Arc, Mutex};

use rand::SeedableRng;
use rayon::prelude::*;

use crate::error::{check_min_count, check_same_count};
use crate::{Error, Outcome, Result, StatisticError};

/// The generator behind every draw. Its output is the same on all platforms.
pub type Rng = rand_chacha::ChaCha8Rng;

/// A way to produce data in which the structure under test is absent.
///
/// ```
/// use conceptology_nulls::{Null, Rng, Trials, rand::RngExt};
///
/// /// Was 18 heads in 20 luck?
/// struct FairCoin;
/// impl Null for FairCoin {
///     type Draw = u32;
///     fn observed(&self) -> u32 { 18 }
///     fn draw(&self, rng: &mut Rng) -> u32 { (0..20).map(|_| rng.random_range(0..2)).sum() }
/// }
/// assert!(Trials::new(999, 0).run(&FairCoin, |&heads| f64::from(heads))?.p() < 0.01);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
pub trait Null {
    /// What the statistic receives.
    type Draw;

    /// The real data, in the same form as a draw.
    fn observed(&self) -> Self::Draw;

    /// One sample from the null.
    fn draw(&self, rng: &mut Rng) -> Self::Draw;
}

/// What a statistic's closure may return: an `f64`, an array or `Vec` of them, or a `Result` of
/// any of those. The run returns one [`Outcome`] for each number, in the same shape.
pub trait Statistic {
    /// [`Outcome`], or an array or `Vec` of them.
    type Outcomes;

    #[doc(hidden)]
    fn into_values(self) -> Result<Vec<f64>, StatisticError>;

    #[doc(hidden)]
    fn shape(outcomes: Vec<Outcome>) -> Self::Outcomes;
}

impl Statistic for f64 {
    type Outcomes = Outcome;

    fn into_values(self) -> Result<Vec<f64>, StatisticError> {
        Ok(vec![self])
    }

    fn shape(mut outcomes: Vec<Outcome>) -> Outcome {
        outcomes.remove(0)
    }
}

impl<const N: usize> Statistic for [f64; N] {
    type Outcomes = [Outcome; N];

    fn into_values(self) -> Result<Vec<f64>, StatisticError> {
        Ok(self.into())
    }

    fn shape(outcomes: Vec<Outcome>) -> [Outcome; N] {
        outcomes.try_into().expect("each value has one outcome")
    }
}

impl Statistic for Vec<f64> {
    type Outcomes = Vec<Outcome>;

    fn into_values(self) -> Result<Vec<f64>, StatisticError> {
        Ok(self)
    }

    fn shape(outcomes: Vec<Outcome>) -> Vec<Outcome> {
        outcomes
    }
}

impl<S: Statistic, E: Into<StatisticError>> Statistic for Result<S, E> {
    type Outcomes = S::Outcomes;

    fn into_values(self) -> Result<Vec<f64>, StatisticError> {
        self.map_err(Into::into)?.into_values()
    }

    fn shape(outcomes: Vec<Outcome>) -> S::Outcomes {
        S::shape(outcomes)
    }
}

/// How many draws to take, and from which seed. Each draw has a random stream of its own, so the
/// result does not depend on the number of threads.
///
/// See the [crate documentation](crate) for an example.
#[derive(Clone)]
#[must_use]
pub struct Trials<'a> {
    draws: usize,
    seed: u64,
    progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync + 'a>>,
}

impl<'a> Trials<'a> {
    /// `draws` draws, for a smallest possible p of `1 / (draws + 1)`.
    pub fn new(draws: usize, seed: u64) -> Self {
        Self { draws, seed, progress: None }
    }

    /// Reports the draws done and their total, after each.
    pub fn progress(self, report: impl Fn(usize, usize) + Send + Sync + 'a) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The number of draws.
    pub fn draws(&self) -> usize {
        self.draws
    }

    /// Evaluates `statistic` on the real data and on every draw, on all cores.
    ///
    /// # Errors
    /// If there are no draws, or `statistic` fails, gives NaN or infinity, or changes length.
    pub fn run<N: Null + Sync, S: Statistic>(
        &self,
        null: &N,
        statistic: impl Fn(&N::Draw) -> S + Sync,
    ) -> Result<S::Outcomes> {
        let done = Mutex::new(0);
        let evaluate = |draw| self.evaluate(null, &statistic, draw, &done);
        let observed = evaluate(None)?;
        let draws = (0..self.draws).into_par_iter().map(|draw| evaluate(Some(draw)));
        collect_outcomes(observed, draws.collect::<Result<_>>()?).map(S::shape)
    }

    /// Like [`Trials::run`], with the same draws, but one at a time on this thread: for a closure
    /// that holds a model, mutates something, or uses all the cores itself.
    pub fn run_in_turn<N: Null, S: Statistic>(
        &self,
        null: &N,
        mut statistic: impl FnMut(&N::Draw) -> S,
    ) -> Result<S::Outcomes> {
        let done = Mutex::new(0);
        let mut evaluate = |draw| self.evaluate(null, &mut statistic, draw, &done);
        let observed = evaluate(None)?;
        let draws = (0..self.draws).map(|draw| evaluate(Some(draw)));
        collect_outcomes(observed, draws.collect::<Result<_>>()?).map(S::shape)
    }

    /// What `make` gives for each of the draws that [`Trials::run`] would use, in order. This is for
    /// a statistic that is cheaper on many draws at once; [`Outcome::new`] takes its values.
    ///
    /// ```
    /// use conceptology_nulls::{Permutation, Trials};
    ///
    /// let (trials, null) = (Trials::new(9, 0), Permutation::all(5));
    /// let firsts = trials.map(&null, |order| order[0] as f64);
    /// assert_eq!(firsts, trials.run(&null, |order| order[0] as f64)?.draws());
    /// # Ok::<(), conceptology_nulls::Error>(())
    /// ```
    pub fn map<N: Null + Sync, T: Send>(
        &self,
        null: &N,
        make: impl Fn(&N::Draw) -> T + Sync,
    ) -> Vec<T> {
        (0..self.draws)
            .into_par_iter()
            .map(|draw| make(&null.draw(&mut create_rng_stream(self.seed, draw as u64))))
            .collect()
    }

    fn evaluate<N: Null, S: Statistic>(
        &self,
        null: &N,
        statistic: impl FnOnce(&N::Draw) -> S,
        draw: Option<usize>,
        done: &Mutex<usize>,
    ) -> Result<Vec<f64>> {
        let data = match draw {
            Some(draw) => null.draw(&mut create_rng_stream(self.seed, draw as u64)),
            None => null.observed(),
        };
        let fail = |cause| Error::Statistic { draw, cause };
        let values = statistic(&data).into_values().map_err(fail)?;
        if let Some(value) = values.iter().find(|value| !value.is_finite()) {
            return Err(fail(format!("the statistic returned {value}").into()));
        }
        if let (Some(_), Some(report), Ok(mut done)) = (draw, &self.progress, done.lock()) {
            *done += 1;
            report(*done, self.draws);
        }
        Ok(values)
    }
}

/// One of the independent random streams of a seed.
pub(crate) fn create_rng_stream(seed: u64, index: u64) -> Rng {
    let mut rng = Rng::seed_from_u64(seed);
    rng.set_stream(index);
    rng
}

fn collect_outcomes(observed: Vec<f64>, draws: Vec<Vec<f64>>) -> Result<Vec<Outcome>> {
    check_min_count("draws", draws.len(), 1)?;
    draws.iter().try_for_each(|draw| {
        check_same_count("the statistic's values", observed.len(), draw.len())
    })?;
    let outcome =
        |(index, &value)| Outcome::new(value, draws.iter().map(|draw| draw[index]).collect());
    observed.iter().enumerate().map(outcome).collect()
}
