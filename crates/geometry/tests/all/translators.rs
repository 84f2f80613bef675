//! Translators recover planted maps, and their three kinds of mapping agree.

use conceptology_geometry::faer::Mat;
use conceptology_geometry::store::{Bundle, Precision, Provenance};
use conceptology_geometry::strategies::{cloud, planted_rotation, planted_scaled_rotation};
use conceptology_geometry::*;
use proptest::prelude::*;

use crate::{assert_close, assert_same_rows, build_proptest_config, draw_noise};

fn alignments() -> [Alignment; 6] {
    let (standard, raw) = (Alignment::default(), Alignment::raw());
    [
        standard,
        raw,
        raw.rank(2),
        standard.completed_from(3),
        Alignment::ridge_with_penalty(0.5),
        Alignment::ridge(),
    ]
}

fn linear_part(translator: &Translator) -> Result<Mat<f64>> {
    let width = translator.source_scaling().mean().ncols();
    translator.map_directions(Mat::<f64>::identity(width, width).as_ref())
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn the_raw_fit_recovers_a_planted_rotation(planted in planted_rotation(20..=40, 1..=12)) {
        let translator = Alignment::raw().fit(planted.source.as_ref(), planted.target.as_ref())?;
        assert_same_rows(&linear_part(&translator)?, &planted.map, 1e-9);
    }

    #[test]
    fn the_standardised_fit_recovers_a_planted_scale_rotate_scale(planted in planted_scaled_rotation(5..=40, 1..=12)) {
        let translator = Alignment::default().fit(planted.source.as_ref(), planted.target.as_ref())?;
        assert_same_rows(&linear_part(&translator)?, &planted.map, 1e-9);
        assert_same_rows(&translator.reverse().map_points(planted.target.as_ref())?, &planted.source, 1e-9);
    }

    #[test]
    fn a_probe_and_its_ported_copy_agree_under_an_exact_map(planted in planted_scaled_rotation(30..=40, 2..=12)) {
        let (source, target) = (planted.source.as_ref(), planted.target.as_ref());
        let labels: Vec<bool> = (0..source.nrows()).map(|item| item % 3 == 0).collect();
        let probe = ProbeTraining::logistic().fit(source, &labels)?;
        for alignment in [Alignment::default(), Alignment::ridge_with_penalty(1e-12)] {
            let ported = alignment.fit(source, target)?.map_probe(&probe)?;
            assert_close(&ported.scores(target)?, &probe.scores(source)?, 1e-8);
        }
    }

    #[test]
    fn points_directions_and_probes_are_one_map(a in cloud(12..=12, 2..=20), b in cloud(12..=12, 2..=20)) {
        let (x, v, y) = (draw_noise(3, a.ncols(), 1), draw_noise(3, a.ncols(), 2), draw_noise(3, b.ncols(), 3));
        let probe = Probe::new(v.row(0).iter().copied().collect(), 0.7)?;
        for alignment in alignments() {
            let map = alignment.fit(a.as_ref(), b.as_ref())?;
            let moved = map.map_points((&x + &v).as_ref())? - map.map_points(x.as_ref())?;
            assert_same_rows(&moved, &map.map_directions(v.as_ref())?, 1e-9);
            let brought_back = map.reverse().map_points(y.as_ref())?;
            assert_close(&map.map_probe(&probe)?.scores(y.as_ref())?, &probe.scores(brought_back.as_ref())?, 1e-9);
        }
    }

    #[test]
    fn the_undetermined_part_is_dropped_or_completed_from_the_seed(planted in planted_rotation(3..=8, 10..=16)) {
        let (source, target, width) = (planted.source.as_ref(), planted.target.as_ref(), planted.map.nrows());
        let dropped = Alignment::raw().fit(source, target)?;
        let completed = |seed| Alignment::raw().completed_from(seed).fit(source, target);
        prop_assert_eq!((dropped.rank(), completed(1)?.rank()), (source.nrows() - 1, width));
        prop_assert_eq!(completed(1)?, completed(1)?);
        let (one, other) = (linear_part(&completed(1)?)?, linear_part(&completed(2)?)?);
        prop_assert!((&one - &other).norm_max() > 0.01);
        assert_same_rows(&(&one * one.transpose()), &Mat::identity(width, width), 1e-9);
        assert_same_rows(&completed(1)?.map_points(source)?, &planted.target, 1e-9);

        // What the dropping translator carries of a direction is what the pairs determine.
        let direction = draw_noise(1, width, 4);
        let carried = dropped.map_directions(direction.as_ref())?.norm_l2() / direction.norm_l2();
        let (partial, whole) = (dropped.span_audit(direction.row(0))?, completed(1)?.span_audit(direction.row(0))?);
        let found = [partial.determined_energy, partial.lift_back_fidelity, whole.determined_energy, whole.lift_back_fidelity];
        assert_close(&found, &[carried * carried, carried, carried * carried, 1.0], 1e-9);
    }

    #[test]
    fn moments_in_any_batches_fit_as_all_the_rows_do(
        a in cloud(25..=25, 2..=30), b in cloud(25..=25, 2..=30), cut in 0..=25usize,
    ) {
        let mut halves = [0, 1].map(|_| Moments::new(a.ncols(), b.ncols()));
        for row in 0..cut {
            halves[0].add(a.subrows(row, 1), b.subrows(row, 1))?;
        }
        halves[1].add(a.subrows(cut, 25 - cut), b.subrows(cut, 25 - cut))?;
        let [mut moments, rest] = halves;
        moments.merge(&rest)?;
        prop_assert_eq!(moments.pairs(), 25);
        for alignment in [Alignment::default(), Alignment::raw().rank(2), Alignment::ridge_with_penalty(0.5)] {
            let expected = alignment.fit(a.as_ref(), b.as_ref())?.map_points(a.as_ref())?;
            assert_same_rows(&alignment.fit_moments(&moments)?.map_points(a.as_ref())?, &expected, 1e-7);
        }
    }

    #[test]
    fn refitting_equals_fitting_reordered_rows(
        a in cloud(9..=9, 2..=14), b in cloud(9..=9, 2..=14), order in Just(Vec::from_iter(0..9)).prop_shuffle(),
    ) {
        let expected = Alignment::default().fit(a.as_ref(), select_rows(b.as_ref(), &order)?.as_ref())?;
        let found = Alignment::default().pair(a.as_ref(), b.as_ref())?.refit(&order)?;
        assert_same_rows(&linear_part(&found)?, &linear_part(&expected)?, 1e-7);
    }

    #[test]
    fn a_shared_space_joins_rotated_copies_of_any_width(planted in planted_rotation(20..=30, 2..=8)) {
        let (source, target) = (planted.source.as_ref(), planted.target.as_ref());
        let padded = faer::concat![[Mat::<f64>::zeros(source.nrows(), 3), target * 5.0]];
        let space = Alignment::raw().fit_shared(&[source, target, padded.as_ref()])?;
        assert_close(&[space.agreement()], &[1.0], 1e-9);
        assert_same_rows(&space.embed(2, padded.as_ref())?, &space.embed(0, source)?, 1e-9);
        assert_same_rows(&space.translator(0, 2)?.map_points(source)?, &padded, 1e-9);
    }
}

#[test]
fn moments_lose_nothing_to_a_large_offset() -> Result<()> {
    let (a, b) = (draw_noise(200, 4, 1), draw_noise(200, 4, 1) + draw_noise(200, 4, 2));
    let far = &a + Mat::from_fn(200, 4, |_, _| 1e8);
    let mut moments = Moments::new(4, 4);
    (0..4).try_for_each(|batch| {
        moments.add(far.subrows(50 * batch, 50), b.subrows(50 * batch, 50))
    })?;
    let expected = linear_part(&Alignment::default().fit(a.as_ref(), b.as_ref())?)?;
    assert_same_rows(&linear_part(&Alignment::default().fit_moments(&moments)?)?, &expected, 1e-6);
    Ok(())
}

#[test]
fn ridge_from_moments_picks_a_penalty_near_the_leave_one_out_one() -> Result<()> {
    let a = draw_noise(300, 40, 1);
    for noise_level in [0.3, 3.0] {
        let b = &a * draw_noise(40, 30, 2) * 0.2 + draw_noise(300, 30, 3) * noise_level;
        let mut moments = Moments::new(40, 30);
        moments.add(a.as_ref(), b.as_ref())?;
        let exact = Alignment::ridge().fit(a.as_ref(), b.as_ref())?.penalty().unwrap();
        assert_close(
            &[Alignment::ridge().fit_moments(&moments)?.penalty().unwrap()],
            &[exact],
            1e-9,
        );
    }
    Ok(())
}

#[test]
fn every_kind_of_translator_survives_its_file() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("translator.safetensors");
    let parallel = |width, seed| {
        Parallel::new([
            ("zho.CN", draw_noise(8, width, seed)),
            ("eng", draw_noise(8, width, seed + 1)),
        ])
    };
    for alignment in alignments() {
        let fitted = alignment.fit_parallel(&parallel(10, 1)?, &parallel(12, 3)?)?;
        let fitted = fitted.with_provenance(Provenance::new().with("source.model", "tiny"));
        for translator in [fitted.in_language("eng")?, fitted.reverse(), fitted] {
            translator.save(&path)?;
            assert_eq!(Translator::load(&path)?, translator);
        }
    }
    Ok(())
}

#[test]
fn a_file_whose_parts_do_not_fit_is_refused() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("translator.safetensors");
    Alignment::default()
        .completed_from(0)
        .fit(draw_noise(8, 3, 1).as_ref(), draw_noise(8, 4, 2).as_ref())?
        .save(&path)?;
    let good = Bundle::load(&path)?;
    for name in good.names() {
        let (rows, columns) = good.clone().take(&name)?.shape();
        for wrong in
            [draw_noise(rows, columns + 1, 0), Mat::from_fn(rows, columns, |_, _| f64::NAN)]
        {
            let mut bundle = good.clone();
            bundle.insert(&name, wrong);
            bundle.save(&path, Precision::F64)?;
            assert!(matches!(Translator::load(&path), Err(Error::BadFile { .. })), "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_narrower_target_gets_the_right_gain_and_an_honest_audit() -> Result<()> {
    // Uncorrelated columns, of which the target holds the first two.
    let source = Mat::from_fn(16, 4, |i, j| (i >> j & 1) as f64 * (j + 1) as f64);
    let (source, target) = (source.as_ref(), source.subcols(0, 2));
    let through_shared = Alignment::default().fit_shared(&[source, target])?.translator(0, 1)?;
    let direct = [Alignment::default(), Alignment::raw(), Alignment::ridge_with_penalty(1e-12)]
        .map(|way| way.fit(source, target).unwrap());
    for translator in direct.into_iter().chain([through_shared]) {
        assert_same_rows(&translator.map_points(source)?, &target.to_owned(), 1e-9);
        let audit = translator.span_audit(faer::row![0.0, 0.0, 0.0, 1.0].as_ref())?;
        assert_close(&[audit.determined_energy, audit.lift_back_fidelity], &[0.0, 0.0], 1e-9);
    }
    Ok(())
}

#[test]
fn replacing_the_rotation_changes_that_alone() -> Result<()> {
    let translator =
        Alignment::default().fit(draw_noise(20, 4, 1).as_ref(), draw_noise(20, 6, 2).as_ref())?;
    assert_eq!(translator.with_rotation(translator.rotation()?)?, translator);
    let negated = translator.with_rotation((-translator.rotation()?).as_ref())?;
    assert_same_rows(&linear_part(&negated)?, &-linear_part(&translator)?, 1e-12);
    Ok(())
}

#[test]
fn moments_survive_their_file() -> Result<()> {
    let (directory, mut moments) = (tempfile::tempdir().unwrap(), Moments::new(3, 5));
    moments.add(draw_noise(9, 3, 1).as_ref(), draw_noise(9, 5, 2).as_ref())?;
    moments.save(directory.path().join("moments"))?;
    assert_eq!(Moments::load(directory.path().join("moments"))?, moments);
    Ok(())
}

#[test]
fn the_top_share_under_any_order_is_that_of_the_full_ranking() -> Result<()> {
    // Held-out rows come in twos, which are far apart, too close for a rough rotation, or equal.
    for gap in [1.0, 1e-4, 1e-6, 0.0] {
        let rows = |seed| {
            let (shared, own, apart) =
                (draw_noise(160, 9, 1), draw_noise(160, 9, seed), draw_noise(160, 9, seed + 9));
            Mat::from_fn(160, 9, |i, j| {
                let twin = if i < 60 { i } else { i / 2 * 2 };
                shared[(twin, j)] + 0.5 * own[(twin, j)] + gap * apart[(i, j)]
            })
        };
        let (a, b) = (rows(2), rows(3));
        let ((a_fit, a_test), (b_fit, b_test)) = (a.split_at_row(60), b.split_at_row(60));
        for alignment in alignments() {
            let pairs = alignment.pair(a_fit, b_fit)?;
            let held_out = pairs.clone().holding_out(a_test, b_test)?;
            for step in [1, 7, 11, 13] {
                let order = Vec::from_iter((0..60).map(|pair| pair * step % 60));
                let plainly = pairs.refit(&order)?.retrieval(a_test, b_test)?;
                for k in [0, 1, 2, 5, 40, 100, usize::MAX] {
                    assert_eq!(held_out.top_reordered(k, &order)?, plainly.top(k), "{gap}, {k}");
                }
            }
        }
    }
    Ok(())
}
