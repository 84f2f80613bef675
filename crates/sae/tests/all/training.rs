//! Training on rows made from a known dictionary.

use conceptology_sae::faer::Mat;
use conceptology_sae::{Dictionary, Matching, Sae, Scores, Training};

use crate::{assert_close, assert_error_contains, dictionary, draw_noise, run_on_threads};

const WIDTH: usize = 48;
const FEATURES: usize = 128;
const ACTIVE: usize = 4;

/// Each row is a few planted directions and a little noise, far from the origin and from unit scale.
fn planted(count: usize) -> (Dictionary, Mat<f32>) {
    let truth = dictionary(&draw_noise(FEATURES, WIDTH, 1));
    let (choices, sizes) = (draw_noise(count, ACTIVE, 2), draw_noise(count, ACTIVE, 3));
    let (jitter, offset) = (draw_noise(count, WIDTH, 4), draw_noise(1, WIDTH, 5));
    let rows = Mat::from_fn(count, WIDTH, |i, j| {
        let part = |slot| {
            let feature = ((choices[(i, slot)] + 1.0) / 2.0 * FEATURES as f32) as usize;
            (1.0 + sizes[(i, slot)] / 2.0) * truth.directions()[(feature, j)]
        };
        40.0 * ((0..ACTIVE).map(part).sum::<f32>() + 0.02 * jitter[(i, j)] + offset[(0, j)])
    });
    (truth, rows)
}

fn recovery(truth: &Dictionary, sae: &Sae) -> Scores {
    Matching::new().cosine(truth, &sae.dictionary()).unwrap().forward().scores()
}

fn streamed(training: Training, rows: &Mat<f32>, block: usize) -> Sae {
    let mut trainer = training.start(rows.ncols()).unwrap();
    for start in (0..rows.nrows()).step_by(block) {
        trainer.push(rows.subrows(start, block.min(rows.nrows() - start))).unwrap();
    }
    trainer.finish().unwrap()
}

#[test]
fn a_planted_dictionary_is_recovered() {
    let (truth, rows) = planted(22_000);
    let (fit, held_out) = rows.split_at_row(20_000);
    let mut last = None;
    let training = Training::top_k(FEATURES, ACTIVE).batch_size(192);
    let sae = training.fit_with_progress(fit, 8, |progress| last = Some(progress)).unwrap();
    let median = recovery(&truth, &sae).median();
    assert!(median >= 0.99, "{median}");

    // The scaling is folded into the weights without loss.
    let (evaluation, last) = (sae.evaluate(held_out).unwrap(), last.unwrap());
    assert!(evaluation.unexplained_variance < 0.15, "{evaluation:?}");
    assert_close(
        &[evaluation.unexplained_variance],
        &[last.unexplained_variance],
        0.03,
        "variance",
    );
    assert_eq!((last.tokens, sae.origin().training_tokens), (160_000, Some(160_000)));
}

#[test]
fn a_stream_recovers_it_too_and_is_saved_with_its_length() {
    let (truth, rows) = planted(150_000);
    let training = Training::top_k(FEATURES, ACTIVE).batch_size(192).buffer_rows(8192);
    let sae = streamed(training, &rows, 1000).trained_on("some/model", 3);
    let median = recovery(&truth, &sae).median();
    assert!(median >= 0.95, "{median}");

    let directory = tempfile::tempdir().unwrap();
    sae.save(&directory).unwrap();
    let origin = Sae::load(&directory).unwrap().origin().clone();
    assert_eq!((origin.block(), origin.training_tokens), (Some(3), Some(150_000)));
}

#[test]
fn the_seed_matters_and_threads_and_block_sizes_do_not() {
    let (_, rows) = planted(3000);
    let training = Training::top_k(1100, 8).batch_size(300).buffer_rows(700).dead_after(300);
    let sae = run_on_threads(1, || streamed(training, &rows, 3000));
    assert_eq!(sae, run_on_threads(4, || streamed(training, &rows, 7)));
    assert_ne!(sae, streamed(training.seed(1), &rows, 3000));
    let fit = |threads| run_on_threads(threads, || training.fit(rows.as_ref(), 2).unwrap());
    assert_eq!(fit(1), fit(3));
}

#[test]
fn dead_features_are_restarted_where_they_are_needed() {
    // The rows begin in one corner of the space, which leaves most features with nothing to do.
    let truth = dictionary(&draw_noise(64, WIDTH, 6));
    let rows = Mat::from_fn(60_000, WIDTH, |i, j| {
        let directions = if i < 15_000 { 4 } else { 64 };
        (1 + i % 3) as f32 * truth.directions()[(i % directions, j)]
    });
    let outcome = |training: Training| {
        let sae = streamed(training.batch_size(96).buffer_rows(4096), &rows, 1000);
        sae.evaluate(rows.subrows(50_000, 10_000)).unwrap()
    };
    let training = Training::top_k(64, 1);
    let (restarted, left_alone) = (outcome(training), outcome(training.dead_after(u64::MAX)));
    let both = format!("{restarted:?} against {left_alone:?}");
    assert!(restarted.dead_features < left_alone.dead_features / 2, "{both}");
    assert!(restarted.unexplained_variance < left_alone.unexplained_variance / 2.0, "{both}");
}

#[test]
fn bad_settings_and_rows_are_named() {
    let (rows, training) = (draw_noise(20, 4, 0), Training::top_k(8, 2));
    let fit = |training: Training| training.fit(rows.as_ref(), 1);
    assert_error_contains(fit(Training::top_k(8, 9)), "k is 9");
    assert_error_contains(fit(Training::top_k(8, 0)), "k is 0");
    assert_error_contains(fit(Training::top_k(usize::MAX, 1)), "at most 2^34");
    assert_error_contains(fit(training.batch_size(0)), "tokens in a batch");
    assert_error_contains(fit(training.learning_rate(f32::NAN)), "learning rate is NaN");
    assert_error_contains(training.fit(rows.as_ref(), 0), "too few epochs");
    assert_error_contains(training.fit(Mat::ones(20, 4).as_ref(), 1), "no variation");
    assert_error_contains(training.start(4).unwrap().finish(), "too few rows");

    let mut trainer = training.batch_size(usize::MAX).start(4).unwrap();
    assert_error_contains(trainer.push(draw_noise(3, 5, 0).as_ref()), "4 and 5");
    assert_error_contains(trainer.push(Mat::full(3, 4, f32::NAN).as_ref()), "NaN");
    trainer.push(rows.as_ref()).unwrap();
    assert_eq!(trainer.finish().unwrap().origin().training_tokens, Some(20));
}
