//! Random matrices. Each is computed on one thread, so that its bits never depend on how many
//! there are; the trial runner spreads whole draws over the cores.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::householder::apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Accum, Conj, Mat, Par};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::Rng;

pub(crate) fn draw_gaussian(rows: usize, columns: usize, rng: &mut Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

/// Subtracts each column's mean, and returns the means.
pub(crate) fn centre(matrix: &mut Mat<f64>) -> Vec<f64> {
    let columns = 0..matrix.ncols();
    let centre_column = |index| {
        let column = matrix.col_as_slice_mut(index);
        // Measured from the first value, so that a constant column becomes exactly zero.
        let first = column[0];
        let mean =
            first + column.iter().map(|value| value - first).sum::<f64>() / column.len() as f64;
        column.iter_mut().for_each(|value| *value -= mean);
        mean
    };
    columns.map(centre_column).collect()
}

/// The Q of a tall matrix's QR decomposition, with the signs that make R's diagonal positive.
/// For a Gaussian matrix, that is uniform (Haar) over matrices with orthonormal columns.
pub(crate) fn orthonormalise(mut matrix: Mat<f64>) -> Mat<f64> {
    let (rows, columns) = matrix.shape();
    let block = recommended_block_size::<f64>(rows, columns);
    let mut factors = Mat::zeros(block, columns);
    let need = qr_in_place_scratch::<f64>(rows, columns, block, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    qr_in_place(matrix.as_mut(), factors.as_mut(), Par::Seq, stack, Default::default());
    let mut q =
        Mat::from_fn(rows, columns, |i, j| if i == j { matrix[(i, i)].signum() } else { 0.0 });
    reflect(matrix.as_ref(), factors.as_ref(), Conj::No, q.as_mut(), Par::Seq, stack);
    q
}

/// `R⁻¹ right`, for the R of [`orthonormalise`], so that `gaussian` times it is `Q right` at a third
/// of the work. `None` unless `gaussian` is so tall that it is surely well conditioned.
pub(crate) fn solve_by_r(gaussian: &Mat<f64>, right: &Mat<f64>) -> Option<Mat<f64>> {
    let (rows, columns) = gaussian.shape();
    if rows < columns + columns / 4 + 20 {
        return None;
    }
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let (mut factor, mut solved) = (Mat::zeros(columns, columns), right.clone());
    triangular::matmul(
        &mut factor,
        lower,
        Accum::Replace,
        gaussian.transpose(),
        full,
        gaussian,
        full,
        1.0,
        Par::Seq,
    );
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(columns, Par::Seq, Default::default()));
    cholesky_in_place(
        factor.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    )
    .ok()?;
    solve_upper_triangular_in_place(factor.transpose(), solved.as_mut(), Par::Seq);
    Some(solved)
}

/// A uniformly random matrix whose rows or columns, whichever are fewer, are orthonormal.
pub(crate) fn draw_haar(rows: usize, columns: usize, rng: &mut Rng) -> Mat<f64> {
    let tall = orthonormalise(draw_gaussian(rows.max(columns), rows.min(columns), rng));
    if rows >= columns { tall } else { tall.transpose().to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_way_for_a_tall_matrix_agrees_with_qr() {
        let rng = &mut crate::trials::create_rng_stream(0, 0);
        for (rows, columns) in [(21, 1), (45, 20), (270, 200)] {
            let (tall, right) = (draw_gaussian(rows, columns, rng), draw_gaussian(columns, 7, rng));
            let short = &tall * solve_by_r(&tall, &right).unwrap();
            assert!((short - orthonormalise(tall) * right).norm_max() < 1e-12);
        }
        assert_eq!(solve_by_r(&draw_gaussian(21, 20, rng), &draw_gaussian(20, 7, rng)), None);
    }
}
