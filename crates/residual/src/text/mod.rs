//! Tokenizers and chat templates: from inputs to token ids, and back.

mod added;
mod added_order;
mod chat;
mod chat_format;
mod class;
mod control;
mod coverage;
mod encoded;
mod ends;
mod framing;
mod input;
mod jinja;
mod message;
mod open;
mod python;
mod settings;
mod sources;
mod template;
mod tokenizer;

pub use chat_format::ChatFormat;
pub use encoded::Encoded;
pub(crate) use framing::FramedPrompt;
pub use input::{Input, Message};
pub(crate) use tokenizer::Tokenizer;
