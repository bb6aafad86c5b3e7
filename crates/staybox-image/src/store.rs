//! The images on disk. This is a stored format.
//!
//! ```text
//! images-1/
//!     lock                    shared by whoever relies on layers; held alone to collect them
//!     names/<hash of name>    an `Image`, as JSON
//!     layers/<diff id>/
//!         fs/                 the files
//!         bytes               their size
//!     claims/<diff id>        locked by whoever is making that layer, with the bytes read so far
//!     scratch/<random>/       work in progress, locked by its maker
//! ```
//!
//! Whatever is under `names` and `layers` got there by a rename, after it was whole and on disk.

mod layer;
mod scratch;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::scratch::Scratch;
use crate::digest::Digest;
use crate::error::{AtPath, Error, ErrorKind, Result};
use crate::manifest::{self, Config, Configuration};
use crate::reference::Reference;
use crate::unpack::{self, Owner};

const LEASE_DEADLINE: Duration = Duration::from_secs(30);

/// What only root of the sandboxes' user namespace can do.
pub trait UserNamespace: Send + Sync {
    /// Whether it has ids other than root's.
    fn has_many_ids(&self) -> bool;

    /// Gives files beneath `root` to their owners, in order.
    fn set_owners(&self, root: &Path, owners: &[Owner]) -> io::Result<()>;

    /// Deletes a tree, whatever its owners and modes.
    fn remove(&self, path: &Path) -> io::Result<()>;
}

/// An image under one of its names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// In the short form. An image that came with no name has its id for one.
    pub name: String,
    /// The digest of its configuration.
    pub id: Digest,
    /// How it wants to be run.
    pub config: Config,
    /// The names of its layers in the store, from the lowest.
    pub layers: Vec<String>,
    /// The size of its files, some of which other images may share.
    pub bytes: u64,
}

/// A directory of images, which any number of processes may use at once.
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    namespace: Arc<dyn UserNamespace>,
}

/// While it is held, no layer is deleted.
pub struct Lease(File);

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing is not enough if a forked child has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl Store {
    /// The store in `directory`. Nothing is made until something is put in it.
    pub fn new(directory: &Path, namespace: Arc<dyn UserNamespace>) -> Self {
        Self { root: directory.join("images-1"), namespace }
    }

    /// Keeps the layers of whatever is found from now on, until the caller has recorded its use.
    pub fn lease(&self) -> Result<Lease> {
        let (lock, began) = (self.lock_file()?, Instant::now());
        loop {
            // A blocking call would wait for ever on a collector that has been suspended.
            match lock.try_lock_shared() {
                Err(TryLockError::WouldBlock) if began.elapsed() < LEASE_DEADLINE => {
                    std::thread::sleep(Duration::from_micros(100) + began.elapsed() / 8);
                }
                Err(cause) => {
                    let message = format!("{}: {cause}", self.root.display());
                    return Err(Error::new(ErrorKind::Io, message));
                }
                Ok(()) => return Ok(Lease(lock)),
            }
        }
    }

    /// The image with this name, or with an id that starts with these 12 or more digits.
    pub fn find(&self, name: &str) -> Result<Option<Image>> {
        let digits = name.strip_prefix("sha256:").unwrap_or(name);
        if digits.len() >= 12
            && digits.bytes().all(|it| it.is_ascii_hexdigit())
            && let Some(image) = self.list()?.into_iter().find(|it| it.id.hex().starts_with(digits))
        {
            return Ok(Some(image));
        }
        read_image(&self.name_file(&name.parse::<Reference>()?.to_string()))
    }

    /// Every image, by name.
    pub fn list(&self) -> Result<Vec<Image>> {
        let files = entries(&self.root.join("names"))?;
        let images = files.iter().filter_map(|path| read_image(path).transpose());
        let mut images = images.collect::<Result<Vec<_>>>()?;
        images.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(images)
    }

    /// Forgets an image's name. Its layers stay until they are [collected](Self::collect).
    pub fn remove(&self, image: &Image) -> Result<()> {
        let path = self.name_file(&image.name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.at(&path),
        }
    }

    /// The lower directories of an overlay of these layers, from the highest.
    pub fn lower_directories(&self, layers: &[String]) -> Vec<PathBuf> {
        let mut directories = Vec::new();
        for layer in layers.iter().rev() {
            let directory = self.root.join("layers").join(layer).join("fs");
            // The kernel refuses a directory twice, and ignores the opacity of a layer's root.
            let is_last = unpack::is_opaque(&directory);
            if !directories.contains(&directory) {
                directories.push(directory);
            }
            if is_last {
                break;
            }
        }
        directories
    }

    /// Deletes the layers that no image has and that `in_use` does not name, and whatever killed
    /// processes left. While anyone holds a lease the layers stay, for a later call.
    pub fn collect(&self, in_use: impl FnOnce() -> io::Result<Vec<String>>) -> Result<()> {
        if !self.root.exists() {
            return Ok(());
        }
        let lock = self.lock_file()?;
        if lock.try_lock().is_ok() {
            let _held = Lease(lock);
            let mut kept: HashSet<_> = in_use().at(&self.root)?.into_iter().collect();
            kept.extend(self.list()?.into_iter().flat_map(|image| image.layers));
            for layer in entries(&self.root.join("layers"))? {
                let name = layer.file_name().unwrap_or_default();
                if !kept.contains(&*name.to_string_lossy()) {
                    Scratch::discard(&self.root.join("scratch"), &layer).at(&layer)?;
                }
            }
            for claim in entries(&self.root.join("claims"))? {
                fs::remove_file(&claim).at(&claim)?;
            }
        }
        self.sweep()
    }

    pub(crate) fn sweep(&self) -> Result<()> {
        let scratch = self.root.join("scratch");
        Scratch::sweep(&scratch, &*self.namespace).at(&scratch)
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        let scratch = self.root.join("scratch");
        Scratch::new(&scratch, self.namespace.clone()).at(&scratch)
    }

    /// Gives a name to an image whose layers are all there.
    pub(crate) fn name(&self, name: String, configuration: &Configuration) -> Result<Image> {
        let layers: Vec<_> = configuration.diff_ids.iter().map(|it| self.layer_name(it)).collect();
        let bytes = layers.iter().map(|layer| self.layer_bytes(layer)).sum();
        let (id, config) = (configuration.id.clone(), configuration.config.clone());
        let image = Image { name, id, config, layers, bytes };
        let (scratch, path) = (self.scratch()?, self.name_file(&image.name));
        let write = || {
            let draft = scratch.path().join("name");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&image)?)?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        write().at(&path)?;
        Ok(image)
    }

    fn name_file(&self, name: &str) -> PathBuf {
        self.root.join("names").join(Digest::of(name.as_bytes()).hex())
    }

    fn lock_file(&self) -> Result<File> {
        let path = self.root.join("lock");
        if !path.exists() {
            for part in ["names", "layers", "claims", "scratch"] {
                let directory = self.root.join(part);
                // Layers hold set-id programs, which no other user of the host may reach.
                DirBuilder::new().recursive(true).mode(0o700).create(&directory).at(&directory)?;
            }
        }
        File::options().append(true).create(true).open(&path).at(&path)
    }
}

fn read_image(path: &Path) -> Result<Option<Image>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => manifest::parse(&read.at(path)?, &path.to_string_lossy()).map(Some),
    }
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing.at(directory)?.map(|entry| Ok(entry.at(directory)?.path())).collect(),
    }
}
