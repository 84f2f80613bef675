//! The key of cached activations and of shards: a hash of everything that affects the values.

use conceptology_store::CacheKey;

use super::settings::Run;
use super::text::IndexedText;
use crate::{Encoded, Result, Site};

/// Increment this with any change that alters activations, to invalidate existing entries.
const ARITHMETIC_REVISION: u32 = 4;

impl Run<'_> {
    /// The token ids represent both the tokenizer and the texts.
    pub(super) fn compute_cache_key(
        &self,
        texts: &[IndexedText],
        sites: &[Site],
    ) -> Result<CacheKey> {
        let Self { model, protocol, pooling, batch_tokens, .. } = self;
        let version = (env!("CARGO_PKG_VERSION"), ARITHMETIC_REVISION);
        let settings = (version, model.device, model.dtype, protocol, pooling, batch_tokens, sites);
        let mut key = CacheKey::default()
            .with_bytes(model.fingerprint()?.as_bytes())
            .with_bytes(format!("{settings:?}").as_bytes());
        for text in texts {
            let Encoded { ids, content, pooled, .. } = &text.encoded;
            let bounds = [ids.len(), content.start, pooled.start, pooled.end];
            key =
                key.with_bytes(bytemuck::cast_slice(&bounds)).with_bytes(bytemuck::cast_slice(ids));
        }
        Ok(key)
    }
}
