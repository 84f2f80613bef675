//! Files from the Hugging Face hub, in the cache that Python uses.

mod cache;
mod download;
mod error;
mod repository;

pub(super) use repository::Repository;
