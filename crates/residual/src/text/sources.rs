//! The files and settings in which a checkpoint declares chat templates.

use std::path::Path;

use serde_json::Value;

use super::message::describe_type;
use crate::Result;
use crate::checkpoint::Checkpoint;
use crate::config::{ConfigFile, read_json};

const ADDITIONAL_DIRECTORY: &str = "additional_chat_templates";

/// A template's text, or why it cannot be read. That is an error for chats, and not for plain text.
type Source = Result<String, String>;

#[derive(Default)]
pub(super) struct TemplateSources {
    pub default: Option<Source>,
    /// Replaces `default` for a chat with tools.
    pub tool_use: Option<Source>,
}

impl TemplateSources {
    /// Jinja files override `config`, which is `tokenizer_config.json`. `chat_template.json`, which
    /// belongs to a multimodal processor, comes last.
    pub fn find(checkpoint: &Checkpoint, config: Option<&ConfigFile>) -> Result<Self> {
        let files = Self::read_jinja_files(checkpoint)?;
        if files.has_default() {
            return Ok(files);
        }
        if let Some(config) = config.filter(|config| config.has_setting("chat_template")) {
            return Ok(Self::parse("tokenizer_config.json", config.get_json("chat_template")));
        }
        let Some(path) = checkpoint.find_file("chat_template.json")? else {
            return Ok(Self::default());
        };
        Ok(match read_json::<Value>(&path) {
            Ok(value) => Self::parse("chat_template.json", &value["chat_template"]),
            Err(error) => Self { default: Some(Err(error.to_string())), tool_use: None },
        })
    }

    pub fn has_default(&self) -> bool {
        self.default.is_some()
    }

    fn read_jinja_files(checkpoint: &Checkpoint) -> Result<Self> {
        let read_file = |file: &str| -> Result<_> {
            Ok(checkpoint.find_file(file)?.as_deref().map(read_source))
        };
        let mut default = read_file("chat_template.jinja")?;
        // A hub repository cannot be listed, and each file costs a request.
        let is_local = checkpoint.get_revision().is_none();
        if !is_local && default.is_none() {
            return Ok(Self::default());
        }
        let tool_use = read_file(&format!("{ADDITIONAL_DIRECTORY}/tool_use.jinja"))?;
        if is_local {
            default = read_file(&format!("{ADDITIONAL_DIRECTORY}/default.jinja"))?.or(default);
        }
        if default.is_none() && has_additional_templates(checkpoint)? {
            let reason =
                format!("the checkpoint has {ADDITIONAL_DIRECTORY}/, but no chat_template.jinja");
            default = Some(Err(reason));
        }
        Ok(Self { default, tool_use })
    }

    /// `value` is one template, a list of named ones, or an object that maps names to templates.
    fn parse(file: &str, value: &Value) -> Self {
        let get_source = |template: &Value| match template {
            Value::String(source) => Ok(source.clone()),
            other => {
                Err(format!("chat_template in {file} has {} for a template", describe_type(other)))
            }
        };
        let find_template = |name: &str| match value {
            Value::Array(entries) => {
                entries.iter().rfind(|entry| entry["name"] == name).map(|entry| &entry["template"])
            }
            Value::Object(templates) => templates.get(name),
            single => (name == "default").then_some(single),
        };
        let report_missing =
            || Err(format!("chat_template in {file} has no template named \"default\""));
        Self {
            default: Some(find_template("default").map_or_else(report_missing, get_source)),
            tool_use: find_template("tool_use").map(get_source),
        }
    }
}

/// Only for a local checkpoint.
fn has_additional_templates(checkpoint: &Checkpoint) -> Result<bool> {
    let directory = checkpoint.find_file(ADDITIONAL_DIRECTORY)?;
    let mut entries =
        directory.and_then(|path| path.read_dir().ok()).into_iter().flatten().flatten();
    Ok(entries.any(|entry| entry.path().extension().is_some_and(|suffix| suffix == "jinja")))
}

fn read_source(path: &Path) -> Source {
    match std::fs::read_to_string(path) {
        Ok(source) => Ok(source.trim_start_matches('\u{feff}').into()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}
