//! Translators fit on parallel texts take raw rows in a named language.

use conceptology_geometry::faer::Mat;
use conceptology_geometry::*;

use crate::{assert_same_rows, draw_noise};

/// 300 concepts in two languages, each with a large offset of its own, in units of `size`.
fn model(width: usize, size: f64, seed: u64) -> Result<Parallel> {
    let meaning = draw_noise(300, 6, 0) * draw_noise(6, width, seed);
    let language = |index: u64| {
        let offset = Mat::from_fn(300, 1, |_, _| 20.0) * draw_noise(1, width, seed + 10 + index);
        (&meaning + offset + draw_noise(300, width, seed + 20 + index) * 0.3) * size
    };
    Parallel::new([("eng", language(0)), ("fra", language(1))])
}

#[test]
fn a_ported_probe_keeps_its_accuracy_on_raw_rows() -> Result<()> {
    let (source, target) = (model(24, 50.0, 1)?, model(32, 1.0, 2)?);
    let labels: Vec<bool> = draw_noise(300, 6, 0).col(0).iter().map(|&value| value > 0.4).collect();
    let fit = Vec::from_iter(0..200);
    for alignment in [Alignment::default(), Alignment::raw(), Alignment::ridge()] {
        let translator = alignment.fit_parallel(&source.select(&fit)?, &target.select(&fit)?)?;
        let probe =
            ProbeTraining::logistic().fit(source.rows("eng")?.subrows(0, 200), &labels[..200])?;
        let score = |translator: Translator, language| {
            translator
                .map_probe(&probe)?
                .evaluate(target.rows(language)?.subrows(200, 100), &labels[200..])
        };
        assert!(score(translator.in_language("eng")?, "eng")?.accuracy > 0.85);
        assert!(score(translator.between_languages("eng", "fra")?, "fra")?.accuracy > 0.85);

        // With the wrong means the ranking survives and the threshold does not, so no language is assumed.
        let misplaced = score(translator.language_free(), "eng")?;
        assert!(misplaced.auroc > 0.9 && misplaced.accuracy < 0.8, "{misplaced}");
        assert!(matches!(translator.map_probe(&probe), Err(Error::LanguageNeeded { .. })));
    }
    Ok(())
}

#[test]
fn erasing_then_translating_equals_translating_then_erasing() -> Result<()> {
    let (source, target) = (model(24, 1.0, 1)?, model(32, 1.0, 2)?);
    let translator = Alignment::default().fit_parallel(&source, &target)?;
    let erased = source.erased(&source.language_means())?;
    let translated = translator.in_language("fra")?.map_points(source.rows("fra")?)?;
    let expected = target.language_means().erase("fra", translated.as_ref())?;
    assert_same_rows(&translator.language_free().map_points(erased.rows("fra")?)?, &expected, 1e-9);
    assert_same_rows(&erased.centroids(), &source.centroids(), 1e-12);
    assert!(matches!(translator.in_language("deu"), Err(Error::UnknownLanguage { .. })));
    Ok(())
}

#[test]
fn the_concept_score_tells_meaning_from_noise() -> Result<()> {
    assert!(model(24, 1.0, 1)?.concept_score()? > 0.9);
    assert!(
        Parallel::new([("eng", draw_noise(300, 24, 1)), ("fra", draw_noise(300, 24, 2))])?
            .concept_score()?
            < 0.05
    );
    Ok(())
}
