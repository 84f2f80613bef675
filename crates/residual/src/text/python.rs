//! The behaviour of Python's values that chat templates depend on: `json.dumps`, `str` and methods.

use minijinja::value::{Kwargs, Rest, Tuple, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Error, ErrorKind, State, Value};

const MAX_DEPTH: usize = 128;
const MAX_INDENT: usize = 256;

pub(super) fn create_error(reason: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, reason.to_string())
}

/// transformers' `tojson(ensure_ascii, indent, separators, sort_keys)`, which escapes no HTML.
pub(super) fn dump_json(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let arguments: Vec<Value> = arguments.0.into_iter().map(Value::from).collect();
    let (positional, keywords): (&[Value], Kwargs) = from_args(&arguments)?;
    let get_argument = |index: usize, name: &str| -> Result<Option<Value>, Error> {
        let argument = positional.get(index).cloned().or(keywords.get::<Option<Value>>(name)?);
        Ok(argument.filter(|value| !value.is_none() && !value.is_undefined()))
    };
    let indent = match get_argument(1, "indent")? {
        None => None,
        Some(indent) if indent.kind() == ValueKind::String => Some(indent.to_string()),
        Some(indent) => Some(" ".repeat(usize::try_from(indent)?.min(MAX_INDENT))),
    };
    let (item_separator, key_separator) = match get_argument(2, "separators")? {
        Some(pair) => {
            (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string())
        }
        None => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let format = JsonFormat {
        ensure_ascii: get_argument(0, "ensure_ascii")?.is_some_and(|flag| flag.is_true()),
        sort_keys: get_argument(3, "sort_keys")?.is_some_and(|flag| flag.is_true()),
        indent,
        item_separator,
        key_separator,
    };
    keywords.assert_all_used()?;
    format.dump_value(value, 0)
}

struct JsonFormat {
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<String>,
    item_separator: String,
    key_separator: String,
}

impl JsonFormat {
    fn dump_value(&self, value: &Value, depth: usize) -> Result<String, Error> {
        check_depth(depth)?;
        match value.kind() {
            ValueKind::String => Ok(self.dump_string(&value.to_string())),
            ValueKind::Number => format_value(value),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| self.dump_value(&item, depth + 1));
                Ok(format!("[{}]", self.join_items(items.collect::<Result<_, _>>()?, depth)))
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let mut entries = Vec::new();
                for key in keys {
                    let item = self.dump_value(&value.get_item(&key)?, depth + 1)?;
                    entries.push(self.dump_string(&key.to_string()) + &self.key_separator + &item);
                }
                Ok(format!("{{{}}}", self.join_items(entries, depth)))
            }
            _ => serde_json::to_string(value).map_err(create_error),
        }
    }

    fn dump_string(&self, text: &str) -> String {
        let json = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return json;
        }
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        json.encode_utf16().map(escape).collect()
    }

    fn join_items(&self, items: Vec<String>, depth: usize) -> String {
        match &self.indent {
            Some(indent) if !items.is_empty() => {
                let [inner, outer] = [depth + 1, depth].map(|n| format!("\n{}", indent.repeat(n)));
                format!("{inner}{}{outer}", items.join(&format!("{}{inner}", self.item_separator)))
            }
            _ => items.join(&self.item_separator),
        }
    }
}

/// Python's `str(value)`.
pub(super) fn format_value(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Undefined => Ok(value.to_string()),
        _ => format_repr(value, 0),
    }
}

fn format_repr(value: &Value, depth: usize) -> Result<String, Error> {
    check_depth(depth)?;
    let format_item = |item: Value| format_repr(&item, depth + 1);
    let format_entry = |key: Value| {
        let item = value.get_item(&key)?;
        Ok(format!("{}: {}", format_item(key)?, format_item(item)?))
    };
    match value.kind() {
        ValueKind::Number if !value.is_integer() => Ok(format_float(f64::try_from(value.clone())?)),
        ValueKind::Seq | ValueKind::Iterable if value.downcast_object_ref::<Tuple>().is_none() => {
            let items: Result<Vec<_>, Error> = value.try_iter()?.map(format_item).collect();
            Ok(format!("[{}]", items?.join(", ")))
        }
        ValueKind::Map => {
            let entries: Result<Vec<_>, Error> = value.try_iter()?.map(format_entry).collect();
            Ok(format!("{{{}}}", entries?.join(", ")))
        }
        _ => Ok(format!("{value:?}")),
    }
}

/// Rust and Python turn to exponents at the same magnitudes, but Python writes `1e-05` and `1e+16`.
fn format_float(number: f64) -> String {
    let text = format!("{number:?}");
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let (sign, digits) = exponent.strip_prefix('-').map_or(('+', exponent), |digits| ('-', digits));
    format!("{mantissa}e{sign}{digits:0>2}")
}

fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(create_error(format!("a value is nested more than {MAX_DEPTH} levels deep")));
    }
    Ok(())
}

/// The methods of minijinja-contrib, and others that it lacks.
pub(super) fn call_method(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    match (value.as_str(), method) {
        (Some(text), "removeprefix") => {
            let (prefix,): (&str,) = from_args(arguments)?;
            Ok(text.strip_prefix(prefix).unwrap_or(text).into())
        }
        (Some(text), "removesuffix") => {
            let (suffix,): (&str,) = from_args(arguments)?;
            Ok(text.strip_suffix(suffix).unwrap_or(text).into())
        }
        (Some(text), "partition" | "rpartition") => {
            let (separator,): (&str,) = from_args(arguments)?;
            let join = |(before, after)| [before, separator, after];
            let parts = match method {
                "partition" => text.split_once(separator).map_or([text, "", ""], join),
                _ => text.rsplit_once(separator).map_or(["", "", text], join),
            };
            Ok(Tuple::from(parts.map(Value::from)).into())
        }
        (Some(text), "rsplit") => {
            let (separator, max_split_count): (&str, Option<i64>) = from_args(arguments)?;
            let limit = max_split_count.and_then(|count| usize::try_from(count).ok());
            let piece_count = limit.map_or(usize::MAX, |count| count.saturating_add(1));
            let pieces: Vec<_> = text.rsplitn(piece_count, separator).collect();
            Ok(pieces.into_iter().rev().map(Value::from).collect())
        }
        (Some(text), "index") => {
            let (needle,): (&str,) = from_args(arguments)?;
            let offset = text.find(needle).ok_or_else(|| create_error("substring not found"))?;
            Ok(text[..offset].chars().count().into())
        }
        (None, "index") => {
            let (needle,): (&Value,) = from_args(arguments)?;
            let index = value.try_iter()?.position(|item| item == *needle);
            Ok(index.ok_or_else(|| create_error(format!("{needle} is not in the list")))?.into())
        }
        // Values are immutable.
        (None, "copy") => Ok(value.clone()),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments),
    }
}
