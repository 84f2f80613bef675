//! k-means, and the silhouette of any clustering.

use std::fmt;

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linalg::{
    compute_column_means, compute_squared_row_norms, create_rng, matmul, subtract_row,
};
use crate::split::group_indices_by_label;
use crate::{Error, Result, Similarity, check, select_rows};

const MAX_ITERATION_COUNT: usize = 300;

/// Settings for k-means: Lloyd's algorithm from k-means++ starts, keeping the best of several.
///
/// ```
/// use conceptology_geometry::{KMeans, Similarity, faer::mat};
///
/// let rows = mat![[0.0], [1.0], [10.0], [11.0]];
/// let clustering = KMeans::new(2, 0).fit(rows.as_ref())?;
/// assert_eq!(clustering.inertia, 1.0);
/// assert!(Similarity::euclidean(rows.as_ref())?.silhouette(&clustering.labels)? > 0.89);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct KMeans {
    clusters: usize,
    seed: u64,
    restarts: usize,
}

/// The result of [`KMeans`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Clustering {
    /// Each row's cluster.
    pub labels: Vec<usize>,
    /// Each cluster's mean.
    pub centres: Vec<Vec<f64>>,
    /// The sum of squared distances from rows to their centres.
    pub inertia: f64,
}

impl KMeans {
    /// `clusters` clusters, from 10 random starts.
    pub fn new(clusters: usize, seed: u64) -> Self {
        Self { clusters, seed, restarts: 10 }
    }

    /// Sets the number of random starts.
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts, ..self }
    }

    /// # Errors
    /// If there are fewer distinct rows than clusters, no clusters or starts, or a value is not finite.
    pub fn fit(&self, rows: MatRef<'_, f64>) -> Result<Clustering> {
        check::at_least("clusters", self.clusters, 1)?;
        check::at_least("restarts", self.restarts, 1)?;
        check::matrix(rows, self.clusters)?;
        let cloud = CentredRows::new(rows);
        let attempt = |restart: usize| {
            Ok(cloud.refine(cloud.draw_initial_centres(self.clusters, self.seed, restart)?))
        };
        let attempts: Vec<Clustering> =
            (0..self.restarts).into_par_iter().map(attempt).collect::<Result<_>>()?;
        Ok(attempts
            .into_iter()
            .min_by(|a, b| a.inertia.total_cmp(&b.inertia))
            .expect("restarts is at least 1"))
    }

    /// Runs Lloyd's algorithm from the given centres. One that attracts no rows stays where it is.
    ///
    /// # Errors
    /// If there are no rows or centres, the widths differ, or a value is not finite.
    pub fn fit_from(rows: MatRef<'_, f64>, centres: MatRef<'_, f64>) -> Result<Clustering> {
        check::matrix(rows, 1)?;
        check::at_least("clusters", centres.nrows(), 1)?;
        check::of_width(centres, rows.ncols())?;
        let cloud = CentredRows::new(rows);
        Ok(cloud.refine(subtract_row(centres, cloud.mean.as_ref())))
    }
}

/// Centred, so that distances from dot products do not cancel.
struct CentredRows {
    rows: Mat<f64>,
    mean: faer::Row<f64>,
}

impl CentredRows {
    fn new(rows: MatRef<'_, f64>) -> Self {
        let mean = compute_column_means(rows);
        Self { rows: subtract_row(rows, mean.as_ref()), mean }
    }

    /// k-means++: each centre is a row, drawn by its squared distance from the centres so far.
    fn draw_initial_centres(&self, clusters: usize, seed: u64, restart: usize) -> Result<Mat<f64>> {
        let mut rng = create_rng(seed);
        rng.set_stream(restart as u64);
        let mut chosen = vec![rng.random_range(0..self.rows.nrows())];
        let mut nearest = vec![f64::INFINITY; self.rows.nrows()];
        while chosen.len() < clusters {
            let squares =
                self.squared_distances(|_, column| self.rows[(chosen[chosen.len() - 1], column)]);
            nearest
                .iter_mut()
                .zip(squares)
                .for_each(|(nearest, square)| *nearest = nearest.min(square));
            let too_few =
                |_| Error::TooFew { what: "distinct rows", found: chosen.len(), needed: clusters };
            chosen.push(rng.sample(WeightedIndex::new(&nearest).map_err(too_few)?));
        }
        select_rows(self.rows.as_ref(), &chosen)
    }

    fn refine(&self, mut centres: Mat<f64>) -> Clustering {
        let mut labels = self.nearest(centres.as_ref());
        for _ in 0..MAX_ITERATION_COUNT {
            let mut counts = vec![0.0; centres.nrows()];
            labels.iter().for_each(|&label| counts[label] += 1.0);
            let share =
                |cluster, row| if labels[row] == cluster { 1.0 / counts[cluster] } else { 0.0 };
            let means = matmul(
                Mat::from_fn(counts.len(), labels.len(), share).as_ref(),
                self.rows.as_ref(),
            );
            for cluster in (0..counts.len()).filter(|&cluster| counts[cluster] > 0.0) {
                centres.row_mut(cluster).copy_from(means.row(cluster));
            }
            let previous = std::mem::replace(&mut labels, self.nearest(centres.as_ref()));
            if previous == labels {
                break;
            }
        }
        let inertia =
            self.squared_distances(|row, column| centres[(labels[row], column)]).iter().sum();
        let centres =
            centres.row_iter().map(|centre| (centre + &self.mean).iter().copied().collect());
        Clustering { centres: centres.collect(), labels, inertia }
    }

    fn nearest(&self, centres: MatRef<'_, f64>) -> Vec<usize> {
        let (products, squares) =
            (matmul(self.rows.as_ref(), centres.transpose()), compute_squared_row_norms(centres));
        let nearest = |row| {
            let cost = |cluster: usize| squares[cluster] - 2.0 * products[(row, cluster)];
            let best = (0..squares.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0);
            // Far from the origin those costs cancel, so near ties are measured directly.
            let is_rival = |&cluster: &usize| {
                cost(cluster) - cost(best) <= 1e-12 * (squares[cluster] + squares[best])
            };
            let distance = |cluster| (self.rows.row(row) - centres.row(cluster)).norm_l2();
            (0..squares.len())
                .filter(is_rival)
                .min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
                .unwrap_or(best)
        };
        (0..self.rows.nrows()).map(nearest).collect()
    }

    /// Each row's squared distance from the point whose coordinates `point(row, column)` gives.
    fn squared_distances(&self, point: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let mut squares = vec![0.0; self.rows.nrows()];
        for column in 0..self.rows.ncols() {
            for (row, (square, value)) in
                squares.iter_mut().zip(self.rows.col_as_slice(column)).enumerate()
            {
                *square += (value - point(row, column)).powi(2);
            }
        }
        squares
    }
}

impl fmt::Display for Clustering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} clusters of {} rows, inertia {:.4e}",
            self.centres.len(),
            self.labels.len(),
            self.inertia
        )
    }
}

impl Similarity {
    /// The mean silhouette of a clustering, from -1 to 1. An item alone in its cluster scores 0.
    ///
    /// A lopsided cloud with no clusters scores well above 0, so compare with an anisotropy null.
    ///
    /// # Errors
    /// If there is not one label for each item, there are fewer than 2 clusters, or a
    /// dissimilarity is negative.
    pub fn silhouette<T: Ord>(&self, labels: &[T]) -> Result<f64> {
        check::same("the numbers of items and labels", self.items(), labels.len())?;
        let smallest = self.dissimilarities().iter().copied().fold(0.0, f64::min);
        check::in_range("a dissimilarity", smallest, smallest >= 0.0, "at least 0")?;
        let members = group_indices_by_label(labels);
        check::at_least("clusters", members.len(), 2)?;
        let mut cluster_of = vec![0; labels.len()];
        for (cluster, items) in members.iter().enumerate() {
            items.iter().for_each(|&item| cluster_of[item] = cluster);
        }
        let mut sums = Mat::<f64>::zeros(members.len(), labels.len());
        for (i, row) in self.pairs.rows().enumerate() {
            for (distance, j) in row.iter().zip(i + 1..) {
                sums[(cluster_of[j], i)] += distance;
                sums[(cluster_of[i], j)] += distance;
            }
        }
        let score = |(item, &own): (usize, &usize)| {
            let others = (0..members.len()).filter(|&cluster| cluster != own);
            let outside =
                others.map(|cluster| sums[(cluster, item)] / members[cluster].len() as f64);
            let outside = outside.fold(f64::INFINITY, f64::min);
            let inside = sums[(own, item)] / (members[own].len() - 1).max(1) as f64;
            let defined = members[own].len() > 1 && inside.max(outside) > 0.0;
            if defined { (outside - inside) / inside.max(outside) } else { 0.0 }
        };
        Ok(cluster_of.iter().enumerate().map(score).sum::<f64>() / labels.len() as f64)
    }
}
