//! The texts of a contrast, from the files that people have.

use std::path::Path;

use conceptology_store::{Columns, Table, TextRecord};

use crate::{Error, Result, TextPair, parse_text_pairs, read_text_pairs};

/// Two texts that differ in one property, and what they follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    /// What both sides continue or answer.
    pub prompt: Prompt,
    /// With the property.
    pub positive: String,
    /// Without it.
    pub negative: String,
}

/// What comes before both sides of a [`Pair`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prompt {
    /// Each side is a whole text.
    None,
    /// Plain text that each side continues, from a column `prompt`.
    Text(String),
    /// A user's turn in a chat, from a column `user`, `question` or `instruction`.
    User(String),
}

/// Reads a directory with llama.cpp's `positive.txt` and `negative.txt`, or a [`Table`] with columns
/// `positive` and `negative`, or one of CAA's files.
///
/// CAA's answers lose their closing bracket, so that the last token is the letter. In its
/// hallucination set, the positive side is the hallucination.
///
/// ```
/// use conceptology_steering::{Prompt, read_pairs};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("caa.json");
/// std::fs::write(&path, r#"[{"question": "Agree?", "answer_matching_behavior": " (A)", "answer_not_matching_behavior": "(B)"}]"#)?;
/// let pairs = read_pairs(&path)?;
/// assert_eq!((&pairs[0].prompt, &pairs[0].positive[..]), (&Prompt::User("Agree?".into()), "(A"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// As [`read_text_pairs`], and if a pair has more of a chat than one user's turn and two replies.
pub fn read_pairs(path: impl AsRef<Path>) -> Result<Vec<Pair>> {
    read_text_pairs(path, &Columns::default())?.into_iter().map(Pair::try_from).collect()
}

/// The pairs in a table, as [`read_pairs`] finds them.
pub fn pairs_of(table: &Table) -> Result<Vec<Pair>> {
    parse_text_pairs(table, &Columns::default())?.into_iter().map(Pair::try_from).collect()
}

impl TryFrom<TextPair> for Pair {
    type Error = Error;

    fn try_from(pair: TextPair) -> Result<Self> {
        let prompt = match &pair.prompt {
            None => Some(Prompt::None),
            Some(TextRecord::Text(text)) => Some(Prompt::Text(text.clone())),
            Some(chat) => {
                let text = chat.get_last_text();
                (*chat == TextRecord::from_user(text)).then(|| Prompt::User(text.into()))
            }
        };
        match (prompt, pair.positive, pair.negative) {
            (Some(prompt), TextRecord::Text(positive), TextRecord::Text(negative)) => {
                Ok(Self { prompt, positive, negative })
            }
            _ => {
                let reason = format!(
                    "line {} has a chat that a Pair cannot hold; call read_text_pairs",
                    pair.location.line
                );
                Err(Error::file(&pair.location.path, reason))
            }
        }
    }
}
