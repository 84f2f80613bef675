//! Pooled activations, and their file.

use std::collections::BTreeMap;

use conceptology_store::{Bundle, Provenance};
use faer::{Mat, MatRef};

use crate::{Error, Result, Site};

/// One row for each text, at each site that was read. The values are f32, held as f64 so that
/// analysis needs no conversion.
#[derive(Clone, Debug, PartialEq)]
pub struct Activations {
    pub(crate) sites: BTreeMap<Site, PooledRows>,
    pub(crate) provenance: Provenance,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PooledRows {
    pub rows: Mat<f64>,
    pub sink_count: usize,
}

impl Activations {
    pub(crate) const KIND: &str = "activations";

    /// The rows at a block or another [`Site`], in the order of the texts.
    ///
    /// # Errors
    /// [`Error::NotRead`].
    pub fn block(&self, site: impl Into<Site>) -> Result<MatRef<'_, f64>> {
        Ok(self.get_pooled_rows(site.into())?.rows.as_ref())
    }

    /// The number of tokens that were attention sinks at `site`, and so were excluded or retried.
    ///
    /// # Errors
    /// [`Error::NotRead`].
    pub fn sinks(&self, site: impl Into<Site>) -> Result<usize> {
        Ok(self.get_pooled_rows(site.into())?.sink_count)
    }

    /// A bundle to save, with a matrix for each site under its name, such as `block.5`.
    pub fn into_bundle(self) -> Bundle {
        let mut bundle = Bundle::new(Self::KIND);
        bundle.provenance = self.provenance;
        for (site, PooledRows { rows, sink_count }) in self.sites {
            bundle.insert(site.to_string(), rows);
            bundle.provenance = bundle.provenance.with(format_sink_count_key(site), sink_count);
        }
        bundle
    }

    /// The given sites of a bundle from [`Activations::into_bundle`], or `None` if one is missing.
    pub(crate) fn from_bundle(
        mut bundle: Bundle,
        sites: &[Site],
        provenance: Provenance,
    ) -> Option<Self> {
        let take_site = |&site: &Site| {
            let sink_count = bundle.provenance.get(&format_sink_count_key(site))?.parse().ok()?;
            Some((site, PooledRows { rows: bundle.take(&site.to_string()).ok()?, sink_count }))
        };
        Some(Self { sites: sites.iter().map(take_site).collect::<Option<_>>()?, provenance })
    }

    fn get_pooled_rows(&self, site: Site) -> Result<&PooledRows> {
        let list_sites = || self.sites.keys().map(Site::to_string).collect::<Vec<_>>().join(", ");
        self.sites.get(&site).ok_or_else(|| Error::NotRead { site, available: list_sites() })
    }
}

fn format_sink_count_key(site: Site) -> String {
    format!("sinks.{}", site.to_string().trim_start_matches("block."))
}
