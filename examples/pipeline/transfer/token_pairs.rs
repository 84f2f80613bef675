//! Paired tokens of two models, for fitting a translator and its controls.

use std::path::Path;

use anyhow::Result;
use conceptology_geometry::Moments;
use conceptology_nulls::RandomEmbeddings;
use conceptology_residual::{ChatFormat, Encoded, Input, Run};
use conceptology_store::{Bundle, DiskCache, Precision};
use faer::{Mat, MatRef};

use super::sides::ModelBlock;
use crate::pipeline::behaviour::load_neutral_chats;
use crate::pipeline::cache::RunKey;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::progress;

/// Of a corpus in several languages, tokens are paired in this many sentences, language by language.
const MAX_SENTENCE_COUNT: usize = 840;
/// The length null refits on at most this many pairs, so that its cost does not grow with width.
const MAX_SAMPLE_SIZE: usize = 1024;

/// The texts in which two models' tokens are paired.
#[derive(Clone, Copy, Debug)]
pub struct TokenPairing<'a> {
    /// The source of the sentences.
    pub corpus: &'a Corpus,
    /// The concepts that may be used.
    pub concepts: &'a [usize],
    /// Whether to add the built-in neutral chats, for a vector that is applied in chats.
    pub include_chats: bool,
    /// Where the results are cached.
    pub cache: &'a DiskCache,
}

/// What a fit on tokens needs, and what its two controls need.
#[derive(Debug)]
pub(super) struct TokenPairs {
    /// Of the source's rows and the target's.
    pub moments: Moments,
    /// Of random embeddings of the source's tokens, and the target's rows.
    pub lexical_moments: Moments,
    /// Evenly spaced pairs: the token's position, then the source's row, then the target's.
    pub sample: Mat<f64>,
}

impl TokenPairing<'_> {
    /// The moments of the pairs of tokens that end at the same byte.
    pub fn compute_moments(
        &self,
        source: ModelBlock<'_>,
        target: ModelBlock<'_>,
    ) -> Result<Moments> {
        let texts = self.collect_texts(source.run, target.run)?;
        let compute = || {
            let mut moments = Moments::new(source.run.model().width(), target.run.model().width());
            attach_progress(source.run, target.run).read_token_pairs(
                source.block,
                (target.run, target.block),
                &texts,
                |source_rows, target_rows| anyhow::Ok(moments.add(source_rows, target_rows)?),
            )?;
            Ok(moments)
        };
        build_key("token moments", source, target, &texts)?.get_or_compute_files(
            self.cache,
            |path| Moments::load(path),
            |moments, path| moments.save(path),
            compute,
        )
    }

    /// [`TokenPairing::compute_moments`], and from the same pass what the controls need.
    pub(super) fn read_with_controls(
        &self,
        source: ModelBlock<'_>,
        target: ModelBlock<'_>,
        embeddings: RandomEmbeddings,
    ) -> Result<TokenPairs> {
        let texts = self.collect_texts(source.run, target.run)?;
        let key =
            build_key("token pairs", source, target, &texts)?.with(&format!("{embeddings:?}"));
        let compute = || TokenPairs::read(source, target, &texts, embeddings);
        key.get_or_compute_files(self.cache, TokenPairs::load, TokenPairs::save, compute)
    }

    fn collect_texts(&self, source: &Run<'_>, target: &Run<'_>) -> Result<Vec<Input>> {
        let sentences = self.corpus.format_inputs(self.concepts);
        let language_count = self.corpus.get_languages().len();
        let by_language = (0..language_count)
            .flat_map(|language| sentences.iter().skip(language).step_by(language_count));
        let max_count = if language_count > 1 { MAX_SENTENCE_COUNT } else { usize::MAX };
        let mut texts = Vec::from_iter(by_language.take(max_count).cloned());
        if self.include_chats {
            let chat_format = ChatFormat::for_models(&[source.model(), target.model()]);
            texts.extend(load_neutral_chats()?.iter().map(|chat| chat_format.format_record(chat)));
        }
        Ok(texts)
    }
}

impl TokenPairs {
    fn read(
        source: ModelBlock<'_>,
        target: ModelBlock<'_>,
        texts: &[Input],
        embeddings: RandomEmbeddings,
    ) -> Result<Self> {
        let (source_width, target_width) = (source.run.model().width(), target.run.model().width());
        let mut moments = Moments::new(source_width, target_width);
        let mut lexical_moments = moments.clone();
        let encoded = source.run.encode(texts)?;
        let token_count: usize = encoded.iter().map(Encoded::pooled_ids).map(<[u32]>::len).sum();
        let (stride, mut sample) = (token_count.div_ceil(MAX_SAMPLE_SIZE), Vec::new());

        attach_progress(source.run, target.run).read_token_pairs_with_positions(
            source.block,
            (target.run, target.block),
            texts,
            |source_rows, target_rows, positions| {
                for (row, &(_, position)) in positions.iter().enumerate() {
                    if (moments.pairs() + row).is_multiple_of(stride) {
                        sample.push(position as f64);
                        sample
                            .extend(source_rows.row(row).iter().chain(target_rows.row(row).iter()));
                    }
                }
                let ids = positions
                    .iter()
                    .map(|&(text, position)| &encoded[text].ids()[position..=position]);
                lexical_moments
                    .add(embeddings.pool(&Vec::from_iter(ids))?.as_ref(), target_rows)?;
                anyhow::Ok(moments.add(source_rows, target_rows)?)
            },
        )?;
        let column_count = 1 + source_width + target_width;
        let sample =
            MatRef::from_row_major_slice(&sample, sample.len() / column_count, column_count);
        Ok(Self { moments, lexical_moments, sample: sample.to_owned() })
    }

    fn save(&self, directory: &Path) -> Result<()> {
        self.moments.save(directory.join("moments"))?;
        self.lexical_moments.save(directory.join("lexical"))?;
        let mut bundle = Bundle::new("token sample");
        bundle.insert("sample", self.sample.clone());
        Ok(bundle.save(directory.join("sample"), Precision::F32)?)
    }

    fn load(directory: &Path) -> Result<Self> {
        Ok(Self {
            moments: Moments::load(directory.join("moments"))?,
            lexical_moments: Moments::load(directory.join("lexical"))?,
            sample: Bundle::load(directory.join("sample"))?.take("sample")?,
        })
    }
}

fn build_key<'a>(
    step: &str,
    source: ModelBlock<'a>,
    target: ModelBlock<'a>,
    texts: &[Input],
) -> Result<RunKey<'a>> {
    let key = RunKey::new(step).with(&(source.block, target.block));
    key.with_run(source.run, texts)?.with_run(target.run, texts)
}

fn attach_progress<'a>(source: &Run<'a>, target: &Run<'_>) -> Run<'a> {
    let label = format!("Pairing tokens with {}", target.model().name());
    source.clone().progress(progress::track_task(label))
}
