//! Finding rows that repeat, exactly or nearly.
//!
//! In a continuous distribution, the number of pairs within a radius grows at least in proportion
//! to the radius. Repeats show as a plateau in that count. A radius is a fraction of a side's mean
//! distance.

use faer::Mat;

use crate::similarity::representation::iterate_pairs;
use crate::split::group_indices_by_label;

/// Radii are binned on a logarithmic scale. Bin 0 holds exact repeats, and the last bin holds
/// every distance above the mean.
const BIN_COUNT: usize = 176;
const LOG_BIN_WIDTH: f64 = 0.04;
const LAST_BIN: usize = BIN_COUNT - 1;
/// On a plateau, the pair count grows more slowly than this power of the radius.
const MAX_PLATEAU_EXPONENT: f64 = 0.6;
/// Or it grows with at most this fraction of the power at some larger radius. In a single cloud of
/// points, the power only falls as the radius grows.
const MAX_EXPONENT_RATIO: f64 = 0.6;
/// Rows of one dimension reach lower powers than this by chance.
const MIN_LATER_EXPONENT: f64 = 2.5;
/// The share of the largest excess of jointly near pairs that repeats must account for.
const MIN_LOCAL_SHARE: f64 = 0.5;
/// Clusters whose median radius is under this are repeats, however few they are.
const TIGHT_RADIUS: f64 = 0.15;
/// A factor of 2 in radius.
const SERIES_MARGIN_BINS: usize = 17;
/// A factor of 1.5 in radius.
const GAP_BINS: usize = 10;
const MAX_CATEGORY_COUNT: usize = 12;

/// Whether `cluster_count` clusters of `row_count` rows in all are many items in a few categories.
pub(super) fn is_categorical(cluster_count: usize, row_count: usize) -> bool {
    cluster_count <= MAX_CATEGORY_COUNT && row_count >= cluster_count * cluster_count.max(6)
}

/// Which of the accepted radii defines the clusters.
#[derive(Clone, Copy, PartialEq)]
enum RadiusChoice {
    /// The smallest one with no pair in the next [`GAP_BINS`].
    BeforeFirstGap,
    Largest,
}

/// The row indices of each cluster of repeats, single rows included, in order of first appearance.
///
/// Clearly separated repeats are reduced to one row each before larger radii are tested. Otherwise
/// two items that are near by chance count once for each pair of their copies, and are merged.
pub(super) fn find_repeats(kernels: &[Mat<f64>; 2]) -> Vec<Vec<usize>> {
    let mut clusters = Vec::from_iter((0..kernels[0].nrows()).map(|row| vec![row]));
    while clusters.len() > 1 {
        let rows = Vec::from_iter(clusters.iter().map(|cluster| cluster[0]));
        let (first, second) =
            rayon::join(|| bin_distances(&kernels[0], &rows), || bin_distances(&kernels[1], &rows));
        let joint =
            PairBins::new(first.bins.iter().zip(&second.bins).map(|(a, b)| *a.max(b)).collect());
        let list_candidates = |choice| {
            let candidates = [
                find_joint_repeats(&joint, [&first, &second], rows.len(), choice),
                find_one_sided_repeats(&first, &second, rows.len(), choice),
                find_one_sided_repeats(&second, &first, rows.len(), choice),
            ];
            candidates.into_iter().flatten()
        };
        if let Some(links) = list_candidates(RadiusChoice::BeforeFirstGap).max_by_key(Vec::len) {
            clusters = merge_clusters(&clusters, &links);
        } else {
            let links = list_candidates(RadiusChoice::Largest).min_by_key(Vec::len);
            return links.map(|links| merge_clusters(&clusters, &links)).unwrap_or(clusters);
        }
    }
    clusters
}

/// Each entry of `links` has the indices of the `clusters` that become one.
fn merge_clusters(clusters: &[Vec<usize>], links: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let merge_rows = |indices: &Vec<usize>| {
        let mut rows = Vec::from_iter(indices.iter().flat_map(|&index| &clusters[index]).copied());
        rows.sort_unstable();
        rows
    };
    links.iter().map(merge_rows).collect()
}

/// Rows that are near on both sides, more often than chance allows.
fn find_joint_repeats(
    joint: &PairBins,
    [first, second]: [&PairBins; 2],
    row_count: usize,
    choice: RadiusChoice,
) -> Option<Vec<Vec<usize>>> {
    let pair_count = joint.bins.len() as f64;
    let compute_expected = |bin: usize| first.counts[bin] * second.counts[bin] / pair_count;
    let compute_excess = |bin: usize| joint.counts[bin] - compute_expected(bin);
    let max_excess = (0..BIN_COUNT).map(compute_excess).fold(0.0, f64::max);
    joint.find_clusters(row_count, choice, |bin| {
        let (count, expected) = (joint.counts[bin], compute_expected(bin));
        let deviance = compute_poisson_deviance(count, expected);
        // Two variables of a few levels each tie often, and their cross-table is the relation.
        let smaller_count = first.counts[bin].min(second.counts[bin]);
        let is_cross_table = joint.counts[0] == count
            && smaller_count > 0.1 * pair_count
            && count < 0.8 * smaller_count;
        // Clusters of few dimensions overlap and leave no plateau. But a real relation adds to the
        // excess at every radius, and repeats only at small ones.
        let is_excess_local = count > 3.0 * expected
            && deviance > 30.0
            && compute_excess(bin) > MIN_LOCAL_SHARE * max_excess;
        let is_excess = count > 1.3 * expected && deviance > 5.0;
        is_excess && !is_cross_table && (is_excess_local || joint.is_plateau(bin))
    })
}

/// Rows that repeat on one side and are merely closer than usual on the other, as with noisy
/// measurements of a repeated stimulus.
fn find_one_sided_repeats(
    side: &PairBins,
    other: &PairBins,
    row_count: usize,
    choice: RadiusChoice,
) -> Option<Vec<Vec<usize>>> {
    let pair_count = side.bins.len() as f64;
    let close_bins =
        side.bins.iter().zip(&other.bins).filter(|(_, other)| usize::from(**other) < LAST_BIN);
    let close_counts = count_cumulatively(close_bins.map(|(&bin, _)| bin));
    let close_share = other.counts[LAST_BIN - 1] / pair_count;
    side.find_clusters(row_count, choice, |bin| {
        let count = side.counts[bin];
        let deviation = (count * close_share * (1.0 - close_share)).sqrt();
        let is_closer = close_counts[bin] > count * close_share + 2.0 * deviation;
        // One-hot categories are equidistant, so merging them would leave no geometry to compare.
        let is_one_hot = side.counts[LAST_BIN - 1] == side.counts[0];
        count <= 0.1 * pair_count && is_closer && !is_one_hot && side.is_plateau(bin)
    })
}

/// A radius bin for each pair of rows, in the order of [`iterate_pairs`].
struct PairBins {
    bins: Vec<u8>,
    /// The number of pairs in each bin or a lower one.
    counts: [f64; BIN_COUNT],
}

impl PairBins {
    fn new(bins: Vec<u8>) -> Self {
        Self { counts: count_cumulatively(bins.iter().copied()), bins }
    }

    /// The clusters at a radius that `is_accepted`.
    fn find_clusters(
        &self,
        row_count: usize,
        choice: RadiusChoice,
        is_accepted: impl Fn(usize) -> bool,
    ) -> Option<Vec<Vec<usize>>> {
        let mut bins = Vec::from_iter((0..LAST_BIN).filter(|&bin| is_accepted(bin)));
        match choice {
            RadiusChoice::BeforeFirstGap => {
                bins.retain(|&bin| self.counts.get(bin + GAP_BINS) == Some(&self.counts[bin]));
            }
            RadiusChoice::Largest => bins.reverse(),
        }
        bins.dedup_by_key(|bin| self.counts[*bin]);
        bins.into_iter().find_map(|bin| {
            let clusters = self.link_rows(row_count, bin);
            let sizes = Vec::from_iter(clusters.iter().map(Vec::len).filter(|&size| size > 1));
            // Neighbours in a series link into a chain, in which most pairs are not near.
            let linked_pair_count: usize = sizes.iter().map(|size| size * (size - 1) / 2).sum();
            let is_chain = linked_pair_count as f64 > 2.5 * self.counts[bin];
            let is_tight = compute_radius(self.find_bin(self.counts[bin] / 2.0)) <= TIGHT_RADIUS;
            let are_categories = !is_tight && is_categorical(sizes.len(), sizes.iter().sum());
            let is_rejected =
                is_chain || are_categories || self.cuts_series(&clusters, row_count, bin);
            (!is_rejected).then_some(clusters)
        })
    }

    /// Whether consecutive rows of different clusters are nearly as close as those within one, as
    /// when the clusters are only stretches of a series.
    fn cuts_series(&self, clusters: &[Vec<usize>], row_count: usize, max_bin: usize) -> bool {
        let get_next_row_bin =
            |row: usize| usize::from(self.bins[row * (2 * row_count - row - 1) / 2]);
        let is_boundary = |rows: &[usize], row: usize| {
            row + 1 < row_count && rows.binary_search(&(row + 1)).is_err()
        };
        let mut boundary_bins = Vec::new();
        for rows in clusters {
            boundary_bins.extend(
                rows.iter()
                    .filter(|&&row| is_boundary(rows, row))
                    .map(|&row| get_next_row_bin(row)),
            );
        }
        let near_bin = self.find_bin(self.counts[max_bin]);
        let median_bin = self.find_bin(self.bins.len() as f64 / 2.0);
        let limit = near_bin.midpoint(median_bin).min(near_bin + SERIES_MARGIN_BINS);
        2 * boundary_bins.iter().filter(|&&bin| bin <= limit).count() > boundary_bins.len()
    }

    fn is_plateau(&self, bin: usize) -> bool {
        let count = self.counts[bin];
        if count == 0.0 {
            return false;
        }
        let widening = 1.15 + 1.0 / count;
        let wider_bin = bin + (widening.ln() / LOG_BIN_WIDTH).ceil() as usize;
        if wider_bin >= LAST_BIN {
            return false;
        }
        let compute_exponent = |start: usize| {
            let width = wider_bin - bin;
            (self.counts[start + width] / self.counts[start]).ln() / (width as f64 * LOG_BIN_WIDTH)
        };
        let later_starts = bin..LAST_BIN - (wider_bin - bin);
        let later_exponent = later_starts.map(compute_exponent).fold(0.0, f64::max);
        let exponent = compute_exponent(bin);
        let is_flat = exponent <= MAX_PLATEAU_EXPONENT
            || later_exponent >= MIN_LATER_EXPONENT
                && exponent <= MAX_EXPONENT_RATIO * later_exponent;
        // A few pairs leave gaps by chance, so they must also exceed the trend of the next pairs.
        is_flat
            && (count >= 100.0
                || compute_poisson_deviance(count, self.extrapolate_count(bin)) > 14.0)
    }

    /// The pair count at `bin` under the power law that larger radii follow.
    fn extrapolate_count(&self, bin: usize) -> f64 {
        let near_bin = self.find_bin(2.0 * self.counts[bin] + 5.0);
        let far_bin = self.find_bin(4.0 * self.counts[near_bin]);
        if near_bin == far_bin {
            return 0.0;
        }
        let growth =
            (self.counts[far_bin] / self.counts[near_bin]).ln() / (far_bin - near_bin) as f64;
        self.counts[near_bin] * (-growth * (near_bin - bin) as f64).exp()
    }

    /// The lowest bin whose cumulative count reaches `count`.
    fn find_bin(&self, count: f64) -> usize {
        self.counts.partition_point(|&cumulative| cumulative < count).min(LAST_BIN)
    }

    /// The connected components of the pairs up to `max_bin`, by union-find.
    fn link_rows(&self, row_count: usize, max_bin: usize) -> Vec<Vec<usize>> {
        fn find_root(parents: &mut [usize], mut row: usize) -> usize {
            while parents[row] != row {
                parents[row] = parents[parents[row]];
                row = parents[row];
            }
            row
        }
        let mut parents = Vec::from_iter(0..row_count);
        for ((i, j), &bin) in iterate_pairs(row_count).zip(&self.bins) {
            if usize::from(bin) <= max_bin {
                let root = find_root(&mut parents, i);
                parents[root] = find_root(&mut parents, j);
            }
        }
        group_indices_by_label(&Vec::from_iter(
            (0..row_count).map(|row| find_root(&mut parents, row)),
        ))
    }
}

fn bin_distances(kernel: &Mat<f64>, rows: &[usize]) -> PairBins {
    let size = rows.len();
    let squares = Vec::from_iter(rows.iter().map(|&row| kernel[(row, row)]));
    let compute_distance = |(i, j): (usize, usize)| {
        (squares[i] + squares[j] - 2.0 * kernel[(rows[j], rows[i])]).max(0.0).sqrt()
    };
    let pair_count = size * (size - 1) / 2;
    let mean_distance = iterate_pairs(size).map(compute_distance).sum::<f64>() / pair_count as f64;
    let compute_bin = |pair| {
        let radius = compute_distance(pair) / mean_distance;
        (LAST_BIN as f64 + radius.ln() / LOG_BIN_WIDTH).clamp(0.0, LAST_BIN as f64) as u8
    };
    PairBins::new(iterate_pairs(size).map(compute_bin).collect())
}

/// The lower edge of `bin`.
fn compute_radius(bin: usize) -> f64 {
    (-LOG_BIN_WIDTH * (LAST_BIN - bin) as f64).exp()
}

fn count_cumulatively(bins: impl Iterator<Item = u8>) -> [f64; BIN_COUNT] {
    let mut counts = [0.0; BIN_COUNT];
    bins.for_each(|bin| counts[usize::from(bin)] += 1.0);
    (1..BIN_COUNT).for_each(|bin| counts[bin] += counts[bin - 1]);
    counts
}

/// About the square of the z-score of an excess; 0 for a `count` that is not above `expected`.
fn compute_poisson_deviance(count: f64, expected: f64) -> f64 {
    if count <= expected { 0.0 } else { 2.0 * (count * (count / expected).ln() - count + expected) }
}
