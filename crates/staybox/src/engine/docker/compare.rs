//! Compares a container's system with a saved one, by reading an export of each. The engine itself
//! can compare a container only with the image that it was made from.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Docker;
use super::client::{Request, escape};
use super::worker::view_name;
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Engine;
use crate::engine::snapshots::Changes;
use crate::model::container::Container;
use crate::model::snapshot::{Change, ChangeKind, SnapshotRecord};

/// The most that the paths of one system may take in memory.
const MAX_LISTING_BYTES: usize = 256 << 20;

/// Each path, with a hash of what is known of it.
type Listing = BTreeMap<Vec<u8>, u64>;

impl Docker {
    /// A container's files, as a tar archive.
    pub(super) async fn export(&self, container: &str) -> Result<Incoming> {
        let request = Request::get(format!("/containers/{}/export", escape(container)));
        let response = self.client.stream(request).await?;
        if !response.status().is_success() {
            return Err(self.client.collect(response).await?.error("read the container's files"));
        }
        Ok(response.into_body())
    }

    /// The task's worker must be held. Its end removes the container that this makes.
    pub(super) async fn compare(
        &self,
        image: &str,
        record: &SnapshotRecord,
        container: &Container,
    ) -> Result<Vec<Change>> {
        let name = view_name(&record.identity.container_name());
        if let Some(earlier) = self.find(&name).await? {
            self.remove(&earlier, true).await?;
        }
        let body =
            json!({ "Image": image, "Cmd": ["none"], "HostConfig": { "NetworkMode": "none" } });
        let request = Request::post("/containers/create").query("name", &name).json(&body);
        self.client.call(request).await?.json::<Value>("open the snapshot")?;
        // An archive's times are whole seconds, so those near the snapshot's prove nothing.
        let recent = u64::try_from(record.created.as_second() - 2).unwrap_or(0);
        let (mut old, new) =
            tokio::try_join!(self.listing(&name, recent), self.listing(&container.id, recent))?;
        let mut changes = Changes::default();
        for (path, is) in new {
            match old.remove(&path) {
                None => changes.push(ChangeKind::Added, path)?,
                Some(was) if was != is => changes.push(ChangeKind::Changed, path)?,
                Some(_) => {}
            }
        }
        old.into_keys().try_for_each(|path| changes.push(ChangeKind::Deleted, path))?;
        changes.list.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes.list)
    }

    async fn listing(&self, container: &str, recent: u64) -> Result<Listing> {
        let (mut body, (sender, chunks)) = (self.export(container).await?, mpsc::channel(16));
        let reading =
            tokio::task::spawn_blocking(move || list(Chunks(chunks, Bytes::new()), recent));
        while let Some(frame) = body.frame().await {
            let chunk = frame.map_err(|cause| self.client.broke_off(cause))?.into_data();
            if sender.send(chunk.unwrap_or_default()).await.is_err() {
                break;
            }
        }
        drop(sender);
        let listing = reading.await.unwrap_or_else(|cause| Err(io::Error::other(cause)));
        listing.map_err(|cause| {
            Error::new(ErrorKind::Engine, "cannot compare the systems").caused_by(cause)
        })
    }
}

fn list(archive: impl Read, recent: u64) -> io::Result<Listing> {
    let (mut archive, mut listing, mut bytes) = (tar::Archive::new(archive), Listing::new(), 0);
    let mut block = Vec::new();
    for entry in archive.entries()? {
        let (mut entry, mut hasher) = (entry?, DefaultHasher::new());
        let (header, name) = (entry.header(), entry.path_bytes());
        let path = [b"/", name.strip_suffix(b"/").unwrap_or(&name)].concat();
        let (kind, owner) = (header.entry_type(), (header.uid().ok(), header.gid().ok()));
        (kind.as_byte(), header.mode().ok(), owner, entry.size(), entry.link_name_bytes())
            .hash(&mut hasher);
        match header.mtime()? {
            _ if !kind.is_file() => {}
            modified if modified < recent => modified.hash(&mut hasher),
            _ => {
                while entry.by_ref().take(64 << 10).read_to_end(&mut block)? > 0 {
                    hasher.write(&block);
                    block.clear();
                }
            }
        }
        bytes += path.len() + 64;
        if bytes > MAX_LISTING_BYTES {
            return Err(io::Error::other("the list of its paths is over 256 MiB"));
        }
        listing.insert(path, hasher.finish());
    }
    Ok(listing)
}

/// What another task sends, and what is left of its last piece.
struct Chunks(mpsc::Receiver<Bytes>, Bytes);

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            let Some(chunk) = self.0.blocking_recv() else { return Ok(0) };
            self.1 = chunk;
        }
        (&mut self.1).reader().read(buffer)
    }
}
