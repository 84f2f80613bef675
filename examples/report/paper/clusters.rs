//! The table row of a cluster test (sections 3 and 11).

use std::fmt::Display;

use crate::pipeline::paper::clusters::ClusterTest;
use crate::report::Findings;

impl Findings {
    /// Adds a row for the silhouette, with its three nulls.
    pub(super) fn add_cluster_test(
        &mut self,
        key: impl Display,
        label: impl Display,
        test: &ClusterTest,
    ) -> &mut Self {
        self.add_tested_value(key, label, "column shuffle", &test.column_shuffle)
            .with_null("anisotropy", &test.anisotropy)
            .with_null("Gaussian", &test.gaussian)
    }
}
