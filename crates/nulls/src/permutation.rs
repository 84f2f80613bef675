//! Nulls that break the pairing of items.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;

use crate::error::{check_min_count, check_values};
use crate::{Error, Null, Result, Rng};

/// Reorders items. A draw is an `order`: position `i` is paired with item `order[i]`.
///
/// ```
/// use conceptology_nulls::{Null, Permutation, Rng, rand::SeedableRng};
///
/// let null = Permutation::within(&["short", "long", "short", "long"])?;
/// let order = null.draw(&mut Rng::seed_from_u64(0));
/// assert!(order[0] == 0 || order[0] == 2);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Permutation {
    items: usize,
    /// Within a class, units of equal size are exchanged.
    classes: Vec<Class>,
}

#[derive(Clone, Debug)]
struct Class {
    members: Vec<usize>,
    unit: usize,
}

impl Permutation {
    /// Any order of `items` items.
    pub fn all(items: usize) -> Self {
        Self { items, classes: vec![Class { members: (0..items).collect(), unit: 1 }] }
    }

    /// Items are exchanged only with others of the same stratum.
    ///
    /// # Errors
    /// If most items are alone in their stratum, which would leave the test with no power.
    pub fn within<T: Ord>(strata: &[T]) -> Result<Self> {
        let classes =
            group_indices_by_label(strata).into_iter().map(|members| Class { members, unit: 1 });
        Self::from_classes(strata.len(), classes.collect(), "most items are alone in their stratum")
    }

    /// Items are exchanged only with those nearest in `values`, such as length: the items are
    /// sorted and cut into strata of up to `size`, with equal values always together. Wide strata let
    /// the values leak through; for several hundred items, 10 is narrow enough. A draw leaves about
    /// one item of each stratum in place, so its mean keeps that share of any true effect.
    ///
    /// # Errors
    /// If a value is not finite, or there are fewer than 2 items or `size` is below 2.
    pub fn within_nearest(values: &[f64], size: usize) -> Result<Self> {
        check_values(values)?;
        check_min_count("items in a stratum", size.min(values.len()), 2)?;
        let mut sorted: Vec<usize> = (0..values.len()).collect();
        sorted.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        let (mut strata, mut stratum, mut filled) = (vec![0; values.len()], 0, 0);
        for equal in sorted.chunk_by(|&a, &b| values[a] == values[b]) {
            if filled + equal.len() > size {
                (stratum, filled) = (stratum + 1, 0);
            }
            equal.iter().for_each(|&item| strata[item] = stratum);
            filled += equal.len();
        }
        Self::within(&strata)
    }

    /// Whole groups, such as documents, are exchanged with groups of the same size and keep their
    /// inner order. Use it when the items of a group are not independent.
    ///
    /// # Errors
    /// If most items are in groups of a size that no other has; cut the groups to a common size.
    pub fn by_groups<T: Ord>(groups: &[T]) -> Result<Self> {
        let mut by_size = BTreeMap::<usize, Vec<usize>>::new();
        for group in group_indices_by_label(groups) {
            by_size.entry(group.len()).or_default().extend(group);
        }
        let classes = by_size.into_iter().map(|(unit, members)| Class { members, unit });
        Self::from_classes(
            groups.len(),
            classes.collect(),
            "most items are in groups that share their size with no other",
        )
    }

    fn from_classes(items: usize, classes: Vec<Class>, reason: &'static str) -> Result<Self> {
        let fixed_count: usize = classes
            .iter()
            .filter(|class| class.members.len() == class.unit)
            .map(|class| class.unit)
            .sum();
        if items == 0 || 2 * fixed_count > items {
            return Err(Error::NothingToShuffle { reason });
        }
        Ok(Self { items, classes })
    }
}

impl Null for Permutation {
    type Draw = Vec<usize>;

    fn observed(&self) -> Vec<usize> {
        (0..self.items).collect()
    }

    fn draw(&self, rng: &mut Rng) -> Vec<usize> {
        let mut order = vec![0; self.items];
        for Class { members, unit } in &self.classes {
            let mut units: Vec<&[usize]> = members.chunks(*unit).collect();
            units.shuffle(rng);
            for (&position, &item) in members.iter().zip(units.into_iter().flatten()) {
                order[position] = item;
            }
        }
        order
    }
}

/// The positions that hold each distinct label.
pub(crate) fn group_indices_by_label<T: Ord>(labels: &[T]) -> Vec<Vec<usize>> {
    let mut members = BTreeMap::<&T, Vec<usize>>::new();
    for (position, label) in labels.iter().enumerate() {
        members.entry(label).or_default().push(position);
    }
    members.into_values().collect()
}
