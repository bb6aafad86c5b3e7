//! An image, as an engine that keeps its own reports it.

use serde::Serialize;

/// An image of the embedded engine's, under one of its names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `python:3.13-slim`. An image that was loaded with no name has its id for one.
    pub name: String,
    /// `sha256:` and the digest of its configuration.
    pub id: String,
    /// The size of its files. Images share the layers that they have in common.
    pub size_bytes: u64,
}
