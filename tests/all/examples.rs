//! The sections and a consumer of the crates, as modules.

#![allow(dead_code, reason = "`main` is not called")]

#[path = "../../examples/sec03_topology.rs"]
pub mod sec03_topology;
#[path = "../../examples/sec04_depth.rs"]
pub mod sec04_depth;
#[path = "../../examples/sec05_geometry.rs"]
pub mod sec05_geometry;
#[path = "../../examples/sec06_laws.rs"]
pub mod sec06_laws;
#[path = "../../examples/sec06_sae.rs"]
pub mod sec06_sae;
#[path = "../../examples/sec07_bounds.rs"]
pub mod sec07_bounds;
#[path = "../../examples/sec07b_disjoint.rs"]
pub mod sec07b_disjoint;
#[path = "../../examples/sec08_steering.rs"]
pub mod sec08_steering;
#[path = "../../examples/sec09_testing_mind.rs"]
pub mod sec09_testing_mind;
#[path = "../../examples/sec10_killed.rs"]
pub mod sec10_killed;
#[path = "../../examples/sec11_seam.rs"]
pub mod sec11_seam;

#[path = "../consumers/steer.rs"]
pub mod consumer;
