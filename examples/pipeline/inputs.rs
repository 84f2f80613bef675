//! Token ids of texts from files. Nothing here runs a model, and errors give the file and line.

use anyhow::{Result, anyhow};
use conceptology_residual::{ChatFormat, Encoded, Error, Input, Run};
use conceptology_steering::{TextPair, list_sides};
use conceptology_store::{Location, PromptedText, TextRecord, Texts};

/// [`Run::encode`], with `get_location` of the failing input's index in the error.
pub fn encode_located<'a>(
    run: &Run<'_>,
    inputs: &[Input],
    get_location: impl Fn(usize) -> Option<&'a Location>,
) -> Result<Vec<Encoded>> {
    run.encode(inputs).map_err(|error| {
        // An error from the chat template may carry no input index.
        let find_failure = || inputs.chunks(1).position(|input| run.encode(input).is_err());
        let location = error.text().or_else(find_failure).and_then(get_location);
        prefix_location(location, error)
    })
}

/// The token ids of each row of `texts`, in the model's chat format.
pub fn encode_texts(run: &Run<'_>, texts: &Texts) -> Result<Vec<Encoded>> {
    let chat_format = ChatFormat::for_models(&[run.model()]);
    let inputs = texts.records.iter().map(|record| chat_format.format_record(record));
    encode_located(run, &Vec::from_iter(inputs), |index| texts.locations.get(index))
}

/// The token ids of each text after its prompt, in the model's chat format. No prompt is pooled.
pub fn encode_prompted(run: &Run<'_>, texts: &[PromptedText]) -> Result<Vec<Encoded>> {
    let chat_format = ChatFormat::for_models(&[run.model()]);
    let inputs =
        texts.iter().map(|text| chat_format.format_side(text.prompt.as_ref(), &text.record));
    let get_location = |index: usize| texts.get(index)?.location.as_ref();
    let mut encoded_texts = encode_located(run, &Vec::from_iter(inputs), get_location)?;
    for (text, encoded) in texts.iter().zip(&mut encoded_texts) {
        // A reply of several messages or fields is formatted with its prompt, as one chat.
        if let (Some(prompt), TextRecord::Chat(_)) = (&text.prompt, &text.record) {
            let prompt = run.encode(&[chat_format.format_record(prompt)])?.remove(0);
            let prefix_length = count_shared_ids(prompt.ids(), encoded.ids());
            let pooled = encoded.pooled();
            let start = prefix_length.min(pooled.end - 1).max(pooled.start);
            *encoded = encoded.clone().pooling(start..pooled.end)?;
        }
    }
    Ok(encoded_texts)
}

/// [`encode_prompted`] for all the positive sides of `pairs`, and then all the negative sides.
pub fn encode_sides(run: &Run<'_>, pairs: &[TextPair]) -> Result<Vec<Encoded>> {
    encode_prompted(run, &list_sides(pairs))
}

/// The length of the common prefix.
pub fn count_shared_ids(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

/// Adds the file and line to an `error` that refers to a row of `texts`.
pub fn locate_error(texts: &Texts, error: Error) -> anyhow::Error {
    prefix_location(error.text().and_then(|index| texts.locations.get(index)), error)
}

fn prefix_location(location: Option<&Location>, error: Error) -> anyhow::Error {
    match location {
        Some(location) => anyhow!("{location}: {error}"),
        None => error.into(),
    }
}
