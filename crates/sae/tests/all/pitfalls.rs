//! Faults that users of other SAE tools have reported.

use conceptology_sae::faer::{Mat, mat};
use conceptology_sae::{Loading, Matching, Sae, Training};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_close, draw_noise, fixture, flatten_matrix, write_saelens};

/// The encoder is the identity, and the decoder's rows lie along the axes with lengths 1 and 10.
fn two_features(mut config: Value, decoder_bias: [f32; 2]) -> TempDir {
    (config["d_in"], config["d_sae"]) = (2.into(), 2.into());
    write_saelens(
        config,
        &[
            ("W_enc", &[2, 2], &[1.0, 0.0, 0.0, 1.0]),
            ("W_dec", &[2, 2], &[1.0, 0.0, 0.0, 10.0]),
            ("b_enc", &[2], &[0.0, 0.0]),
            ("b_dec", &[2], &decoder_bias),
        ],
    )
}

fn with_sink_first(rows: &Mat<f32>, size: f32) -> Mat<f32> {
    Mat::from_fn(rows.nrows() + 1, rows.ncols(), |i, j| match i {
        0 => size * rows[(0, j)],
        _ => rows[(i - 1, j)],
    })
}

#[test]
fn an_old_topk_config_is_not_loaded_as_relu() {
    let sae = Sae::load(fixture("saelens/old_topk")).unwrap();
    let codes = sae.encode(draw_noise(200, 8, 0).as_ref()).unwrap();
    assert_eq!((0..200).map(|row| codes.row(row).count()).max(), Some(2));
}

#[test]
fn folding_the_input_scale_remembers_the_decoders_bias() {
    let directory =
        two_features(json!({"normalize_activations": "expected_average_only_in"}), [1.0, 4.0]);
    let sae = Loading::new().input_scale(2.0).load(directory).unwrap();
    // Doubled, the row is (6, 10); less the bias, (5, 6); decoded, (6, 64); and halved, (3, 32).
    let codes = sae.encode(mat![[3.0, 5.0]].as_ref()).unwrap();
    assert_eq!(codes.to_dense(), mat![[5.0, 6.0]]);
    assert_eq!(sae.decode(&codes).unwrap(), mat![[3.0, 32.0]]);
}

#[test]
fn decoder_norms_decide_the_winner_only_if_the_config_says_so() {
    for (rescale, codes, decoded) in
        [(false, [1.0, 0.0], [1.0, 0.0]), (true, [0.0, 9.0], [0.0, 9.0])]
    {
        let config =
            json!({"architecture": "topk", "k": 1, "rescale_acts_by_decoder_norm": rescale});
        let sae = Sae::load(two_features(config, [0.0, 0.0])).unwrap();
        assert_eq!(sae.dictionary().directions(), mat![[1.0, 0.0], [0.0, 1.0]]);
        let found = sae.encode(mat![[1.0, 0.9]].as_ref()).unwrap();
        assert_close(&flatten_matrix(found.to_dense().as_ref()), &codes, 1e-5, "codes");
        assert_close(
            &flatten_matrix(sae.decode(&found).unwrap().as_ref()),
            &decoded,
            1e-5,
            "decoded",
        );
    }
}

#[test]
fn a_jumprelu_feature_at_its_threshold_is_off() {
    let one: &[f32] = &[1.0];
    let tensors: [(&str, &[usize], &[f32]); 5] = [
        ("W_enc", &[1, 1], one),
        ("W_dec", &[1, 1], one),
        ("threshold", &[1], one),
        ("b_enc", &[1], &[0.0]),
        ("b_dec", &[1], &[0.0]),
    ];
    let config = json!({"architecture": "jumprelu", "d_in": 1, "d_sae": 1});
    let sae = Sae::load(write_saelens(config, &tensors)).unwrap();
    assert_eq!(sae.encode(mat![[1.0], [1.5]].as_ref()).unwrap().to_dense(), mat![[0.0], [1.5]]);
}

#[test]
fn a_sink_moves_no_feature_statistic() {
    let [a, b] = ["saelens/topk", "saelens/gated"].map(|name| Sae::load(fixture(name)).unwrap());
    let rows = draw_noise(100, 8, 1);
    let with_sink = with_sink_first(&rows, 1000.0);

    let (before, after) =
        (a.evaluate(rows.as_ref()).unwrap(), a.evaluate(with_sink.as_ref()).unwrap());
    assert_eq!((before.sinks, after.sinks, after.tokens), (0, 1, 100));
    assert_eq!((before.l0, before.dead_features), (after.l0, after.dead_features));
    assert_close(&[after.unexplained_variance], &[before.unexplained_variance], 1e-6, "variance");

    let encode = |sae: &Sae, rows: &Mat<f32>| sae.encode(rows.as_ref()).unwrap();
    assert_eq!(encode(&a, &with_sink).firing_counts(), encode(&a, &rows).firing_counts());

    // The first token is a sink for one model only.
    let scores = |x: &Mat<f32>, y: &Mat<f32>| {
        Matching::new().correlation(&encode(&a, x), &encode(&b, y)).unwrap().forward().scores()
    };
    let found = scores(&with_sink_first(&rows, 1.0), &with_sink);
    assert_close(&found, &scores(&rows, &rows), 1e-5, "correlations");
}

#[test]
fn a_sink_does_not_move_training() {
    let rows = draw_noise(500, 8, 2);
    let with_sink = with_sink_first(&rows, 1000.0);
    let training = Training::top_k(16, 2).batch_size(50).buffer_rows(100);
    let fit = |rows: &Mat<f32>| training.fit(rows.as_ref(), 2).unwrap();
    assert_eq!(fit(&with_sink), fit(&rows));

    // One sink is in the first buffer, and one comes later.
    let mut trainer = training.start(8).unwrap();
    (0..2).for_each(|_| trainer.push(with_sink.as_ref()).unwrap());
    let sae = trainer.finish().unwrap();
    assert_eq!(sae.origin().training_tokens, Some(1000));
    assert!(sae.evaluate(rows.as_ref()).unwrap().unexplained_variance < 0.6);
}

#[test]
fn an_old_config_for_a_model_with_layer_norms_centres_its_inputs() {
    for (model, expected) in [("gpt2-small", [1.0, 0.0]), ("mistral-7b", [5.0, 3.0])] {
        let config = json!({"model_name": model, "hook_point": "blocks.8.hook_resid_pre"});
        let codes = Sae::load(two_features(config, [0.0, 0.0]))
            .unwrap()
            .encode(mat![[5.0, 3.0]].as_ref())
            .unwrap();
        assert_eq!(flatten_matrix(codes.to_dense().as_ref()), expected);
    }
}
