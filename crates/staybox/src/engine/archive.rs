//! Small tar archives, made in memory. The same entries always give the same bytes.

use std::io;
use std::path::Path;

use serde_json::json;
use tar::{EntryType, Header};

use crate::base::error::{Error, Result};

/// Every entry belongs to root. The first failure is kept for [`Archive::finish`].
pub(super) struct Archive {
    builder: tar::Builder<Vec<u8>>,
    failure: Option<io::Error>,
}

impl Archive {
    pub fn new() -> Self {
        Self { builder: tar::Builder::new(Vec::new()), failure: None }
    }

    /// An image of one layer, as `docker save` would write it.
    pub fn of_image(reference: &str, config: &str, layer: &[u8]) -> Result<Vec<u8>> {
        let manifest =
            json!([{ "Config": "config.json", "RepoTags": [reference], "Layers": ["layer.tar"] }]);
        let mut archive = Self::new();
        archive
            .file("manifest.json", 0o644, manifest.to_string().as_bytes())
            .file("config.json", 0o644, config.as_bytes())
            .file("layer.tar", 0o644, layer);
        archive.finish()
    }

    pub fn directory(&mut self, path: &str, mode: u32) -> &mut Self {
        let mut header = header(EntryType::Directory, mode, 0);
        let result = self.builder.append_data(&mut header, path, io::empty());
        self.note(result)
    }

    pub fn file(&mut self, path: &str, mode: u32, content: &[u8]) -> &mut Self {
        let mut header = header(EntryType::Regular, mode, content.len());
        let result = self.builder.append_data(&mut header, path, content);
        self.note(result)
    }

    pub fn symlink(&mut self, path: &str, target: &Path) -> &mut Self {
        let mut header = header(EntryType::Symlink, 0o777, 0);
        let result = self.builder.append_link(&mut header, path, target);
        self.note(result)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        let bytes = self.failure.map_or_else(|| self.builder.into_inner(), Err);
        bytes.map_err(|cause| Error::io("cannot make an archive for the engine", cause))
    }

    fn note(&mut self, result: io::Result<()>) -> &mut Self {
        self.failure = self.failure.take().or(result.err());
        self
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
