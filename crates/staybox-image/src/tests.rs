//! The store, through pulls and loads. This file has what the tests share.

mod loading;
mod pulling;
mod scripted_registry;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

use crate::{Digest, Image, Owner, Store, UserNamespace, native_architecture};

/// Writes entries as they are, with none of the checks of `tar::Builder`.
#[derive(Default)]
pub(crate) struct Tar(Vec<u8>);

impl Tar {
    /// `data` is the content, or a link's target.
    pub fn entry(mut self, kind: EntryType, name: &str, mode: u32, uid: u64, data: &[u8]) -> Self {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (link, content): (&[u8], &[u8]) = if is_link { (data, b"") } else { (b"", data) };
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link);
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(uid);
        header.set_mtime(1000);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.extend(header.as_bytes().iter().chain(content));
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, name, 0o644, 0, content.as_ref())
    }

    pub fn directory(self, name: &str) -> Self {
        self.entry(EntryType::Directory, name, 0o755, 0, b"")
    }

    pub fn symlink(self, name: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, name, 0o777, 0, target.as_bytes())
    }

    pub fn finish(self) -> Vec<u8> {
        [self.0, vec![0; 1024]].concat()
    }
}

/// Notes the owners that it is asked to set.
#[derive(Default)]
struct Namespace {
    owners: Mutex<Vec<Owner>>,
}

impl UserNamespace for Namespace {
    fn has_many_ids(&self) -> bool {
        true
    }

    fn set_owners(&self, _: &Path, owners: &[Owner]) -> io::Result<()> {
        self.owners.lock().unwrap().extend_from_slice(owners);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir_all(path)
    }
}

struct Fixture {
    store: Store,
    namespace: Arc<Namespace>,
    directory: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (directory, namespace) = (tempfile::tempdir().unwrap(), Arc::<Namespace>::default());
        Self { store: Store::new(directory.path(), namespace.clone()), namespace, directory }
    }

    fn path(&self, part: &str) -> PathBuf {
        self.directory.path().join("images-1").join(part)
    }

    /// How many names, layers and scratch directories there are.
    fn counts(&self) -> [usize; 3] {
        let count = |part| std::fs::read_dir(self.path(part)).map_or(0, Iterator::count);
        ["names", "layers", "scratch"].map(count)
    }

    /// The file in the highest layer that has it.
    fn read(&self, image: &Image, name: &str) -> String {
        let layers = self.store.lower_directories(&image.layers);
        layers.iter().find_map(|layer| std::fs::read_to_string(layer.join(name)).ok()).unwrap()
    }
}

fn layer(name: &str, content: &str) -> Vec<u8> {
    Tar::default().file(name, content).finish()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn configuration(layers: &[&[u8]]) -> Vec<u8> {
    let diff_ids: Vec<_> = layers.iter().map(|layer| Digest::of(layer)).collect();
    let run = json!({ "Env": ["A=b"], "User": "agent", "WorkingDir": "" });
    let rootfs = json!({ "type": "layers", "diff_ids": diff_ids });
    json!({ "os": "linux", "architecture": native_architecture(), "config": run, "rootfs": rootfs })
        .to_string()
        .into()
}

fn descriptor(blob: &[u8]) -> Value {
    json!({ "digest": Digest::of(blob), "size": blob.len() })
}

fn manifest(configuration: &[u8], blobs: &[Vec<u8>]) -> Vec<u8> {
    let layers: Vec<_> = blobs.iter().map(|blob| descriptor(blob)).collect();
    json!({ "config": descriptor(configuration), "layers": layers }).to_string().into()
}
