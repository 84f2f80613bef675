//! Labelled matrices with provenance, in files that Python opens too.
//!
//! A [`Bundle`] is a set of named matrices plus a record of where they came from. It is saved as
//! safetensors, atomically: a reader sees the old file or the new one, never a part.
//!
//! ```
//! use conceptology_store::{Bundle, Precision, Provenance, faer::mat};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("rows.safetensors");
//! let mut bundle = Bundle::new("activations");
//! bundle.provenance = Provenance::new().with("model", "openai-community/gpt2");
//! bundle.insert("block.5", mat![[1.0, 2.0], [3.0, 4.0]]);
//! bundle.save(&path, Precision::F32)?;
//!
//! let mut loaded = Bundle::load(&path)?;
//! assert_eq!(loaded.provenance.get("model"), Some("openai-community/gpt2"));
//! assert_eq!(loaded.take("block.5")?[(1, 0)], 3.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`read_npy`] and [`write_npy`] exchange single matrices with NumPy, and [`TensorFile`] reads
//! the named tensors of a safetensors, NumPy or PyTorch file. [`Labelled`] reads a matrix
//! from any common format, and [`Table`] reads columns of text, both as people save them.
//!
//! [`Texts`], [`LabelledTexts`] and [`ParallelCorpus`] read the data sets that models are run on,
//! and [`DiskCache`] stores results that are slow to compute.

mod atomic;
mod bundle;
mod cache;
mod corpus;
mod error;
mod labelled;
mod provenance;
mod table;
mod tensor;
mod text;
mod texts;

pub use atomic::write_atomically;
pub use bundle::{Bundle, Precision};
pub use cache::{CacheKey, DiskCache};
pub use corpus::{Concept, ParallelCorpus, Sentence};
pub use error::{CorpusError, Error, LabelError, Result};
pub use faer;
pub use labelled::{LabelKind, Labelled, PairBy, Pairing, RowGroups};
pub use provenance::{Provenance, ProvenanceFields};
pub use table::{
    Chat, ChatMessage, Columns, ColumnsError, Layout, Location, PROMPT_ROLES, Purpose, Record,
    Role, Table, TextRecord, count_words, get_separator, is_metadata_name, parse_nested_cell,
};
pub use tensor::{FloatTensor, TensorFile, read_npy, write_npy};
pub use text::{read_lines, read_text};
pub use texts::{
    LabelledTexts, PromptedText, Texts, TrainingTexts, get_record_key, get_side_key, get_text_key,
    group_by_shared_keys, hash_text, parse_boolean, parse_classes,
};
