//! Training from scratch.

use conceptology_residual::{Model, Protocol, Result, Training};

use crate::{assert_names, devices};

#[test]
fn a_rule_is_learnt_and_the_saved_model_has_the_training_loss() -> Result<()> {
    // The last word repeats the first, which only attention can learn.
    let texts: Vec<_> =
        (0..16).map(|index| format!("a{} b{} is a{}", index / 4, index % 4, index / 4)).collect();
    let uniform_entropy = 4.0_f64.ln();
    for device in devices() {
        let training = Training::new(2, 32).steps(150).batch(16).learning_rate(0.01).device(device);
        let (trained, directory) = (training.fit(&texts)?, tempfile::tempdir().unwrap());
        trained.save(directory.path())?;
        let model = Model::load(directory.path().to_str().unwrap())?;
        let completions = model.run().generate(&["a0 b3 is", "a1 b0 is", "a2 b2 is"], 3)?;
        let completion_texts = Vec::from_iter(completions.iter().map(|found| found.text.as_str()));
        assert_eq!(completion_texts, [" a0", " a1", " a2"]);

        // Two of a text's five predictions are uniform over four words, which bounds the loss.
        let final_loss = trained.losses[140..].iter().sum::<f64>() / 10.0;
        assert!(trained.losses[0] > 2.0);
        assert!((final_loss - 0.4 * uniform_entropy).abs() < 0.05, "{final_loss}");
        // The tolerance allows a probability of 0.17 to 0.37 for `b2`, as 150 batches of 16 estimate
        // its frequency only roughly.
        let scores = model.run().protocol(Protocol::Paper).score(&[("a1", [" b2 is a1"])])?;
        let log_probability = scores[0][0].total();
        assert!((log_probability + uniform_entropy).abs() < 0.4, "{log_probability}");
    }
    Ok(())
}

#[test]
fn the_seed_determines_the_losses() -> Result<()> {
    let (training, texts) = (Training::new(1, 16).steps(3), ["a b", "b c a"]);
    assert_eq!(training.fit(&texts)?.losses, training.fit(&texts)?.losses);
    assert_ne!(training.fit(&texts)?.losses, training.seed(1).fit(&texts)?.losses);
    Ok(())
}

#[test]
fn invalid_training_settings_are_refused() {
    let (training, texts) = (Training::new(1, 16).steps(3), ["a b", "b c a"]);
    for (training, expected) in [
        (Training::new(1, 20), "width must be a multiple of 16"),
        (Training::new(0, 16), "depth must be from 1"),
        (training.batch(0), "batch must be 1 or more"),
        (training.learning_rate(f64::NAN), "learning_rate must be above 0"),
        (training.learning_rate(1e30), "keep the loss finite"),
    ] {
        assert_names(training.fit(&texts).err(), expected);
    }
    assert_names(training.fit(&[" "]).err(), "words to train on");
}
