//! A translator's file. `docs/formats.md` describes it.

use std::path::Path;
use std::sync::Arc;

use conceptology_store::{Bundle, Precision};
use faer::{Mat, Row, mat};

use super::fitted::Translator;
use super::frame::{Frame, Side};
use super::link::Link;
use crate::{Error, LanguageMeans, Result, Standardiser, check};

const KIND: &str = "translator";

impl Translator {
    /// Writes a safetensors file, atomically and without loss.
    ///
    /// ```
    /// use conceptology_geometry::{Alignment, Translator, faer::mat};
    ///
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("translator.safetensors");
    /// let rows = mat![[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]];
    /// let translator = Alignment::default().fit(rows.as_ref(), rows.as_ref())?;
    /// translator.save(&path)?;
    /// assert_eq!(Translator::load(&path)?, translator);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut bundle = Bundle::new(KIND);
        bundle.provenance = self.provenance.clone();
        insert_side(&mut bundle, "source", &self.source);
        insert_side(&mut bundle, "target", &self.target);
        match Link::clone(&self.link) {
            Link::Rotation { matrix, gain, determined } => {
                bundle.insert("rotation", matrix);
                bundle.insert("gain", mat![[gain]]);
                determined.into_iter().for_each(|part| bundle.insert("determined", part));
            }
            Link::Ridge { forward, backward, penalties: [forward_penalty, backward_penalty] } => {
                bundle.insert("forward", forward);
                bundle.insert("backward", backward);
                bundle.insert("penalties", mat![[forward_penalty, backward_penalty]]);
            }
        }
        Ok(bundle.save(path, Precision::F64)?)
    }

    /// Reads a file from [`Translator::save`].
    ///
    /// # Errors
    /// If the file is missing or damaged, holds something else, or its parts do not fit together.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        BundleReader::read(path.as_ref(), KIND, BundleReader::translator)
    }
}

fn insert_side(bundle: &mut Bundle, name: &str, Side { frame, mean }: &Side) {
    let mut put_row = |part: &str, row: &Row<f64>| {
        bundle.insert(format!("{name}.{part}"), row.as_mat().to_owned())
    };
    put_row("mean", &frame.standardiser.mean);
    put_row("scale", &frame.standardiser.scale);
    mean.iter().for_each(|mean| put_row("origin", mean));
    bundle.insert(format!("{name}.basis"), frame.basis.clone());
    for LanguageMeans { languages, means } in frame.languages.iter() {
        for (index, (language, mean)) in languages.iter().zip(means.row_iter()).enumerate() {
            bundle.insert(format!("{name}.language.{index}.{language}"), mean.as_mat().to_owned());
        }
    }
}

/// A file's matrices, each checked as it is taken.
pub(super) struct BundleReader(Bundle);

impl BundleReader {
    /// Builds a value from the file at `path`, which any error then names.
    pub fn read<T>(path: &Path, kind: &str, build: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        build(Self(Bundle::load_kind(path, kind)?))
            .map_err(|e| Error::BadFile { path: path.into(), reason: e.to_string() })
    }

    fn translator(mut self) -> Result<Translator> {
        let (source, target) = (self.side("source")?, self.side("target")?);
        let (from, to) = (source.frame.basis.ncols(), target.frame.basis.ncols());
        let link = if self.has("rotation") {
            let gain = self.matrix("gain", 1, 1)?[(0, 0)];
            check::positive("the gain", gain)?;
            let determined =
                self.has("determined").then(|| self.matrix("determined", from, to)).transpose()?;
            Link::Rotation { matrix: self.matrix("rotation", from, to)?, gain, determined }
        } else {
            let (forward, backward) =
                (self.matrix("forward", from, to)?, self.matrix("backward", to, from)?);
            let penalties = self.row("penalties", 2)?;
            Link::Ridge { forward, backward, penalties: [penalties[0], penalties[1]] }
        };
        Ok(Translator { source, target, link: Arc::new(link), provenance: self.0.provenance })
    }

    fn side(&mut self, name: &str) -> Result<Side> {
        let at = |part: &str| format!("{name}.{part}");
        let basis = self.any_matrix(&at("basis"))?;
        let width = basis.nrows();
        let standardiser = Standardiser {
            mean: self.row(&at("mean"), width)?,
            scale: self.row(&at("scale"), width)?,
        };
        standardiser.scale.iter().try_for_each(|&scale| check::positive("a scale", scale))?;
        let mean = self.has(&at("origin")).then(|| self.row(&at("origin"), width)).transpose()?;

        let (names, mut languages, mut means) = (self.0.names(), Vec::new(), Vec::new());
        for prefix in (0..).map(|index| at(&format!("language.{index}."))) {
            let Some(name) = names.iter().find(|name| name.starts_with(&prefix)) else { break };
            languages.push(name[prefix.len()..].to_owned());
            means.push(self.row(name, width)?);
        }
        let means = Mat::from_fn(means.len(), width, |language, column| means[language][column]);
        let languages = (!languages.is_empty()).then_some(LanguageMeans { languages, means });
        Ok(Side { frame: Arc::new(Frame { standardiser, basis, languages }), mean })
    }

    fn has(&self, name: &str) -> bool {
        self.0.names().iter().any(|present| present == name)
    }

    pub fn any_matrix(&mut self, name: &str) -> Result<Mat<f64>> {
        let matrix = self.0.take(name)?;
        check::matrix(matrix.as_ref(), 1)?;
        Ok(matrix)
    }

    pub fn row(&mut self, name: &str, width: usize) -> Result<Row<f64>> {
        Ok(self.matrix(name, 1, width)?.row(0).to_owned())
    }

    fn matrix(&mut self, name: &str, rows: usize, columns: usize) -> Result<Mat<f64>> {
        let matrix = self.0.take(name)?;
        check::same("the expected and stored numbers of rows", rows, matrix.nrows())?;
        check::of_width(matrix.as_ref(), columns)?;
        Ok(matrix)
    }
}
