//! Class labels, and the groups of labelled texts.

use conceptology_store::{
    Chat, ChatMessage, Columns, LabelError, LabelledTexts, TextRecord, TrainingTexts, get_text_key,
    parse_classes,
};

use crate::{assert_error_contains, write_temporary_file};

/// Even indices are positive.
fn build_labelled_texts(text_count: usize) -> Result<LabelledTexts, LabelError> {
    let build_record = |index: usize| TextRecord::Text(format!("text {index}"));
    LabelledTexts::new(
        "even",
        (0..text_count).map(|index| (build_record(index), index.is_multiple_of(2))),
    )
}

#[test]
fn the_positive_label_is_the_one_that_means_true() -> Result<(), LabelError> {
    for [positive, negative] in [
        ["+1", "-1"],
        ["1.0", "0"],
        ["1", "2"],
        ["10", "9"],
        ["+", "-"],
        ["Yes", "no"],
        ["harmful", "not harmful"],
        ["abusive", "no"],
        ["spam", "ham"],
    ] {
        assert_eq!(parse_classes(&[negative, positive])?.1, [false, true], "{positive}");
    }
    assert_eq!(parse_classes(&["1", "+1", "1.0", "-1"])?.1, [true, true, true, false]);
    assert!(matches!(parse_classes(&["1", "true"]), Err(LabelError::BothTrue { .. })));
    assert!(matches!(parse_classes(&["a", "b", "c"]), Err(LabelError::ClassCount { .. })));
    Ok(())
}

#[test]
fn duplicates_do_not_count_towards_the_minimum_class_size() {
    let rows: String = (0..36)
        .map(|row| format!("text {}{},{}\n", row % 18, "!".repeat(row / 18), row % 2))
        .collect();
    let (_directory, path) = write_temporary_file("l.csv", format!("text,label\n{rows}"));
    assert_error_contains(
        LabelledTexts::read(&path, &Columns::default()),
        "l.csv: a probe for label 1 needs 10 texts of each class, but one has 9",
    );
}

#[test]
fn chats_are_duplicates_unless_only_their_system_messages_vary() -> Result<(), LabelError> {
    let build_chats = |question_count: usize| {
        let build_chat = |index: usize| {
            let system = ChatMessage::new("system", format!("persona {index}"));
            let user = ChatMessage::new("user", format!("question {}", index % question_count));
            (TextRecord::Chat(Chat::new(vec![system, user])), index.is_multiple_of(2))
        };
        LabelledTexts::new("even", (0..40).map(build_chat))
    };
    assert_eq!(build_chats(20)?.get_groups(), Vec::from_iter((0..40).map(|index| index % 20)));
    assert_eq!(build_chats(2)?.get_groups(), Vec::from_iter(0..40));
    Ok(())
}

#[test]
fn merging_groups_checks_the_length_and_the_class_size() -> Result<(), LabelError> {
    let labelled = build_labelled_texts(20)?;
    let merge_runs = |length: usize| labelled.clone().merge_groups((0..20).map(|i| i / length));
    assert_eq!(merge_runs(2)?.get_groups()[..4], [0, 0, 2, 2]);
    assert!(matches!(merge_runs(4), Err(LabelError::TooFewTexts { found: 5, .. })));
    let result = labelled.merge_groups(0..19);
    assert!(matches!(result, Err(LabelError::Length { expected: 20, found: 19, .. })));
    Ok(())
}

#[test]
fn training_texts_are_not_testable() -> Result<(), LabelError> {
    let labelled = build_labelled_texts(20)?;
    let mark_after = |training_count: usize| {
        let keys = (0..training_count).map(|index| get_text_key(&format!("TEXT {index}!")));
        labelled.mark_testable(&TrainingTexts::from_keys(keys))
    };
    assert_eq!(mark_after(10)?, Vec::from_iter((0..20).map(|index| index >= 10)));
    assert!(matches!(mark_after(11), Err(LabelError::TooFewTestTexts { found: 4, .. })));
    Ok(())
}
