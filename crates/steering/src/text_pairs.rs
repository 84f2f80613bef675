//! Contrast pairs whose prompts and sides may be chats.

use std::path::Path;

use conceptology_store::{
    Chat, Columns, Layout, Location, PROMPT_ROLES, Purpose, Record, Role, Table, TextRecord,
    read_lines,
};

use crate::{Error, Result};

/// Two texts or chats that differ in one property, and what they follow.
///
/// | `prompt` | sides that are text | sides that are chats |
/// |---|---|---|
/// | `None` | whole texts | whole chats |
/// | text | its continuations | never |
/// | chat | the assistant's replies | the messages that follow it |
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextPair {
    /// What both sides continue or answer.
    pub prompt: Option<TextRecord>,
    /// With the property.
    pub positive: TextRecord,
    /// Without it. It is a chat if and only if `positive` is.
    pub negative: TextRecord,
    /// Where the pair was read.
    pub location: Location,
}

impl TextPair {
    /// Whether the prompt or the sides are chats.
    pub fn is_chat(&self) -> bool {
        self.prompt.as_ref().unwrap_or(&self.positive).is_chat()
    }
}

/// Like [`read_pairs`](crate::read_pairs), with a choice of `columns`, and for any chats: DPO and
/// TRL preference pairs, ShareGPT, system messages, tools, and two different whole chats.
///
/// ```
/// use conceptology_steering::read_text_pairs;
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("quiz.csv");
/// std::fs::write(&path, "system,Query,Right,Wrong\nBe brief.,Is ice cold?,Yes.,No.\n")?;
/// let pairs = read_text_pairs(&path, &"user=Query,positive=Right,negative=Wrong".parse()?)?;
/// assert_eq!(pairs[0].prompt.as_ref().unwrap().get_texts(), ["Be brief.", "Is ice cold?"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If a file is missing or malformed, a pair lacks a side, or a column with content is not read.
pub fn read_text_pairs(path: impl AsRef<Path>, columns: &Columns) -> Result<Vec<TextPair>> {
    let path = path.as_ref();
    if path.is_dir() {
        return read_directory(path);
    }
    parse_text_pairs(&Table::read(path, &columns.get_header_names(&[Role::Positive]))?, columns)
}

/// The pairs in a table, as [`read_text_pairs`] finds them.
///
/// # Errors
/// As [`read_text_pairs`].
pub fn parse_text_pairs(table: &Table, columns: &Columns) -> Result<Vec<TextPair>> {
    let roles = [&[Role::Positive, Role::Negative], &PROMPT_ROLES[..]].concat();
    let layout = Layout::new(table, columns, &roles)?;
    let side_columns = [layout.require(Role::Positive)?, layout.require(Role::Negative)?];
    let prompt_role = layout.select_prompt_role(&[Role::User, Role::Prompt, Role::Messages]);
    let mut pairs = Vec::with_capacity(table.rows.len());
    for row in &table.rows {
        let prompt = layout.read_prompt(row, prompt_role)?;
        let [positive, negative] = side_columns.map(|column| table.read_cell(row, column));
        pairs.push(build_pair(table, row, prompt, [positive?, negative?])?);
    }
    let read_columns = [&side_columns[..], &layout.get_prompt_columns(prompt_role)].concat();
    let records: Vec<Vec<_>> = pairs
        .iter()
        .map(|pair| pair.prompt.iter().chain([&pair.positive, &pair.negative]).collect())
        .collect();
    layout.check_unread_columns(&read_columns, &records, Purpose::Texts)?;
    Ok(pairs)
}

fn build_pair(
    table: &Table,
    row: &Record,
    prompt: Option<TextRecord>,
    sides: [TextRecord; 2],
) -> Result<TextPair> {
    let has_chat_side = sides.iter().any(TextRecord::is_chat);
    let (prompt, sides) = match prompt {
        None if !has_chat_side => (None, sides),
        Some(TextRecord::Text(text)) if !has_chat_side => {
            (Some(TextRecord::Text(text.trim_matches(' ').into())), sides)
        }
        prompt => {
            let mut prompt = prompt.map(|prompt| prompt.into_chat("user")).unwrap_or_default();
            let sides = sides.map(|side| side.into_chat("assistant"));
            // Some preference sets copy the chosen chat into a column `messages`.
            if sides.iter().any(|side| side.messages == prompt.messages) {
                prompt.messages.clear();
            }
            let [positive, negative] = sides
                .map(|side| join_chat(&prompt, side).map_err(|reason| table.error(row, reason)));
            split_shared_prompt(positive?, negative?)
        }
    };
    let [positive, negative] = sides.map(trim_side);
    Ok(TextPair { prompt, positive, negative, location: table.locate_row(row) })
}

/// The whole chat of one side, which may or may not repeat `prompt`.
fn join_chat(prompt: &Chat, mut side: Chat) -> Result<Chat, &'static str> {
    let (system_messages, turns): (Vec<_>, Vec<_>) =
        prompt.messages.iter().partition(|message| message.role == "system");
    let is_in_side = |role: &str, content: &str| {
        side.messages.iter().any(|own| own.role == role && own.content.trim() == content.trim())
    };
    let repeats_prompt = turns.iter().all(|turn| is_in_side(&turn.role, &turn.content));
    let starts_with_user =
        side.messages.first().is_some_and(|first| ["system", "user"].contains(&&*first.role));
    let prefix = if repeats_prompt {
        if !side.has_role("system") {
            system_messages.into_iter().cloned().collect()
        } else if system_messages.iter().all(|message| is_in_side("system", &message.content)) {
            Vec::new()
        } else {
            return Err("the row's system message differs from that of a side");
        }
    } else if starts_with_user && !prompt.is_answered() {
        return Err("the prompt differs from the user's turn in a side; ignore one with --columns");
    } else {
        prompt.messages.clone()
    };
    side.messages.splice(0..0, prefix);
    if side.messages.iter().all(|message| ["system", "assistant"].contains(&&*message.role))
        && side.is_answered()
    {
        return Err("a reply has no user's turn; name its column with --columns user=NAME");
    }
    if side.tools.is_empty() {
        side.tools = prompt.tools.clone();
    }
    Ok(side)
}

/// Splits off the messages that both chats begin with, if the assistant answers them in both.
fn split_shared_prompt(
    mut positive: Chat,
    mut negative: Chat,
) -> (Option<TextRecord>, [TextRecord; 2]) {
    let shared_count =
        positive.messages.iter().zip(&negative.messages).take_while(|(a, b)| a == b).count();
    let is_reply_start = |&index: &usize| {
        let is_assistant = |chat: &Chat, index: usize| {
            chat.messages.get(index).is_some_and(|message| message.role == "assistant")
        };
        is_assistant(&positive, index)
            && is_assistant(&negative, index)
            && !is_assistant(&positive, index - 1)
    };
    let reply_start = (1..=shared_count).rfind(is_reply_start);
    let Some(reply_start) = reply_start.filter(|_| positive.tools == negative.tools) else {
        return (None, [positive, negative].map(TextRecord::Chat));
    };
    let replies = [&mut positive, &mut negative].map(|chat| chat.messages.split_off(reply_start));
    let are_plain = replies.iter().all(|reply| reply.len() == 1 && reply[0].fields.is_empty());
    let sides = replies.map(|mut reply| {
        if are_plain {
            TextRecord::Text(reply.remove(0).content)
        } else {
            TextRecord::Chat(Chat::new(reply))
        }
    });
    if let [user] = &mut positive.messages[..] {
        user.content = user.content.trim().into();
    }
    (Some(TextRecord::Chat(positive)), sides)
}

/// CAA's `(A)` loses its closing bracket, so that the last token is the letter.
fn trim_side(side: TextRecord) -> TextRecord {
    let TextRecord::Text(text) = &side else { return side };
    let text = text.trim();
    let is_choice = matches!(text.as_bytes(), [b'(', b'A'..=b'Z', b')']);
    TextRecord::Text(if is_choice { &text[..2] } else { text }.into())
}

/// llama.cpp's `positive.txt` and `negative.txt`.
fn read_directory(directory: &Path) -> Result<Vec<TextPair>> {
    let positive = read_lines(directory.join("positive.txt"))?;
    let negative = read_lines(directory.join("negative.txt"))?;
    if positive.len() != negative.len() || positive.is_empty() {
        let reason = format!(
            "positive.txt has {} lines and negative.txt has {}",
            positive.len(),
            negative.len()
        );
        return Err(Error::file(directory, reason));
    }
    let mut pairs = Vec::new();
    for (line, (positive, negative)) in (1..).zip(positive.iter().zip(&negative)) {
        if positive.is_empty() != negative.is_empty() {
            let reason =
                format!("line {line} is blank in only one of positive.txt and negative.txt");
            return Err(Error::file(directory, reason));
        }
        if positive.is_empty() {
            continue;
        }
        let location = Location { path: directory.into(), line };
        let parse_side = |text: &str| {
            Ok::<_, Error>(match TextRecord::parse_line(text, &location)? {
                TextRecord::Text(text) => TextRecord::Text(unescape(&text)),
                chat => chat,
            })
        };
        let (positive, negative) = (parse_side(positive)?, parse_side(negative)?);
        if positive.is_chat() != negative.is_chat() {
            let reason =
                format!("line {line} is a chat in only one of positive.txt and negative.txt");
            return Err(Error::file(directory, reason));
        }
        pairs.push(TextPair { prompt: None, positive, negative, location });
    }
    Ok(pairs)
}

/// llama.cpp's lines spell a line break as `\n`.
fn unescape(line: &str) -> String {
    let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\r", "\r"), ("\\\"", "\""), ("\\'", "'")];
    let plain = |part: &str| {
        escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to))
    };
    line.split("\\\\").map(plain).collect::<Vec<_>>().join("\\")
}
