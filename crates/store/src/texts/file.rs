//! A file of texts, chats or prompts.

use std::path::{Path, PathBuf};

use crate::{
    Columns, Layout, Location, PROMPT_ROLES, Purpose, Record, Result, Role, Table, TextRecord,
};

/// The roles whose column names identify the header row.
const HEADER_ROLES: [Role; 4] = [Role::Text, Role::Prompt, Role::User, Role::Messages];

/// The rows of a file of texts or chats.
///
/// ```
/// use conceptology_store::Texts;
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("reviews.csv");
/// std::fs::write(&path, "id,Review\nr7,Superb.\n")?;
/// let texts = Texts::read(&path, &"text=Review".parse()?)?;
/// assert_eq!(texts.records[0].get_last_text(), "Superb.");
/// assert_eq!(texts.labels, ["r7"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Texts {
    /// The file.
    pub path: PathBuf,
    /// Each row's text or chat.
    pub records: Vec<TextRecord>,
    /// Each row's `id`, or else its line number.
    pub labels: Vec<String>,
    /// Whether `labels` come from an `id` column.
    pub has_ids: bool,
    /// Each row's file and line.
    pub locations: Vec<Location>,
}

impl Texts {
    /// Reads lines, or a table with a column such as `text`, `user` or `messages`. A response is
    /// part of its text.
    ///
    /// # Errors
    /// As [`Table::read`] and [`Texts::parse`].
    pub fn read(path: impl AsRef<Path>, columns: &Columns) -> Result<Self> {
        Self::parse(&Self::read_table(path, columns)?, columns, Purpose::Texts, &[])
    }

    /// Like [`Texts::read`], but `prompt` takes precedence over `text`, and responses are not read.
    ///
    /// # Errors
    /// As [`Texts::read`].
    pub fn read_prompts(path: impl AsRef<Path>, columns: &Columns) -> Result<Self> {
        Self::parse(&Self::read_table(path, columns)?, columns, Purpose::Prompts, &[])
    }

    /// Reads the table for [`Texts::parse`], for a caller that needs other columns too.
    ///
    /// # Errors
    /// As [`Table::read`].
    pub fn read_table(path: impl AsRef<Path>, columns: &Columns) -> Result<Table> {
        Table::read(path, &columns.get_header_names(&HEADER_ROLES))
    }

    /// One record for each row of `table`. The caller reads the columns of `other_roles`.
    ///
    /// # Errors
    /// If no column holds texts, a text or id is empty, a chat is malformed, or a column with
    /// content would not be read.
    pub fn parse(
        table: &Table,
        columns: &Columns,
        purpose: Purpose,
        other_roles: &[Role],
    ) -> Result<Self> {
        let other_roles = [other_roles, &[Role::Id]].concat();
        let roles = [&PROMPT_ROLES[..], &[Role::Text, Role::Response], &other_roles].concat();
        let layout = Layout::new(table, columns, &roles)?;
        let id_column = layout.find(Role::Id);
        let read_label = |row: &Record| match id_column {
            Some(column) => Ok(table.filled(row, column)?.to_owned()),
            None => Ok(row.line.to_string()),
        };
        Ok(Self {
            path: table.path.clone(),
            records: layout.read_texts(purpose, &other_roles)?,
            labels: table.rows.iter().map(read_label).collect::<Result<_>>()?,
            has_ids: id_column.is_some(),
            locations: table.rows.iter().map(|row| table.locate_row(row)).collect(),
        })
    }

    /// Converts each plain text to a chat with one user message.
    pub fn convert_to_chats(&mut self) {
        for record in &mut self.records {
            if let TextRecord::Text(text) = record {
                *record = TextRecord::from_user(text);
            }
        }
    }
}
