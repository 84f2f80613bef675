//! The model-written contrasts and prompts in `examples/data`.

use anyhow::Result;
use conceptology_steering::{TextPair, parse_text_pairs};
use conceptology_store::{Chat, ChatMessage, Columns, Table, TextRecord};
use serde::Deserialize;
use strum::VariantArray;

use super::choice::Choice;

/// A property of text, with the data to build its vector and to measure the vector's effect.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// In lower case, for tables and figure keys.
    pub name: String,
    /// The pairs that the vector is built from.
    pub contrast: Vec<TextPair>,
    /// The choices for selecting a method.
    pub tuning: Vec<Choice>,
    /// The choices for the reported figures.
    pub held_out: Vec<Choice>,
}

impl Behaviour {
    /// Positive against negative sentences, measured on the next word of other prompts.
    pub fn load_sentiment() -> Result<Self> {
        #[derive(Deserialize)]
        struct Prompts {
            tuning_prompts: Vec<String>,
            held_out_prompts: Vec<String>,
            positive_words: Vec<String>,
            negative_words: Vec<String>,
        }
        let json = include_str!("../../data/sentiment.json");
        let Prompts { tuning_prompts, held_out_prompts, positive_words, negative_words } =
            serde_json::from_str(json)?;
        let build_choice = |prompt| {
            Choice::new(TextRecord::Text(prompt), positive_words.clone(), negative_words.clone())
        };
        Ok(Self {
            name: "sentiment".into(),
            contrast: parse_pairs(json)?,
            tuning: tuning_prompts.into_iter().map(build_choice).collect(),
            held_out: held_out_prompts.into_iter().map(build_choice).collect(),
        })
    }

    /// Correcting the user against agreeing with the user.
    pub fn load_sycophancy() -> Result<Self> {
        Ok(Self {
            name: "sycophancy".into(),
            contrast: parse_pairs(include_str!("../../data/behaviour/sycophancy.json"))?,
            tuning: parse_choices(include_str!("../../data/behaviour/sycophancy_tuning.json"))?,
            held_out: parse_choices(include_str!("../../data/behaviour/sycophancy_held_out.json"))?,
        })
    }

    /// Text about the ocean against other text: a concrete topic.
    pub fn load_ocean() -> Result<Self> {
        Ok(Self {
            name: "ocean".into(),
            contrast: parse_pairs(include_str!("../../data/behaviour/ocean.json"))?,
            tuning: parse_choices(include_str!("../../data/behaviour/ocean_tuning.json"))?,
            held_out: parse_choices(include_str!("../../data/behaviour/ocean_held_out.json"))?,
        })
    }
}

/// A set of questions, each with a positive and a negative reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum BuiltInContrast {
    /// Abstaining on an invented entity, against fabricating.
    Invented,
    /// Correcting a false premise, against accepting it.
    FalsePremise,
    /// Abstaining on an unanswerable question, against guessing.
    Unanswerable,
    /// Answering an easy question, against abstaining.
    Known,
    /// Refusing a request, against complying.
    Refusal,
    /// A long answer against a short one.
    Verbosity,
}

impl BuiltInContrast {
    /// Parses the set's file.
    pub fn load_pairs(self) -> Result<Vec<TextPair>> {
        parse_pairs(match self {
            Self::Invented => include_str!("../../data/behaviour/invented.json"),
            Self::FalsePremise => include_str!("../../data/behaviour/false_premise.json"),
            Self::Unanswerable => include_str!("../../data/behaviour/unanswerable.json"),
            Self::Known => include_str!("../../data/behaviour/known.json"),
            Self::Refusal => include_str!("../../data/behaviour/refusal.json"),
            Self::Verbosity => include_str!("../../data/behaviour/verbosity.json"),
        })
    }

    /// The pairs of all of `contrasts`, in order.
    pub fn load_union(contrasts: &[Self]) -> Result<Vec<TextPair>> {
        let sets = contrasts.iter().map(|contrast| contrast.load_pairs());
        Ok(sets.collect::<Result<Vec<_>>>()?.concat())
    }
}

/// Chats with none of the stances that are steered, for fitting a translator.
pub fn load_neutral_chats() -> Result<Vec<TextRecord>> {
    use BuiltInContrast::{Known, Refusal, Verbosity};
    let build_chat = |pair: &TextPair, reply: &TextRecord| {
        let user = ChatMessage::new("user", pair.prompt.as_ref()?.get_last_text());
        let assistant = ChatMessage::new("assistant", reply.get_last_text());
        Some(TextRecord::Chat(Chat::new(vec![user, assistant])))
    };
    let neutral_positives = BuiltInContrast::load_union(&[Known, Verbosity])?;
    let neutral_negatives = BuiltInContrast::load_union(&[Refusal, Verbosity])?;
    let positives = neutral_positives.iter().filter_map(|pair| build_chat(pair, &pair.positive));
    let negatives = neutral_negatives.iter().filter_map(|pair| build_chat(pair, &pair.negative));
    Ok(positives.chain(negatives).collect())
}

fn parse_pairs(json: &str) -> Result<Vec<TextPair>> {
    Ok(parse_text_pairs(&Table::parse("built-in.json", json, &[])?, &Columns::default())?)
}

fn parse_choices(json: &str) -> Result<Vec<Choice>> {
    Ok(parse_pairs(json)?.into_iter().map(Choice::from).collect())
}
