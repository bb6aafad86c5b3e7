//! Pulls an image into the store. It may take any time, as long as it makes progress.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{self, Configuration, Descriptor, Manifest};
use crate::reference::{Reference, Version};
use crate::registry::{Credentials, Registry};
use crate::store::{Image, Store};

/// As many as Docker fetches.
const LAYERS_AT_ONCE: usize = 3;

/// What to pull, and how.
pub struct Pull<'a> {
    /// The image.
    pub reference: &'a Reference,
    /// Such as `amd64`.
    pub architecture: &'a str,
    /// For the image's registry.
    pub credentials: Option<Credentials>,
    /// How long the registry may stay silent.
    pub timeout: Duration,
    /// Called often, by one thread at a time. It ends the pull by breaking.
    pub on_progress: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync),
}

/// How far a pull has come, in packed bytes. It never falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Fetched and unpacked, or found in the store.
    pub done: u64,
    /// In all.
    pub total: u64,
}

impl Store {
    /// Fetches an image's manifest and the layers that are not here yet, and then gives it its name.
    pub fn pull(&self, pull: &Pull<'_>) -> Result<Image> {
        let registry = Registry::new(pull.reference, pull.credentials.clone(), pull.timeout)?;
        let top = match &pull.reference.version {
            Version::Tag(tag) => registry.manifest(tag)?,
            Version::Digest(digest) => {
                let bytes = registry.manifest(&digest.to_string())?;
                digest.expect(&Digest::of(&bytes), "the manifest")?;
                bytes
            }
        };
        let (id, layers) = manifest::parse::<Manifest>(&top, "the manifest")?
            .resolve(pull.architecture, |digest| registry.manifest(&digest.to_string()))?;
        let bytes = manifest::read(registry.blob(&id)?, "the configuration")?;
        id.expect(&Digest::of(&bytes), "the configuration")?;
        let configuration = Configuration::parse(&bytes, layers.len())?;

        let _lease = self.lease()?;
        let _ = self.sweep();
        self.fetch_layers(pull, &registry, &layers, &configuration.diff_ids)?;
        self.name(pull.reference.to_string(), &configuration)
    }

    fn fetch_layers(
        &self,
        pull: &Pull<'_>,
        registry: &Registry,
        layers: &[Descriptor],
        diff_ids: &[Digest],
    ) -> Result<()> {
        let total = layers.iter().map(|layer| layer.size).fold(0, u64::saturating_add);
        let counts: Vec<_> = layers.iter().map(|_| AtomicU64::new(0)).collect();
        let (next, failure, reporting) = (AtomicUsize::new(0), OnceLock::new(), Mutex::new(()));
        let report = |index: usize, count: u64| {
            counts[index].fetch_max(count.min(layers[index].size), Relaxed);
            let _in_order = reporting.lock().unwrap_or_else(PoisonError::into_inner);
            let done = counts.iter().map(|it| it.load(Relaxed)).fold(0, u64::saturating_add);
            if failure.get().is_some() || (pull.on_progress)(Progress { done, total }).is_break() {
                return Err(Error::new(ErrorKind::Cancelled, "the pull was cancelled"));
            }
            Ok(())
        };
        let work = || -> Result<()> {
            loop {
                let index = next.fetch_add(1, Relaxed);
                let Some(blob) = layers.get(index) else { return Ok(()) };
                let open = || registry.blob(&blob.digest);
                self.add_layer(&diff_ids[index], Some(blob), open, &|count| report(index, count))?;
                report(index, blob.size)?;
            }
        };
        let work = || _ = work().map_err(|error| failure.set(error));
        std::thread::scope(|scope| {
            for _ in 1..LAYERS_AT_ONCE.min(layers.len()) {
                // With no thread to be had, the others do its share.
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}
