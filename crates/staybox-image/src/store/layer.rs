//! Adds a layer to the store: once, however many processes want it, and whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Lease, Store};
use crate::compression::decompress;
use crate::digest::{Digest, Hashing};
use crate::error::{AtPath, Error, Result};
use crate::manifest::Descriptor;
use crate::{limits, unpack};

/// How long another process may hold a layer's claim with no progress, before it is passed by.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);
const CLAIM_POLL: Duration = Duration::from_millis(20);

/// Hears how many bytes of a packed layer have been read. An error ends the work.
type Meter<'a> = &'a dyn Fn(u64) -> Result<()>;

impl Store {
    /// A layer that was unpacked with one id has lost its owners, so it is another layer.
    pub(super) fn layer_name(&self, diff_id: &Digest) -> String {
        format!("{}{}", diff_id.hex(), if self.namespace.has_many_ids() { "" } else { "-one-id" })
    }

    pub(super) fn layer_bytes(&self, name: &str) -> u64 {
        let text = fs::read_to_string(self.root.join("layers").join(name).join("bytes"));
        text.ok().and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// Makes sure that the layer is there. `blob` describes what `open` gives, where that is known.
    pub(crate) fn add_layer<R: Read>(
        &self,
        diff_id: &Digest,
        blob: Option<&Descriptor>,
        open: impl FnOnce() -> Result<R>,
        meter: Meter<'_>,
    ) -> Result<()> {
        let name = self.layer_name(diff_id);
        let destination = self.root.join("layers").join(&name);
        if destination.exists() {
            return Ok(());
        }
        let claim = self.claim(&name, meter)?;
        if destination.exists() {
            return Ok(());
        }
        let (scratch, trash) = (self.scratch()?, self.scratch()?);
        let files = scratch.path().join("fs");
        fs::create_dir(&files).at(&files)?;

        let mut source =
            Metered { reader: open()?, claim: &claim.0, meter, count: 0, failure: None };
        let unpacked = unpack_checked(&mut source, diff_id, blob, &files, trash.path());
        // Decoders and parsers blur why their input ended.
        let unpacked = unpacked.map_err(|error| source.failure.unwrap_or(error))?;
        if self.namespace.has_many_ids() && !unpacked.owners.is_empty() {
            let owned = self.namespace.set_owners(&files, &unpacked.owners);
            owned.map_err(|cause| Error::new(crate::ErrorKind::Io, cause.to_string()))?;
        }
        fs::write(scratch.path().join("bytes"), unpacked.bytes.to_string()).at(&files)?;
        scratch.flush_to_disk().at(&files)?;
        scratch.publish(&destination).map(drop).at(&destination)
    }

    /// Waits for whoever is making the layer, and follows their progress. This only saves work.
    fn claim(&self, name: &str, meter: Meter<'_>) -> Result<Lease> {
        let path = self.root.join("claims").join(name);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = file.at(&path)?;
        let (mut count, mut changed) = ([0; 8], Instant::now());
        while file.try_lock().is_err() && changed.elapsed() < CLAIM_TIMEOUT {
            std::thread::sleep(CLAIM_POLL);
            let before = count;
            if file.read_exact_at(&mut count, 0).is_ok() && count != before {
                changed = Instant::now();
            }
            meter(u64::from_le_bytes(count))?;
        }
        Ok(Lease(file))
    }
}

fn unpack_checked(
    source: impl Read,
    diff_id: &Digest,
    blob: Option<&Descriptor>,
    files: &Path,
    trash: &Path,
) -> Result<unpack::Unpacked> {
    let unreadable = |cause| Error::io(format!("the layer {diff_id}"), cause);
    let limit = blob.map_or(u64::MAX, |blob| blob.size).min(limits::LAYER_BYTES);
    let mut packed = Hashing::new(source, limit);
    let mut tar = Hashing::new(decompress(&mut packed).map_err(unreadable)?, limits::LAYER_BYTES);
    let unpacked = unpack::unpack(&mut tar, files, trash)?;
    diff_id.expect(&tar.finish().map_err(unreadable)?, "the unpacked layer")?;
    if let Some(blob) = blob {
        blob.digest.expect(&packed.finish().map_err(unreadable)?, "the layer")?;
    }
    Ok(unpacked)
}

struct Metered<'a, R> {
    reader: R,
    claim: &'a File,
    meter: Meter<'a>,
    count: u64,
    failure: Option<Error>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer).map_err(|cause| {
            cause.downcast().unwrap_or_else(|cause| Error::io("cannot read a layer", cause))
        });
        let metered = read.and_then(|read| {
            self.count += read as u64;
            let _ = self.claim.write_at(&self.count.to_le_bytes(), 0);
            (self.meter)(self.count).and(Ok(read))
        });
        metered.map_err(|error| io::Error::other(self.failure.insert(error).clone()))
    }
}
