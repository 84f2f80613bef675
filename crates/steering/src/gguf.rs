//! llama.cpp's control vectors: the part of GGUF that they use.

use std::collections::BTreeMap;
use std::path::Path;

use conceptology_store::{Provenance, ProvenanceFields};
use faer::Row;

use crate::{Error, Result, Rule, SteeringVector};

const ARCHITECTURE: (&str, &str) = ("general.architecture", "controlvector");
const MODEL_HINT_KEY: &str = "controlvector.model_hint";
const BLOCK_OUTPUT: &str = "residual_stream_post_layer";
const ALIGNMENT: usize = 32;
/// The largest model's control vector is a few MiB; a file over this is a model.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_ARRAY_DEPTH: usize = 4;

/// GGUF's numbers for the types of values.
const U32: u32 = 4;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
const F32_TENSOR: u32 = 0;

type ParseResult<T> = std::result::Result<T, String>;

pub(crate) fn read_vectors(path: &Path) -> Result<Vec<SteeringVector>> {
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(Error::file(path, "the file is over 256 MiB, which no control vector is"));
    }
    let bytes = std::fs::read(path).map_err(|e| Error::file(path, e))?;
    parse_vectors(&bytes).map_err(|reason| Error::file(path, reason))
}

fn parse_vectors(bytes: &[u8]) -> ParseResult<Vec<SteeringVector>> {
    let mut reader = Reader(bytes);
    if reader.read_bytes(4)? != b"GGUF" || !(2..=3).contains(&reader.read_u32()?) {
        return Err("the file is not little-endian GGUF of version 2 or 3".into());
    }
    let (tensor_count, key_count) = (reader.read_size()?, reader.read_size()?);
    let (mut rule, mut model_hint, mut alignment) = (Rule::Add, None, ALIGNMENT);
    for _ in 0..key_count {
        match (reader.read_string()?, reader.read_u32()?) {
            (key, STRING) if key == ARCHITECTURE.0 => match reader.read_string()? {
                kind if kind == ARCHITECTURE.1 => {}
                kind => return Err(format!("{key} is {kind:?}; expected {:?}", ARCHITECTURE.1)),
            },
            (MODEL_HINT_KEY, STRING) => model_hint = Some(reader.read_string()?),
            ("glp.mode", STRING) => rule = parse_mode(reader.read_string()?)?,
            ("glp.hook_point", STRING) => match reader.read_string()? {
                BLOCK_OUTPUT => {}
                other => return Err(format!("glp.hook_point is {other:?}, not {BLOCK_OUTPUT:?}")),
            },
            (key @ ("glp.mode" | "glp.hook_point"), _) => {
                return Err(format!("{key} must be a string"));
            }
            ("general.alignment", U32) => alignment = reader.read_u32()?.max(1) as usize,
            (_, kind) => reader.skip_value(kind, 0)?,
        }
    }
    let mut directions = Vec::new();
    for _ in 0..tensor_count {
        let name = reader.read_string()?;
        let block = name.strip_prefix("direction.").and_then(|block| block.parse::<u16>().ok());
        let (axis_count, width, kind, offset) =
            (reader.read_u32()?, reader.read_size()?, reader.read_u32()?, reader.read_size()?);
        match block {
            Some(block) if (axis_count, kind) == (1, F32_TENSOR) => {
                directions.push((usize::from(block), width, offset))
            }
            _ => {
                return Err(format!(
                    "tensor {name:?} is not a direction.N of one dimension in f32"
                ));
            }
        }
    }
    let start = (bytes.len() - reader.0.len()).next_multiple_of(alignment);
    // Tensors that overlap could otherwise claim the same bytes without limit.
    let value_count = directions.iter().map(|&(_, width, _)| width).fold(0, usize::saturating_add);
    if value_count > bytes.len() / 4 {
        return Err(format!(
            "the file is truncated: its {} bytes cannot hold {value_count} f32 values",
            bytes.len()
        ));
    }
    let rule = rule.to_string();
    let provenance =
        Provenance::from(ProvenanceFields { rule: Some(&rule), model_hint, ..Default::default() });
    let mut vectors = Vec::new();
    for (block, width, offset) in directions {
        let mut data = Reader(bytes);
        data.read_bytes(start.saturating_add(offset))?;
        let values = data.read_bytes(4 * width)?.as_chunks().0;
        match SteeringVector::new(Row::from_fn(width, |index| {
            f32::from_le_bytes(values[index]).into()
        })) {
            Ok(vector) => vectors.push(vector.with_provenance(provenance.clone()).at_block(block)),
            // A zero means the same as a missing block.
            Err(Error::ZeroVector) => {}
            Err(other) => return Err(format!("direction.{block}: {other}")),
        }
    }
    Ok(vectors)
}

fn parse_mode(mode: &str) -> ParseResult<Rule> {
    match mode {
        "add" => Ok(Rule::Add),
        "project" => Ok(Rule::Ablate),
        other => Err(format!("glp.mode is {other:?}; expected \"add\" or \"project\"")),
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn read_bytes(&mut self, length: usize) -> ParseResult<&'a [u8]> {
        let remaining = self.0.len();
        self.0.split_off(..length).ok_or_else(|| {
            format!("the file is truncated: expected {length} more bytes, found {remaining}")
        })
    }

    fn read_u32(&mut self) -> ParseResult<u32> {
        Ok(u32::from_le_bytes(self.read_bytes(4)?.as_chunks().0[0]))
    }

    fn read_size(&mut self) -> ParseResult<usize> {
        Ok(usize::try_from(u64::from_le_bytes(self.read_bytes(8)?.as_chunks().0[0]))
            .unwrap_or(usize::MAX))
    }

    fn read_string(&mut self) -> ParseResult<&'a str> {
        let length = self.read_size()?;
        str::from_utf8(self.read_bytes(length)?).map_err(|e| e.to_string())
    }

    fn skip_value(&mut self, kind: u32, depth: usize) -> ParseResult<()> {
        let length = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => self.read_size()?,
            ARRAY if depth < MAX_ARRAY_DEPTH => {
                let (kind, count) = (self.read_u32()?, self.read_size()?);
                return (0..count).try_for_each(|_| self.skip_value(kind, depth + 1));
            }
            _ => {
                return Err(format!(
                    "the metadata has an unsupported value of type {kind} at array depth {depth}"
                ));
            }
        };
        self.read_bytes(length).map(drop)
    }
}

pub(crate) fn encode_vectors(
    vectors: &BTreeMap<usize, SteeringVector>,
    model_hint: &str,
) -> Vec<u8> {
    let size = |size: usize| (size as u64).to_le_bytes().to_vec();
    let number = |number: u32| number.to_le_bytes().to_vec();
    let string = |text: &str| [size(text.len()), text.into()].concat();
    let count = vectors.len();
    let mut parts = vec![b"GGUF".into(), number(3), size(count), size(3)];
    for (key, value) in [ARCHITECTURE, (MODEL_HINT_KEY, model_hint)] {
        parts.extend([string(key), number(STRING), string(value)]);
    }
    parts.extend([string("controlvector.layer_count"), number(U32), number(count as u32)]);
    let mut data = Vec::new();
    for (block, vector) in vectors {
        parts.extend([
            string(&format!("direction.{block}")),
            number(1),
            size(vector.width()),
            number(F32_TENSOR),
            size(data.len()),
        ]);
        data.extend(vector.direction().iter().flat_map(|&value| (value as f32).to_le_bytes()));
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    let mut bytes = parts.concat();
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    [bytes, data].concat()
}
