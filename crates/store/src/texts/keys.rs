//! Keys that identify duplicate texts, so that none is on both sides of a split.

use std::collections::HashMap;
use std::hash::Hash;

use crate::{ChatMessage, TextRecord};

/// A key that is equal for texts that differ only in letter case, whitespace and punctuation.
///
/// ```
/// use conceptology_store::get_text_key;
///
/// assert_eq!(get_text_key("It rains."), get_text_key("it  RAINS!"));
/// assert_ne!(get_text_key("1 < 2"), get_text_key("1 > 2"));
/// ```
pub fn get_text_key(text: &str) -> String {
    let is_kept = |c: &char| !c.is_whitespace() && !is_punctuation(*c);
    let key: String = text.to_lowercase().chars().filter(is_kept).collect();
    if key.is_empty() { text.trim().into() } else { key }
}

/// [`get_text_key`] of a text, or of a chat's messages, reasoning and tool calls.
pub fn get_record_key(record: &TextRecord) -> String {
    let chat = match record {
        TextRecord::Text(text) => return get_text_key(text),
        TextRecord::Chat(chat) => chat,
    };
    let mut text = String::new();
    for message in &chat.messages {
        text.push_str(&message.content);
        // Identifiers and weights differ between copies of one chat.
        for key in ChatMessage::REASONING_FIELDS {
            text.extend(message.fields.get(key).and_then(|value| value.as_str()));
        }
        let calls = message.fields.get("tool_calls").and_then(|calls| calls.as_array());
        for call in calls.into_iter().flatten() {
            text.push_str(&call.get("function").unwrap_or(call).to_string());
        }
    }
    get_text_key(&text)
}

/// The key of one side of a pair. It includes the prompt, as many prompts share a reply like "Yes".
pub fn get_side_key(prompt: Option<&TextRecord>, side: &TextRecord) -> String {
    prompt.into_iter().chain([side]).map(get_record_key).collect()
}

/// For each item, the index of the first item of its group. Items that share a key, directly or
/// through other items, are in one group.
///
/// ```
/// let groups = conceptology_store::group_by_shared_keys([[1, 2], [3, 4], [5, 6], [4, 1]]);
/// assert_eq!(groups, [0, 0, 2, 0]);
/// ```
pub fn group_by_shared_keys<K: Eq + Hash>(
    items: impl IntoIterator<Item = impl IntoIterator<Item = K>>,
) -> Vec<usize> {
    let (mut parents, mut first_items) = (Vec::new(), HashMap::new());
    for (index, keys) in items.into_iter().enumerate() {
        parents.push(index);
        for key in keys {
            let other_root = find_root(&mut parents, *first_items.entry(key).or_insert(index));
            let own_root = find_root(&mut parents, index);
            parents[own_root.max(other_root)] = own_root.min(other_root);
        }
    }
    (0..parents.len()).map(|index| find_root(&mut parents, index)).collect()
}

fn find_root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}

/// Arithmetic and currency signs change the meaning of a text, so they are not punctuation.
fn is_punctuation(character: char) -> bool {
    character.is_ascii_punctuation() && !"+<=>$%/^".contains(character)
        || matches!(character, '\u{200b}'..='\u{205e}' | '\u{3001}'..='\u{3003}' | '\u{3008}'..='\u{3011}')
        || "¡¿«»،؛؟।！（），．：；？".contains(character)
}

/// 16 hex digits that identify `text` in a saved file.
pub fn hash_text(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].into()
}
