//! Images for the embedded engine: pulled from a registry or loaded from an archive, and kept as
//! unpacked layers that an overlay mount can use as they are.
//!
//! Registries, archives and layers are hostile input. Every digest is checked, nothing is written
//! outside the store, and [`limits`] bounds the rest. Every call blocks.

#![cfg(target_os = "linux")]

mod compression;
mod digest;
mod error;
mod load;
mod manifest;
mod pull;
mod reference;
mod registry;
mod store;
#[cfg(test)]
mod tests;
mod unpack;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Result};
pub use manifest::{Config, native_architecture};
pub use pull::{Progress, Pull};
pub use reference::Reference;
pub use registry::Credentials;
pub use store::{Image, Lease, Scratch, Store, UserNamespace};
pub use unpack::Owner;

/// What an image may be, at most.
pub mod limits {
    /// Layers in an image. Docker stops at 125.
    pub const LAYERS: usize = 128;
    /// Bytes in a layer, packed or unpacked.
    pub const LAYER_BYTES: u64 = 64 << 30;
    /// Entries in a layer, with the directories that their paths imply.
    pub const LAYER_ENTRIES: u64 = 4_000_000;
    /// Bytes in the paths of a layer's files, all together.
    pub const LAYER_PATH_BYTES: usize = 512 << 20;
    /// Bytes of names and attributes for one entry.
    pub const HEADER_BYTES: u64 = 1 << 20;
    /// Bytes in a manifest, an index or a configuration.
    pub const DOCUMENT_BYTES: u64 = 8 << 20;
    /// Bytes in an archive of images.
    pub const ARCHIVE_BYTES: u64 = 256 << 30;
    /// Entries in an archive of images.
    pub const ARCHIVE_ENTRIES: u64 = 10_000;
    /// Images in an archive, each counted under each of its names.
    pub const ARCHIVE_NAMES: usize = 256;
}
