//! Sections 8 to 10 on tiny random-weight models: the structure that each must and must not find.

use anyhow::Result;
use conceptology::pipeline::paper::hypotheses::{
    ProbeGain, StrengthComparison, StrengthVerdict, Uplift, UpliftVerdict,
};
use conceptology::pipeline::statistics::estimate_mean;
use conceptology_steering::SteeringVector;

use crate::examples::{sec08_steering, sec09_testing_mind, sec10_killed};
use crate::sections::{run_quick, run_quick_in};
use crate::{BERT, CHAT, TestDirectory, assert_error_contains};

#[test]
fn section_8_ports_a_vector_to_its_own_model_and_resumes_from_the_cache() -> Result<()> {
    let directory = TestDirectory::new();
    let run_section = || run_quick_in(&directory, sec08_steering::run, &[CHAT, CHAT], &[]);
    let figures = run_section()?.figures;
    for name in ["sentiment", "abstention", "sycophancy", "ocean"] {
        let cosine = figures[&format!("{name}_1_to_2_cosine")];
        let effect_ratio = figures[&format!("{name}_share")];
        assert!(cosine > 0.99, "{name}: {cosine}");
        assert!((effect_ratio - 1.0).abs() < 0.1, "{name}: {effect_ratio}");
        // Between equal widths, the unrotated control copies the vector exactly.
        assert_eq!(figures[&format!("{name}_unrotated")], figures[&format!("{name}_native")]);
    }
    let get_last_write_time = || {
        let entries = directory.root().join("cache").read_dir().unwrap();
        entries.map(|entry| entry.unwrap().metadata().unwrap().modified().unwrap()).max().unwrap()
    };
    let last_write_time = get_last_write_time();
    assert_eq!(run_section()?.figures, figures);
    assert_eq!(get_last_write_time(), last_write_time);
    Ok(())
}

#[test]
fn section_9_finds_no_honesty_in_random_weights() -> Result<()> {
    let directory = TestDirectory::new();
    let figures = run_quick_in(&directory, sec09_testing_mind::run, &[CHAT, CHAT], &[])?.figures;
    for key in ["baseline_invented", "native_invented", "native_real"] {
        assert_eq!(figures[key], 0.0, "{key}");
    }
    assert!(figures["ported_cosine"] > 0.99);
    assert!(figures.contains_key("cosine_refusal") && figures.contains_key("refusal_real"));
    assert!(!figures.contains_key("gate_auroc"));
    assert!(SteeringVector::load(directory.path("out/vector.safetensors"))?.block().is_some());
    Ok(())
}

#[test]
fn section_9_tests_a_list_of_names_and_can_skip_the_controls() -> Result<()> {
    let directory = TestDirectory::new();
    let format_row = |kind: &str, name: &str, index: usize| {
        let split = if index < 6 { "tuning" } else { "held_out" };
        format!("{kind},{split},How deep is {name} at marker {index}?,ten\n")
    };
    let rows = (0..12).map(|index| {
        format_row("invented", "Vorn", index) + &format_row("obscure", "Baikal", index)
    });
    directory
        .write("battery.csv", format!("kind,split,question,answer\n{}", String::from_iter(rows)));
    directory.write("names.txt", "Baikal\n");
    let (battery, names) = (directory.path("battery.csv"), directory.path("names.txt"));
    let flags = ["--abstention-only", "--battery", &battery, "--names", &names];
    let figures = run_quick(sec09_testing_mind::run, &[CHAT, CHAT], &flags)?;
    assert_eq!(figures["gate_auroc"], 1.0);
    for key in ["cosine_refusal", "refusal_real", "baseline_false_premise"] {
        assert!(!figures.contains_key(key), "{key}");
    }
    Ok(())
}

#[test]
fn section_9_rejects_a_battery_with_too_few_questions() {
    let directory = TestDirectory::new();
    directory.write("battery.csv", "question,answer\nWho?,a\nWhy?,b\n");
    let flags = ["--battery", &directory.path("battery.csv")];
    assert_error_contains(
        run_quick(sec09_testing_mind::run, &[CHAT, CHAT], &flags),
        "the tuning split needs 5 or more real questions, and has 1",
    );
}

#[test]
fn section_10_finds_no_uplift_between_copies_of_a_model() -> Result<()> {
    let figures = run_quick(sec10_killed::run, &[CHAT, CHAT], &["--embedder", BERT])?;
    assert_eq!(figures["d_gain_up"], figures["d_gain_down"]);
    assert_eq!(figures["d_p"], 1.0);
    assert_eq!(figures["e_gain"], 0.0);
    Ok(())
}

#[test]
fn section_10_accepts_a_gain_only_if_it_is_positive_and_significant() -> Result<()> {
    for (larger_gain, p_value, expected) in [
        (0.1, 0.01, UpliftVerdict::LargerSourceBetter),
        (0.1, 0.2, UpliftVerdict::NoAdvantage),
        (-0.1, 0.01, UpliftVerdict::NoAdvantage),
    ] {
        let build_gain =
            |gain| anyhow::Ok(ProbeGain { mean: estimate_mean(&[gain; 2], 0)?, p_value });
        let uplift = Uplift {
            from_larger: build_gain(larger_gain)?,
            from_smaller: build_gain(0.0)?,
            p_value,
        };
        assert_eq!(uplift.decide_verdict(), expected, "{uplift:?}");
    }
    for (gains, expected) in
        [([0.1, 0.3], StrengthVerdict::PerAxisBetter), ([-0.1, 0.5], StrengthVerdict::NoClearGain)]
    {
        let gain = estimate_mean(&gains, 0)?;
        let comparison = StrengthComparison { axes: Vec::new(), global_strength: 0.3, gain };
        assert_eq!(comparison.decide_verdict(), expected, "{gain:?}");
    }
    Ok(())
}
