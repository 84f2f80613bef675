//! Merges the added tokens that a tokenizer's files declare. Their order determines their ids.

use std::collections::HashMap;

use super::added::AddedToken;
use super::class::TokenizerClass;
use super::settings::TokenizerSettings;

/// Tokens in the order of their first insertion.
#[derive(Default)]
struct TokenList {
    tokens: Vec<AddedToken>,
    index_by_content: HashMap<String, usize>,
}

impl TokenList {
    /// A token that is present keeps its index and takes the new flags.
    fn insert(&mut self, token: AddedToken) {
        match self.index_by_content.get(&token.content) {
            Some(&index) => self.tokens[index] = token,
            None if token.content.is_empty() => {}
            None => {
                self.index_by_content.insert(token.content.clone(), self.tokens.len());
                self.tokens.push(token);
            }
        }
    }
}

/// The added tokens as transformers orders them. `stored_tokens` are those of `tokenizer.json`.
pub(super) fn merge_added_tokens(
    stored_tokens: Vec<AddedToken>,
    settings: &TokenizerSettings,
    class: TokenizerClass,
) -> Vec<AddedToken> {
    let mut declared_tokens = settings.added_tokens.clone();
    if !settings.has_decoder {
        declared_tokens.extend(stored_tokens.iter().map(|token| (token.id, token.clone())));
    }
    let mut list = TokenList::default();
    if class == TokenizerClass::Generic {
        stored_tokens.into_iter().for_each(|token| list.insert(token));
    }
    for mut token in declared_tokens.into_values() {
        if settings.list_named_tokens().any(|(_, named)| named.content == token.content) {
            token.mark_special();
        }
        list.insert(token);
    }
    for token in settings.list_special_tokens() {
        if class == TokenizerClass::Qwen2 {
            // This class adds its special tokens again, with the default flags.
            list.insert(AddedToken::new(&token.content, true));
        } else if !list.index_by_content.contains_key(&token.content) {
            list.insert(token.clone());
        }
    }
    list.tokens
}
