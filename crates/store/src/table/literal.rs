//! Lists and objects inside a cell: JSON, or the Python literals that pandas writes to CSV.

use serde_json::{Map, Value};

use super::unique_keys::parse_json;

/// The same limit as serde_json's.
const MAX_DEPTH: usize = 128;

/// The list or object that a cell spells, as JSON or as a Python literal.
///
/// ```
/// use conceptology_store::parse_nested_cell;
///
/// assert_eq!(parse_nested_cell("['a', None]"), Some(serde_json::json!(["a", null])));
/// assert_eq!(parse_nested_cell("[laughs] Hello"), None);
/// ```
pub fn parse_nested_cell(cell: &str) -> Option<Value> {
    if !cell.trim_start().starts_with(['[', '{']) {
        return None;
    }
    parse_json(cell).ok().or_else(|| {
        let mut parser = LiteralParser { rest: cell };
        parser.parse_value(0).filter(|_| parser.rest.trim().is_empty())
    })
}

struct LiteralParser<'a> {
    rest: &'a str,
}

impl LiteralParser<'_> {
    fn parse_value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            None
        } else if self.consume("[") {
            self.parse_list("]", depth)
        } else if self.consume("(") {
            self.parse_list(")", depth)
        } else if self.consume("{") {
            self.parse_dict(depth)
        } else if self.consume("array(") {
            // NumPy's `array([...], dtype=object)`, from a nested Parquet column.
            let list = self.parse_value(depth + 1)?;
            self.rest = self.rest.split_once(')')?.1;
            Some(list)
        } else if self.rest.starts_with(['\'', '"']) {
            self.parse_string().map(Value::String)
        } else {
            self.parse_scalar()
        }
    }

    /// Commas are optional, as NumPy prints arrays without them.
    fn parse_list(&mut self, closing: &str, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        while !self.consume(closing) {
            items.push(self.parse_value(depth + 1)?);
            self.consume(",");
        }
        Some(Value::Array(items))
    }

    fn parse_dict(&mut self, depth: usize) -> Option<Value> {
        let mut fields = Map::new();
        while !self.consume("}") {
            let key = self.parse_string()?;
            if !self.consume(":") || fields.insert(key, self.parse_value(depth + 1)?).is_some() {
                return None;
            }
            self.consume(",");
        }
        Some(Value::Object(fields))
    }

    fn parse_string(&mut self) -> Option<String> {
        let mut characters = self.rest.chars();
        let quote = characters.next().filter(|quote| ['\'', '"'].contains(quote))?;
        let mut text = String::new();
        loop {
            match characters.next()? {
                '\\' => text.push(parse_escape(&mut characters)?),
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Some(text)
    }

    fn parse_scalar(&mut self) -> Option<Value> {
        let is_delimiter = |c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c);
        let end = self.rest.find(is_delimiter).unwrap_or(self.rest.len());
        let (token, rest) = self.rest.split_at(end);
        self.rest = rest;
        match token {
            "None" | "nan" => Some(Value::Null),
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            // NumPy prints 1.0 as `1.`.
            _ => token.trim_end_matches('.').parse().ok().map(Value::Number),
        }
    }

    /// Skips space, and then `token` if it comes next.
    fn consume(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }
}

/// The escapes that Python's `repr` writes.
fn parse_escape(characters: &mut std::str::Chars<'_>) -> Option<char> {
    let digit_count = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        literal @ ('\\' | '\'' | '"') => return Some(literal),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let digits: String = characters.take(digit_count).collect();
    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)
}
