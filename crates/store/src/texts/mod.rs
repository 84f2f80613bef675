//! Files of texts or chats, their class labels, and duplicate detection.

mod classes;
mod file;
mod keys;
mod labelled;
mod training;

pub use classes::{parse_boolean, parse_classes};
pub use file::Texts;
pub use keys::{get_record_key, get_side_key, get_text_key, group_by_shared_keys, hash_text};
pub use labelled::{LabelledTexts, PromptedText};
pub use training::TrainingTexts;
