//! Dividing items for fitting and testing, without dividing a group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use faer::{Mat, MatRef};
use rand::seq::SliceRandom;

use crate::linalg::create_rng;
use crate::{Result, check};

/// Items to fit on and items to test on. No group is on both sides.
///
/// ```
/// let documents = ["a", "a", "b", "b", "c", "c", "d", "d"];
/// let split = conceptology_geometry::Split::by_group(&documents, 0.25, 0)?;
/// assert_eq!((split.fit.len(), split.held_out.len()), (6, 2));
/// assert_eq!(documents[split.held_out[0]], documents[split.held_out[1]]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The indices to fit on, ascending.
    pub fit: Vec<usize>,
    /// The indices to test on, ascending.
    pub held_out: Vec<usize>,
}

impl Split {
    /// Holds out a random `share` of independent items.
    ///
    /// # Errors
    /// As [`Split::by_group`].
    pub fn random(items: usize, share: f64, seed: u64) -> Result<Self> {
        Self::by_group(&(0..items).collect::<Vec<_>>(), share, seed)
    }

    /// Holds out random whole groups, as near to `share` of the items as they allow.
    ///
    /// # Errors
    /// If there are fewer than 2 groups, or `share` is not between 0 and 1.
    pub fn by_group<T: Ord>(groups: &[T], share: f64, seed: u64) -> Result<Self> {
        check::in_range(
            "the held-out share",
            share,
            share > 0.0 && share < 1.0,
            "between 0 and 1",
        )?;
        let members = shuffle_groups(groups, seed);
        check::at_least("groups to split", members.len(), 2)?;
        let miss = |count: usize| (count as f64 - share * groups.len() as f64).abs();
        let mut held_out: Vec<usize> = Vec::new();
        for group in &members {
            let with_group = held_out.len() + group.len();
            if miss(with_group) < miss(held_out.len()) && with_group < groups.len() {
                held_out.extend(group);
            }
        }
        if held_out.is_empty() {
            held_out.extend(members.iter().min_by_key(|group| group.len()).into_iter().flatten());
        }
        Ok(Self::holding_out(held_out, groups.len()))
    }

    fn holding_out(mut held_out: Vec<usize>, items: usize) -> Self {
        held_out.sort_unstable();
        let fit = (0..items).filter(|item| held_out.binary_search(item).is_err()).collect();
        Self { fit, held_out }
    }
}

/// The splits of a cross-validation. Each item is held out once, with the rest of its group, and
/// each fold gets about the same share of both classes.
///
/// See [`ProbeTraining::cross_validate`](crate::ProbeTraining::cross_validate) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folds {
    splits: Vec<Split>,
}

impl Folds {
    /// `count` folds of independent items.
    ///
    /// # Errors
    /// As [`Folds::by_group`].
    pub fn random(labels: &[bool], count: usize, seed: u64) -> Result<Self> {
        Self::by_group(labels, &(0..labels.len()).collect::<Vec<_>>(), count, seed)
    }

    /// `count` folds of whole groups.
    ///
    /// # Errors
    /// If there are fewer than 2 folds or fewer groups than folds, or the lengths differ.
    pub fn by_group<T: Ord>(
        labels: &[bool],
        groups: &[T],
        count: usize,
        seed: u64,
    ) -> Result<Self> {
        check::same("the numbers of labels and group ids", labels.len(), groups.len())?;
        check::at_least("folds", count, 2)?;
        let mut members = shuffle_groups(groups, seed);
        check::at_least("groups for these folds", members.len(), count)?;
        members.sort_by_key(|group| Reverse(group.len()));
        let mut folds = vec![([0, 0], Vec::new()); count];
        for group in members {
            let positive = group.iter().filter(|&&item| labels[item]).count();
            let classes = [group.len() - positive, positive];
            // The fold that has least of what this group brings; of those, the smallest.
            let crowding = |fold: &&mut ([usize; 2], Vec<usize>)| {
                (fold.0[0] * classes[0] + fold.0[1] * classes[1], fold.1.len())
            };
            let fold = folds.iter_mut().min_by_key(crowding).expect("the fold count is at least 2");
            fold.0 = [fold.0[0] + classes[0], fold.0[1] + classes[1]];
            fold.1.extend(group);
        }
        let split = |(_, held_out)| Split::holding_out(held_out, labels.len());
        Ok(Self { splits: folds.into_iter().map(split).collect() })
    }

    /// One split for each fold.
    pub fn splits(&self) -> &[Split] {
        &self.splits
    }
}

fn shuffle_groups<T: Ord>(groups: &[T], seed: u64) -> Vec<Vec<usize>> {
    let mut members = group_indices_by_label(groups);
    members.shuffle(&mut create_rng(seed));
    members
}

/// The positions of each distinct label, in order of first appearance: renaming changes nothing.
pub(crate) fn group_indices_by_label<T: Ord>(labels: &[T]) -> Vec<Vec<usize>> {
    let mut by_label = BTreeMap::<&T, Vec<usize>>::new();
    labels.iter().zip(0..).for_each(|(label, item)| by_label.entry(label).or_default().push(item));
    let mut members: Vec<_> = by_label.into_values().collect();
    members.sort_unstable();
    members
}

/// The rows at `indices`, in that order.
///
/// ```
/// use conceptology_geometry::{faer::mat, select_rows};
///
/// assert_eq!(select_rows(mat![[1.0], [2.0], [3.0]].as_ref(), &[2, 0])?, mat![[3.0], [1.0]]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If an index is out of range.
pub fn select_rows(rows: MatRef<'_, f64>, indices: &[usize]) -> Result<Mat<f64>> {
    indices.iter().try_for_each(|&index| check::index("rows", index, rows.nrows()))?;
    let mut chosen = Mat::zeros(indices.len(), rows.ncols());
    for (column, values) in rows.col_iter().enumerate() {
        chosen
            .col_as_slice_mut(column)
            .iter_mut()
            .zip(indices)
            .for_each(|(entry, &row)| *entry = values[row]);
    }
    Ok(chosen)
}
