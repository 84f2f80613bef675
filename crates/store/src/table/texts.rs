//! The rows of a table as texts and chats.

use serde_json::Value;

use super::unread::is_empty_cell;
use super::{
    Chat, ChatMessage, Layout, Purpose, Record, Role, TextRecord, count_words, parse_nested_cell,
};
use crate::Result;

/// The space, if any, that joins `continuation` to the plain text `prompt`.
///
/// ```
/// assert_eq!(conceptology_store::get_separator("The sky is", "blue"), " ");
/// assert_eq!(conceptology_store::get_separator("The sky is", ", I think, blue"), "");
/// ```
pub fn get_separator(prompt: &str, continuation: &str) -> &'static str {
    // Scripts from U+2E80 on are written without spaces.
    let is_adjacent = prompt.ends_with(|c: char| c.is_whitespace() || c >= '\u{2e80}')
        || continuation.starts_with(|c: char| c.is_whitespace() || ",.;:!?".contains(c));
    if is_adjacent { "" } else { " " }
}

impl Layout<'_> {
    /// One text or chat for each row. The layout needs [`PROMPT_ROLES`](crate::PROMPT_ROLES), [`Role::Text`] and
    /// [`Role::Response`]. The caller reads the columns of `other_roles` itself.
    ///
    /// ```
    /// use conceptology_store::{Columns, Layout, PROMPT_ROLES, Purpose, Role, Table};
    ///
    /// let table = Table::parse("a.csv", "system,instruction,output\nBe brief.,Why?,Because.\n", &[])?;
    /// let roles = [&PROMPT_ROLES[..], &[Role::Text, Role::Response]].concat();
    /// let layout = Layout::new(&table, &Columns::default(), &roles)?;
    /// assert_eq!(layout.read_texts(Purpose::Texts, &[])?[0].get_texts(), ["Be brief.", "Why?", "Because."]);
    /// assert_eq!(layout.read_texts(Purpose::Prompts, &[])?[0].get_texts(), ["Be brief.", "Why?"]);
    /// # Ok::<(), conceptology_store::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no text column, as [`Table::read_cell`](crate::Table::read_cell), or as [`Layout::check_unread_columns`].
    pub fn read_texts(&self, purpose: Purpose, other_roles: &[Role]) -> Result<Vec<TextRecord>> {
        let main_role = self.select_main_role(purpose)?;
        let mut read_columns = self.get_prompt_columns(Some(main_role));
        read_columns.extend(other_roles.iter().filter_map(|&role| self.find(role)));
        if purpose == Purpose::Prompts && self.is_text_a_reference(main_role) {
            read_columns.extend(self.find(Role::Text));
        }
        let takes_response = purpose == Purpose::Texts
            && (main_role != Role::Text || self.is_explicit(Role::Response));
        let response_column = self.find(Role::Response).filter(|_| takes_response);
        read_columns.extend(response_column);
        let response_column = response_column.filter(|&column| !self.holds_answer_lists(column));

        let mut records = Vec::with_capacity(self.table.rows.len());
        for row in &self.table.rows {
            let prompt = self.read_prompt(row, Some(main_role))?;
            let prompt = prompt.ok_or_else(|| self.describe_missing(&[main_role]))?;
            records.push(match response_column.filter(|&column| has_value(row, column)) {
                Some(column) => append_response(prompt, self.table.read_cell(row, column)?),
                None => prompt,
            });
        }
        let by_row: Vec<_> = records.iter().map(|record| vec![record]).collect();
        self.check_unread_columns(&read_columns, &by_row, purpose)?;
        Ok(records)
    }

    /// The cell of `main_role` with the row's input, history, system message and tools. It is
    /// `None` if the table has none of those columns.
    ///
    /// # Errors
    /// As [`Table::read_cell`](crate::Table::read_cell), and if two columns contradict each other.
    pub fn read_prompt(&self, row: &Record, main_role: Option<Role>) -> Result<Option<TextRecord>> {
        let main = main_role.map(|role| self.read_main_cell(row, role)).transpose()?;
        let chat_roles = [Role::History, Role::System, Role::Tools];
        if chat_roles.iter().all(|&role| self.find(role).is_none()) {
            return Ok(main);
        }
        let [history, system, tools] =
            chat_roles.map(|role| self.find(role).filter(|&column| has_value(row, column)));
        let mut chat = main.map(|main| main.into_chat("user")).unwrap_or_default();
        if let Some(column) = history {
            let start = chat.messages.iter().take_while(|turn| turn.role == "system").count();
            chat.messages.splice(start..start, self.read_history(row, column)?);
        }
        if let Some(column) = system {
            self.insert_system_message(row, column, main_role, &mut chat)?;
        }
        if let Some(column) = tools {
            chat.tools.extend(self.read_tools(row, column)?);
        }
        Ok(Some(TextRecord::Chat(chat)))
    }

    /// The columns that [`Layout::read_prompt`] reads.
    pub fn get_prompt_columns(&self, main_role: Option<Role>) -> Vec<usize> {
        let roles = main_role.into_iter().chain([Role::History, Role::System, Role::Tools]);
        let input_column = main_role.and_then(|role| self.find_input_column(role));
        roles.filter_map(|role| self.find(role)).chain(input_column).collect()
    }

    /// Like [`Layout::select_role`], with a column named `input` as the last resort.
    pub fn select_prompt_role(&self, roles: &[Role]) -> Option<Role> {
        self.select_role(roles).or_else(|| self.select_role(&[Role::Input]))
    }

    fn select_main_role(&self, purpose: Purpose) -> Result<Role> {
        let roles = match purpose {
            Purpose::Texts => [Role::Messages, Role::Text, Role::Prompt, Role::User],
            Purpose::Prompts if self.is_text_a_reference(Role::User) => {
                [Role::Messages, Role::Prompt, Role::User, Role::Text]
            }
            Purpose::Prompts => [Role::Messages, Role::Prompt, Role::Text, Role::User],
        };
        let expected = [Role::Text, Role::Prompt, Role::User, Role::Messages];
        self.select_prompt_role(&roles).ok_or_else(|| self.describe_missing(&expected))
    }

    /// Whether the text column is the answer to the prompt, or the prompt and answer together.
    fn is_text_a_reference(&self, prompt_role: Role) -> bool {
        let (Some(text), Some(prompt)) = (self.find(Role::Text), self.find(prompt_role)) else {
            return false;
        };
        let is_included = |row: &Record| row.cells[text].contains(row.cells[prompt].trim());
        prompt_role == Role::Prompt || self.table.rows.iter().all(is_included)
    }

    /// Question-answering sets list the accepted answers, which are no part of the chat.
    fn holds_answer_lists(&self, column: usize) -> bool {
        let is_answer_list = |row: &Record| match parse_nested_cell(&row.cells[column]) {
            Some(Value::Array(items)) => items.iter().all(Value::is_string),
            _ => !has_value(row, column),
        };
        !self.table.is_string_column[column] && self.table.rows.iter().all(is_answer_list)
    }

    fn find_input_column(&self, main_role: Role) -> Option<usize> {
        let takes_input = main_role == Role::User || self.is_explicit(Role::Input);
        self.find(Role::Input).filter(|_| takes_input && main_role != Role::Input)
    }

    fn read_main_cell(&self, row: &Record, role: Role) -> Result<TextRecord> {
        let column = self.require(role)?;
        let mut record = self.table.read_cell(row, column)?;
        if role == Role::Messages && !record.is_chat() {
            let name = &self.table.header[column];
            let reason = format!("column {name:?} needs messages, each with a role and content");
            return Err(self.table.error(row, reason));
        }
        if let Some(column) = self.find_input_column(role).filter(|&column| has_value(row, column))
        {
            let input = self.read_plain_text(row, column)?;
            let text = match &mut record {
                TextRecord::Text(text) => Some(text),
                TextRecord::Chat(chat) => {
                    let last_user_turn = chat.messages.iter_mut().rfind(|turn| turn.role == "user");
                    last_user_turn.map(|turn| &mut turn.content)
                }
            };
            let text = text.ok_or_else(|| self.table.error(row, "the input has no user turn"))?;
            *text = format!("{text}\n\n{input}");
        }
        Ok(match record {
            TextRecord::Text(text) if matches!(role, Role::User | Role::Input) => {
                TextRecord::from_user(text.trim_end())
            }
            record => record,
        })
    }

    fn read_plain_text(&self, row: &Record, column: usize) -> Result<String> {
        match self.table.read_cell(row, column)? {
            TextRecord::Text(text) => Ok(text.trim().into()),
            TextRecord::Chat(_) => {
                let name = &self.table.header[column];
                Err(self.table.error(row, format!("column {name:?} must hold text, not a chat")))
            }
        }
    }

    fn insert_system_message(
        &self,
        row: &Record,
        column: usize,
        main_role: Option<Role>,
        chat: &mut Chat,
    ) -> Result<()> {
        let (name, text) = (&self.table.header[column], self.read_plain_text(row, column)?);
        // Evaluation sets name the system that wrote each text.
        if main_role == Some(Role::Text)
            && count_words(&text) < 2
            && !self.is_explicit(Role::System)
        {
            let reason = format!(
                "{text:?} could be a system message or a name; pass --columns system={name} or ignore={name}"
            );
            return Err(self.table.error(row, reason));
        }
        match chat.messages.iter().find(|message| message.role == "system") {
            None => chat.messages.insert(0, ChatMessage::new("system", text)),
            Some(message) if message.content.trim() == text => {}
            Some(_) => {
                let reason = format!("column {name:?} differs from the chat's own system message");
                return Err(self.table.error(row, reason));
            }
        }
        Ok(())
    }

    /// Alpaca's pairs of an instruction and a reply, or messages.
    fn read_history(&self, row: &Record, column: usize) -> Result<Vec<ChatMessage>> {
        let value = parse_nested_cell(&row.cells[column]).unwrap_or_default();
        if let Ok(exchanges) = serde_json::from_value::<Vec<[String; 2]>>(value) {
            let to_messages = |[user, assistant]: [String; 2]| {
                [ChatMessage::new("user", user), ChatMessage::new("assistant", assistant)]
            };
            return Ok(exchanges.into_iter().flat_map(to_messages).collect());
        }
        match self.table.read_cell(row, column)? {
            TextRecord::Chat(chat) => Ok(chat.messages),
            TextRecord::Text(_) => Err(self
                .table
                .error(row, "the history must be messages, or a list of [user, assistant] pairs")),
        }
    }

    fn read_tools(&self, row: &Record, column: usize) -> Result<Vec<Value>> {
        match parse_nested_cell(&row.cells[column]) {
            Some(Value::Array(tools)) if tools.iter().all(Value::is_object) => Ok(tools),
            Some(tool @ Value::Object(_)) => Ok(vec![tool]),
            _ => Err(self.table.error(row, "the tools must be a list of objects")),
        }
    }
}

fn append_response(prompt: TextRecord, response: TextRecord) -> TextRecord {
    if let (TextRecord::Text(prompt), TextRecord::Text(response)) = (&prompt, &response) {
        return TextRecord::Text(format!("{prompt}{}{response}", get_separator(prompt, response)));
    }
    let (mut chat, response) = (prompt.into_chat("user"), response.into_chat("assistant"));
    if response.messages.starts_with(&chat.messages) {
        chat.messages = response.messages;
    } else if !chat.messages.ends_with(&response.messages) {
        chat.messages.extend(response.messages);
    }
    chat.tools.extend(response.tools);
    TextRecord::Chat(chat)
}

fn has_value(row: &Record, column: usize) -> bool {
    !is_empty_cell(&row.cells[column])
}
