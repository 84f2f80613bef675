//! Named columns of text, from lines, CSV, TSV, JSON, JSON Lines or Parquet.

mod cells;
mod chat;
mod columns;
mod delimited;
mod json;
mod layout;
mod literal;
mod names;
#[cfg(feature = "parquet")]
mod parquet;
mod read;
mod rows;
mod texts;
mod unique_keys;
mod unread;

pub use chat::{Chat, ChatMessage, TextRecord};
pub use columns::{Columns, ColumnsError, PROMPT_ROLES, Role};
pub(crate) use delimited::parse_records;
pub use layout::Layout;
pub use literal::parse_nested_cell;
pub(crate) use names::is_named;
pub use rows::{Location, Record, Table};
pub use texts::get_separator;
pub use unread::{Purpose, count_words, is_metadata_name};
