//! Saved systems: each is its image, and layers that snapshots, restored containers and forks
//! share. This is a stored format, within `sandboxes-1`.
//!
//! ```text
//! layers/<name>/
//!     fs/                     the files
//!     bytes                   their size
//! containers/<id>/saved/
//!     head.json               a `Head`
//!     <name>                  an index of the upper directory
//! ```
//!
//! A record names a layer before that is made, and so keeps it from being collected.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use staybox_image::Scratch;
use staybox_vault::{Job, LayerJob};

use super::Embedded;
use super::failure::AtPath;
use super::names::System;
use super::snapshots::Stored;
use super::store::{Store, make_private, read_json, write_json};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::Worker;
use crate::model::container::Container;

/// With more saved layers than this, the top ones are merged. Each slows a lookup a little.
const MAX_LAYERS: usize = 24;

/// A container's last save. It only saves work, and keeps no layer.
#[derive(Serialize, Deserialize)]
struct Head {
    layers: Vec<String>,
    index: String,
}

impl Store {
    pub fn upper(&self, id: &str) -> PathBuf {
        self.directory(id).path().join("upper")
    }

    pub fn system_of(&self, id: &str) -> Result<System> {
        self.record(id)?.and_then(|record| record.system).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the container is gone, or has no record of its image")
                .with_hint("`staybox reset` makes a new one")
        })
    }

    /// From the highest.
    pub fn lower_directories(self: &Arc<Self>, system: &System) -> Vec<PathBuf> {
        let saved = system.layers.iter().rev().map(|name| self.layer_files(name));
        saved.chain(self.images().lower_directories(&system.image.layers)).collect()
    }

    pub fn has_layers(&self, names: &[String]) -> bool {
        names.iter().all(|name| self.layer_files(name).exists())
    }

    /// The systems of all snapshots, each read only when it is asked for.
    pub fn saved_systems(&self) -> Result<impl Iterator<Item = Result<System>>> {
        let tasks = self.entries("snapshots")?;
        let tasks: Result<Vec<_>> = tasks.iter().map(|it| self.snapshots::<Stored>(it)).collect();
        Ok(tasks?.into_iter().flatten().filter_map(|it| it.map(|it| it.system).transpose()))
    }

    /// Deletes the saved layers that no container and no snapshot has.
    pub fn collect_saved_layers(self: &Arc<Self>) -> Result<()> {
        self.collect_among(self.entries("layers")?)
    }

    /// The same, for just those that something had until now.
    pub fn release_saved_layers(self: &Arc<Self>, names: Vec<String>) {
        if let Err(error) = self.collect_among(names) {
            tracing::info!("left to the reaper: {}", error.with_cause());
        }
    }

    fn collect_among(self: &Arc<Self>, names: Vec<String>) -> Result<()> {
        let mut unused: HashSet<_> =
            names.into_iter().filter(|name| self.layer(name).exists()).collect();
        if unused.is_empty() {
            return Ok(());
        }
        let lock = self.lock()?;
        let of_containers = self.records()?.into_iter().filter_map(|it| it.system).map(Ok);
        for system in of_containers.chain(self.saved_systems()?) {
            system?.layers.iter().for_each(|name| _ = unused.remove(name));
            // As a rule a container has them all, and no snapshot need be read.
            if unused.is_empty() {
                break;
            }
        }
        let doomed = self.discard_layers(unused);
        drop(lock);
        self.delete_layers(&doomed)
    }

    fn discard_layers(&self, names: impl IntoIterator<Item = String>) -> Vec<PathBuf> {
        let discard = |name: String| Scratch::discard(&self.part("scratch"), &self.layer(&name));
        names.into_iter().flat_map(discard).collect()
    }

    fn delete_layers(self: &Arc<Self>, discarded: &[PathBuf]) -> Result<()> {
        discarded.iter().try_for_each(|path| self.namespace().remove(path).at("delete", path))
    }

    fn layer(&self, name: &str) -> PathBuf {
        self.part("layers").join(name)
    }

    fn layer_files(&self, name: &str) -> PathBuf {
        self.layer(name).join("fs")
    }

    fn size_file(&self, name: &str) -> PathBuf {
        self.layer(name).join("bytes")
    }

    fn saved_directory(&self, id: &str) -> PathBuf {
        self.directory(id).path().join("saved")
    }

    /// Writes the draft, with the layers that the new ones will lie on. Gives those, and their index.
    fn begin_save(
        &self,
        id: &str,
        draft: &Stored,
        new: &[String],
    ) -> Result<(System, Option<PathBuf>)> {
        let (mut system, saved) = (self.system_of(id)?, self.saved_directory(id));
        [&saved, &self.part("layers")].into_iter().try_for_each(|it| make_private(it))?;
        let head: Option<Head> = read_json(&saved.join("head.json")).unwrap_or_default();
        let _lock = self.lock()?;
        let head = head.filter(|it| self.has_layers(&it.layers) && saved.join(&it.index).exists());
        let index = head.as_ref().map(|it| saved.join(&it.index));
        system.layers = head.map_or(system.layers, |it| it.layers);
        let layers = [&system.layers, new].concat();
        let kept = System { layers, ..system.clone() };
        self.write_snapshot(&Stored { system: Some(kept), ..draft.clone() })?;
        Ok((system, index))
    }

    fn end_save(self: &Arc<Self>, id: &str, head: &Head) -> Result<()> {
        // It was empty, or has been merged. Only the draft has ever had it.
        let unused = Some(head.index.clone()).filter(|new| !head.layers.contains(new));
        self.delete_layers(&self.discard_layers(unused))?;
        let saved = self.saved_directory(id);
        write_json(&saved.join("head.json"), head)?;
        let files = fs::read_dir(&saved).at("list", &saved)?.flatten();
        let stale =
            files.filter(|it| it.file_name() != "head.json" && it.file_name() != *head.index);
        stale.for_each(|it| drop(fs::remove_file(it.path())));
        Ok(())
    }
}

impl Embedded {
    /// Gives the draft with the container's system in it.
    pub(super) async fn save_system(
        &self,
        mut draft: Stored,
        container: &Container,
        worker: &mut Worker,
    ) -> Result<Stored> {
        let (store, id) = (&self.store, &container.id);
        let [name, merged] =
            ["", "-merged"].map(|suffix| format!("{:012x}{suffix}", draft.record.id));
        let (begun, new) = (draft.clone(), [name.clone(), merged.clone()]);
        let (mut system, earlier) =
            self.work_on(container, move |it, id| it.begin_save(id, &begun, &new)).await?;

        let (index, layer) = (store.saved_directory(id).join(&name), store.layer_files(&name));
        let job = LayerJob::Save { upper: store.upper(id), earlier, index, layer };
        draft.system_bytes = self.make_layer(&name, job, worker).await?;
        system.layers.extend((draft.system_bytes > 0).then(|| name.clone()));

        let size = |name: &String| fs::read_to_string(store.size_file(name)).ok()?.parse().ok();
        let sizes: Vec<_> = system.layers.iter().map(|name| size(name).unwrap_or(0)).collect();
        if let count @ 1.. = how_many_to_merge(&sizes) {
            let (layers, layer) = (store.lower_directories(&system), store.layer_files(&merged));
            draft.system_bytes =
                self.make_layer(&merged, LayerJob::Merge { layers, count, layer }, worker).await?;
            system.layers.splice(sizes.len() - count.., [merged]);
        }
        let head = Head { layers: system.layers.clone(), index: name };
        self.work_on(container, move |store, id| store.end_save(id, &head)).await?;
        Ok(Stored { system: Some(system), ..draft })
    }

    async fn make_layer(&self, name: &str, job: LayerJob, worker: &mut Worker) -> Result<u64> {
        let (bytes, file) =
            (worker.run("save the system", Job::Layer(job)).await?, self.store.size_file(name));
        fs::write(&file, bytes.to_string()).at("write", &file).and(Ok(bytes))
    }
}

/// How many of the top layers to merge. A layer is left alone if it outweighs all above it, so that
/// a large one stays shared, and no byte is copied more than a few times.
fn how_many_to_merge(sizes: &[u64]) -> usize {
    if sizes.len() <= MAX_LAYERS {
        return 0;
    }
    let outweighs = |at: &usize| sizes[*at] > sizes[at + 1..].iter().sum();
    sizes.len() - (0..MAX_LAYERS / 2).take_while(outweighs).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_layer_is_not_merged_and_the_count_stays_bounded() {
        let mut sizes = vec![300 << 20];
        for _ in 0..1000 {
            sizes.push(20_000);
            let merged = sizes.split_off(sizes.len() - how_many_to_merge(&sizes));
            sizes.extend((!merged.is_empty()).then(|| merged.iter().sum::<u64>()));
            assert!(sizes.len() <= MAX_LAYERS && sizes[0] == 300 << 20, "{sizes:?}");
        }
    }
}
