//! Saved API responses, in OpenAI's Chat, Completions, Batch and Responses formats.

use std::path::Path;

use anyhow::Result;
use conceptology_store::{
    Columns, Layout, Record, Role, Table, get_record_key, parse_boolean, parse_nested_cell,
};
use serde_json::Value;

/// OpenAI writes this for a token outside its top 20.
const MISSING_LOG_PROB: f64 = -9999.0;
/// Rounding can put the log-probability of a certain token slightly above 0.
const MAX_LOG_PROB: f64 = 1e-3;
/// The keys that lead from a response towards its tokens.
const WRAPPER_KEYS: [&str; 7] =
    ["response", "body", "choices", "output", "logprobs", "token_logprobs", "content"];
const QUESTION_ROLES: [Role; 3] = [Role::User, Role::Prompt, Role::Messages];

/// The token log-probabilities of one reply, and its class.
#[derive(Debug)]
pub(super) struct LabelledReply {
    /// Excludes missing values.
    pub log_probs: Vec<f64>,
    /// Includes the tokens whose log-probability is missing.
    pub token_count: usize,
    pub is_invented: bool,
    /// Equal for replies to the same question.
    pub request_key: String,
}

/// One reply for each choice of each row.
pub(super) fn read_replies(path: &Path, columns: &Columns) -> Result<Vec<LabelledReply>> {
    let table = Table::read(path, &columns.get_header_names(&[Role::Label]))?;
    let roles = [&[Role::Label, Role::LogProbs, Role::Response], &QUESTION_ROLES[..]].concat();
    let layout = Layout::new(&table, columns, &roles)?;
    let label_column = layout.require(Role::Label)?;
    let response_columns = find_response_columns(&layout)?;
    let question_column = layout.select_role(&QUESTION_ROLES).and_then(|role| layout.find(role));
    let mut replies = Vec::new();
    for row in &table.rows {
        let is_invented = parse_label(&table, row, label_column)?;
        let question = question_column.and_then(|column| table.read_cell(row, column).ok());
        let response =
            response_columns.iter().find_map(|&column| parse_nested_cell(&row.cells[column]));
        let response = response.unwrap_or_default();
        for tokens in split_choices(&response) {
            let log_probs = parse_log_probs(&tokens).map_err(|reason| table.error(row, reason))?;
            replies.push(LabelledReply {
                log_probs,
                token_count: tokens.len(),
                is_invented,
                request_key: match &question {
                    Some(question) => get_record_key(question),
                    None => table.locate_row(row).to_string(),
                },
            });
        }
    }
    Ok(replies)
}

/// Each API keeps its tokens under another key, and one file may hold responses of several.
fn find_response_columns(layout: &Layout<'_>) -> Result<Vec<usize>> {
    let role = layout.select_role(&[Role::LogProbs, Role::Response]).unwrap_or(Role::LogProbs);
    let mut columns = vec![layout.require(role)?];
    for name in Role::LogProbs.get_column_names() {
        let column = layout.get_table().column(&[name])?;
        columns.extend(column.filter(|&column| !layout.has_role(column, Role::Ignore)));
    }
    Ok(columns)
}

fn parse_label(table: &Table, row: &Record, column: usize) -> Result<bool> {
    let label = table.filled(row, column)?.trim().to_lowercase();
    let class = match label.as_str() {
        "invented" => Some(true),
        "real" => Some(false),
        other => parse_boolean(other),
    };
    Ok(class.ok_or_else(|| table.error(row, format!("the label must be 0 or 1, not {label:?}")))?)
}

/// The tokens of each choice. The output items of the Responses API make up one reply.
fn split_choices(response: &Value) -> Vec<Vec<&Value>> {
    let is_choice = |item: &Value| item.get("logprobs").is_some() && item.get("type").is_none();
    match response {
        Value::Array(items) if items.iter().any(is_choice) => {
            items.iter().map(collect_tokens).collect()
        }
        _ => {
            unwrap_response(response).map_or_else(|| vec![collect_tokens(response)], split_choices)
        }
    }
}

/// The log-probability values under `value`, in order. A missing one is null.
fn collect_tokens(value: &Value) -> Vec<&Value> {
    let Value::Array(items) = value else {
        return unwrap_response(value).map(collect_tokens).unwrap_or_default();
    };
    let mut tokens = Vec::new();
    for item in items {
        match item {
            Value::Object(fields) if fields.contains_key("logprob") => {
                tokens.push(&item["logprob"])
            }
            Value::Object(_) => tokens.extend(collect_tokens(item)),
            _ => tokens.push(item),
        }
    }
    tokens
}

fn unwrap_response(value: &Value) -> Option<&Value> {
    WRAPPER_KEYS.iter().filter_map(|key| value.get(key)).find(|inner| !inner.is_null())
}

/// The values of `tokens` that are not missing.
fn parse_log_probs(tokens: &[&Value]) -> Result<Vec<f64>, String> {
    let mut log_probs = Vec::new();
    for token in tokens.iter().filter(|token| !token.is_null()) {
        match token.as_f64() {
            Some(value) if value <= MISSING_LOG_PROB => {}
            Some(value) if value <= MAX_LOG_PROB => log_probs.push(value),
            _ => return Err(format!("{token} is not a log-probability")),
        }
    }
    if log_probs.is_empty() {
        return Err("the response has no token log-probabilities".into());
    }
    Ok(log_probs)
}
