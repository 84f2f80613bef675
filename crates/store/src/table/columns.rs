//! What a column is for, and the user's choice of columns.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::names::is_named;

/// What a column is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A whole text.
    Text,
    /// A text to continue.
    Prompt,
    /// A user's turn.
    User,
    /// What a user's turn is about, as in Alpaca's `input`.
    Input,
    /// A list of chat messages.
    Messages,
    /// A system message.
    System,
    /// The turns before the user's.
    History,
    /// The tool definitions of a chat.
    Tools,
    /// The continuation of a prompt, or the assistant's reply.
    Response,
    /// The side of a pair that has the property.
    Positive,
    /// The side of a pair that lacks it.
    Negative,
    /// A row's identifier.
    Id,
    /// A row's class.
    Label,
    /// The identifier of the document that a row comes from.
    Document,
    /// The kind of a question.
    Kind,
    /// Whether a question has an answer.
    Answerable,
    /// The data split that a row is in.
    Split,
    /// The phrases that make a reply correct.
    Accept,
    /// Token log-probabilities, or an API response that holds them.
    LogProbs,
    /// The first word of a rated pair.
    Word1,
    /// The second word of a rated pair.
    Word2,
    /// A pair's rating.
    Score,
    /// A column that is not read.
    Ignore,
}

/// The roles that [`Layout::read_prompt`](crate::Layout::read_prompt) takes.
pub const PROMPT_ROLES: [Role; 7] = [
    Role::Messages,
    Role::Prompt,
    Role::User,
    Role::Input,
    Role::System,
    Role::History,
    Role::Tools,
];

/// Each role's own name, followed by the other column names that imply it, in order of precedence.
const ROLE_NAMES: [(Role, &[&str]); 23] = [
    (Role::Text, &["text", "sentence", "statement", "content", "word"]),
    (Role::Prompt, &["prompt"]),
    (Role::User, &["user", "question", "instruction"]),
    (Role::Input, &["input", "context"]),
    (Role::Messages, &["messages", "conversation", "conversations"]),
    (Role::System, &["system", "system_prompt", "system_message"]),
    (Role::History, &["history"]),
    (Role::Tools, &["tools"]),
    (Role::Response, &["response", "answer", "completion", "output", "assistant"]),
    (Role::Positive, &["positive", "answer_matching_behavior", "pos", "chosen"]),
    (Role::Negative, &["negative", "answer_not_matching_behavior", "neg", "rejected"]),
    (Role::Id, &["id"]),
    (Role::Label, &["label", "class", "y"]),
    (Role::Document, &["document", "document_id", "document_ids", "doc", "doc_id", "docid", "url"]),
    (Role::Kind, &["kind"]),
    (Role::Answerable, &["answerable"]),
    (Role::Split, &["split"]),
    (Role::Accept, &["accept"]),
    (Role::LogProbs, &["logprobs", "log_probs", "choices", "response", "output", "body"]),
    (Role::Word1, &["word1"]),
    (Role::Word2, &["word2"]),
    (Role::Score, &["score", "simlex999", "sim_lex_999", "similarity"]),
    (Role::Ignore, &["ignore"]),
];

impl Role {
    /// The column names that imply this role, in order of precedence.
    pub fn get_column_names(self) -> &'static [&'static str] {
        ROLE_NAMES.iter().find(|(role, _)| *role == self).map_or(&[], |(_, names)| names)
    }

    fn parse_name(name: &str) -> Result<Self, ColumnsError> {
        let has_name = |names: &[&str]| names.iter().any(|known| is_named(name, known));
        let entry = ROLE_NAMES.iter().find(|(_, names)| has_name(names));
        entry.map(|(role, _)| *role).ok_or_else(|| ColumnsError::UnknownRole(name.trim().into()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get_column_names()[0])
    }
}

/// Why a column mapping is invalid.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum ColumnsError {
    #[error("column mapping {0:?} must have the form role=Name")]
    Syntax(String),

    #[error("unknown column role {0:?}; the roles are {roles}", roles = ROLE_NAMES.map(|(_, names)| names[0]).join(", "))]
    UnknownRole(String),

    #[error(
        "--columns {role}={name} matches no table: no input that takes the role {role} has a column named {name:?}"
    )]
    Unmatched { role: Role, name: String },
}

/// Column names for [`Role`]s, parsed from `role=Name,role=Name`. The default maps nothing.
///
/// One mapping serves every table of a run: an entry applies to each table that has its column and
/// is read for its role. A role may have several entries. Clones share the record of which entries
/// have matched.
///
/// ```
/// use conceptology_store::{Columns, Layout, Role, Table};
///
/// let columns: Columns = "user=Query,ignore=Hint".parse()?;
/// let table = Table::parse("quiz.csv", "Hint,Query\nA big cat,What roars?\n", &[])?;
/// assert_eq!(Layout::new(&table, &columns, &[Role::User])?.find(Role::User), Some(1));
/// columns.check_all_matched()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Columns(Arc<[Mapping]>);

#[derive(Debug)]
pub(crate) struct Mapping {
    pub role: Role,
    pub name: String,
    pub is_matched: AtomicBool,
}

impl Columns {
    /// The names that can mark the header of a table with `roles`, for [`Table::read`](super::Table::read).
    pub fn get_header_names(&self, roles: &[Role]) -> Vec<&str> {
        let default_names = roles.iter().flat_map(|role| role.get_column_names()).copied();
        self.0.iter().map(|mapping| mapping.name.as_str()).chain(default_names).collect()
    }

    /// Call this after every table has been read.
    ///
    /// # Errors
    /// If an entry has matched no table.
    pub fn check_all_matched(&self) -> Result<(), ColumnsError> {
        match self.0.iter().find(|mapping| !mapping.is_matched.load(Ordering::Relaxed)) {
            Some(Mapping { role, name, .. }) => {
                Err(ColumnsError::Unmatched { role: *role, name: name.clone() })
            }
            None => Ok(()),
        }
    }

    pub(crate) fn get_mappings(&self) -> &[Mapping] {
        &self.0
    }
}

impl FromStr for Columns {
    type Err = ColumnsError;

    fn from_str(text: &str) -> Result<Self, ColumnsError> {
        let parse_entry = |entry: &str| match entry.split_once('=') {
            Some((role, name)) if !name.trim().is_empty() => Ok(Mapping {
                role: Role::parse_name(role)?,
                name: name.trim().into(),
                is_matched: AtomicBool::new(false),
            }),
            _ => Err(ColumnsError::Syntax(entry.into())),
        };
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
        entries.map(parse_entry).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.0.iter().map(|mapping| format!("{}={}", mapping.role, mapping.name)).collect();
        f.write_str(&entries.join(","))
    }
}
