//! The embedded engine's snapshots. This is a stored format, within `sandboxes-1`.
//!
//! ```text
//! snapshots/<task>/
//!     records/<id>.json       a `Stored`
//!     vault/                  see the `staybox-vault` crate
//! layers/<name>/              see `layers`
//! workers/<name>              locked by a worker. If it outlives that, it names the abandoned task
//! ```

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use staybox_image::Scratch;
use staybox_vault::{Job, LayerJob};

use super::create::OWN_WORKSPACE;
use super::failure::{self, AtPath};
use super::names::System;
use super::store::{Store, if_present, make_private, read_json, write_json};
use super::{Embedded, pipe};
use crate::base::error::Result;
use crate::base::wait::{Backoff, DEADLINE};
use crate::engine::snapshots::{in_use, list_for, no_such_snapshot};
use crate::engine::{Snapshots, Tree, Worker, WorkerOrder};
use crate::model::container::Container;
use crate::model::identity::Identity;
use crate::model::snapshot::{Change, Saved, SnapshotRecord};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Stored {
    pub record: SnapshotRecord,
    pub is_draft: bool,
    pub system: Option<System>,
    pub system_bytes: u64,
}

/// A [`Stored`] without its system, which is most of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    record: SnapshotRecord,
    is_draft: bool,
    system_bytes: u64,
}

impl Store {
    fn record_file(&self, task: &str, id: u64) -> PathBuf {
        self.part("snapshots").join(task).join(format!("records/{id:012x}.json"))
    }

    pub fn snapshot(&self, task: &str, id: u64) -> Result<Stored> {
        read_json(&self.record_file(task, id))?.ok_or_else(no_such_snapshot)
    }

    /// Each record is read only when it is asked for.
    pub fn snapshots<T: DeserializeOwned>(
        &self,
        task: &str,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let part = format!("snapshots/{task}/records");
        let (names, directory) = (self.entries(&part)?.into_iter(), self.part(&part));
        let names = names.filter(|name| name.ends_with(".json"));
        Ok(names.filter_map(move |name| read_json(&directory.join(name)).transpose()))
    }

    fn remove_snapshot(self: &Arc<Self>, task: &str, id: u64) -> Result<()> {
        let path = self.record_file(task, id);
        let system = read_json::<Stored>(&path)?.and_then(|it| it.system);
        let _ = fs::remove_file(path.with_extension("new"));
        if_present(fs::remove_file(&path)).at("delete", &path)?;
        system.into_iter().for_each(|system| self.release_saved_layers(system.layers));
        Ok(())
    }

    pub fn write_snapshot(&self, stored: &Stored) -> Result<()> {
        let path = self.record_file(&stored.record.identity.container_name(), stored.record.id);
        let directory = path.parent().unwrap_or(&path);
        make_private(directory)?;
        write_json(&path, stored)
    }

    /// Deletes a task's snapshots, which takes no space. Its worker's file must be locked.
    fn delete_snapshots(self: &Arc<Self>, task: &str) -> Result<()> {
        let directory = self.part("snapshots").join(task);
        let doomed = if_present(Scratch::discard(&self.part("scratch"), &directory));
        if let Some(doomed) = doomed.at("delete", &directory)? {
            self.namespace().remove(&doomed).at("delete", &directory)?;
            self.collect_saved_layers()?;
            self.collect_layers()?;
        }
        Ok(())
    }

    /// The file of a worker that has ended, locked. `None` while the worker runs.
    fn lock_worker_file(&self, name: &str) -> Result<Option<Option<File>>> {
        let path = self.part("workers").join(name);
        Ok(match if_present(File::open(&path)).at("open", &path)? {
            Some(file) => file.try_lock().is_ok().then_some(Some(file)),
            None => Some(None),
        })
    }

    fn delete_worker_file(&self, name: &str) -> Result<()> {
        let path = self.part("workers").join(name);
        if_present(fs::remove_file(&path)).at("delete", &path).map(drop)
    }
}

impl Embedded {
    async fn worker(&self, lock: Option<PathBuf>) -> Result<Option<Worker>> {
        let started =
            self.work(|store| Ok(store.monitor()?.vault_worker(store.ids(), lock))).await?;
        let socket = started.map_err(|cause| failure::of_monitor("start a worker", cause))?;
        Ok(socket.map(|socket| pipe(socket, "reach a worker")).transpose()?.map(Worker::new))
    }

    async fn measure(&self, tree: PathBuf) -> Result<Option<u64>> {
        if !tree.exists() {
            return Ok(None);
        }
        let Some(mut worker) = self.worker(None).await? else { return Ok(None) };
        worker.run("measure the files", Job::Measure { tree }).await.map(Some)
    }
}

#[async_trait]
impl Snapshots for Embedded {
    async fn list_snapshots(&self, task: &str) -> Result<Vec<Saved>> {
        let task = task.to_owned();
        let saved =
            |Summary { record, is_draft, system_bytes }| Saved { record, is_draft, system_bytes };
        self.work(move |store| store.snapshots(&task)?.map(|it| it.map(saved)).collect()).await
    }

    async fn start_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>> {
        let (store, file) = (&self.store, self.store.part("workers").join(order.name));
        store.prepare()?;
        make_private(&store.part("workers"))?;
        let Some(worker) = self.worker(Some(file.clone())).await? else { return Ok(None) };
        if order.is_own() && file.metadata().is_ok_and(|it| it.len() == 0) {
            // On a full disk, snapshots must still be removable.
            let _ = serde_json::to_vec(order.identity).map(|json| fs::write(&file, json));
        }
        let vault = store.part("snapshots").join(order.task).join("vault");
        let mut worker = worker.serving(order, order.name.to_owned(), vault);
        worker.snapshots = list_for(self, order).await?;
        match order.tree {
            Tree::None => {}
            Tree::Of(container) => {
                worker.tree = store.directory(&container.id).path().join(OWN_WORKSPACE)
            }
            Tree::Lasting(workspace) => {
                worker.tree = store.volume_files(&workspace.name);
                let workspace = workspace.clone();
                self.work(move |it| {
                    it.make_volume(&it.lock()?, &workspace.name, &workspace.labels)
                })
                .await?;
            }
        }
        Ok(Some(worker))
    }

    async fn dismiss(&self, worker: Worker, is_empty: bool) -> Result<()> {
        let (name, task) = (worker.id.clone(), worker.task.clone());
        let tidy = self.work(move |store| {
            if is_empty {
                store.delete_snapshots(&task)?;
            }
            store.delete_worker_file(&name)
        });
        tidy.await.map(|()| drop(worker))
    }

    async fn add_snapshot(
        &self,
        record: &SnapshotRecord,
        container: Option<&Container>,
        worker: &mut Worker,
    ) -> Result<u64> {
        let mut stored = Stored { record: record.clone(), is_draft: true, ..Stored::default() };
        if let Some(container) = container {
            stored = self.save_system(stored, container, worker).await?;
        }
        self.work(move |store| store.write_snapshot(&stored).and(Ok(stored.system_bytes))).await
    }

    async fn set_draft(&self, task: &str, id: u64, is_draft: bool) -> Result<()> {
        let task = task.to_owned();
        self.work(move |store| {
            store.write_snapshot(&Stored { is_draft, ..store.snapshot(&task, id)? })
        })
        .await
    }

    async fn remove_snapshot(&self, id: u64, worker: &mut Worker) -> Result<()> {
        let task = worker.task.clone();
        self.work(move |store| store.remove_snapshot(&task, id)).await
    }

    async fn purge_snapshots(&self, task: &str) -> Result<()> {
        // The worker of a client that was killed takes a moment to notice.
        let backoff = Backoff::new(DEADLINE / 6);
        let lock = loop {
            match self.store.lock_worker_file(task)? {
                Some(lock) => break lock,
                None if backoff.pause().await => {}
                None => return Err(in_use()),
            }
        };
        let task = task.to_owned();
        self.work(move |store| {
            store.delete_snapshots(&task)?;
            lock.map_or(Ok(()), |_lock| store.delete_worker_file(&task))
        })
        .await
    }

    async fn sweep_snapshots(&self) -> Result<Vec<Identity>> {
        self.work(|store| {
            let mut abandoned = Vec::new();
            for name in store.entries("workers")? {
                let Some(Some(file)) = store.lock_worker_file(&name)? else { continue };
                let named = serde_json::from_reader(io::BufReader::new(&file)).ok();
                let known = || {
                    let any: Option<Summary> = store.snapshots(&name)?.next().transpose()?;
                    Ok(any.map(|it| it.record.identity))
                };
                // Snapshots that cannot be read just now are not for deleting.
                let Ok(identity): Result<Option<Identity>> =
                    named.map_or_else(known, |it| Ok(Some(it)))
                else {
                    continue;
                };
                match identity {
                    Some(identity) => abandoned.push(identity),
                    None => store
                        .delete_snapshots(&name)
                        .and_then(|()| store.delete_worker_file(&name))?,
                }
            }
            store.collect_saved_layers().and(Ok(abandoned))
        })
        .await
    }

    async fn diff_system(
        &self,
        record: &SnapshotRecord,
        container: &Container,
        worker: &mut Worker,
    ) -> Result<Vec<Change>> {
        let (task, snapshot) = (worker.task.clone(), record.id);
        let job = self.work_on(container, move |store, id| {
            let saved = store.snapshot(&task, snapshot)?.system.ok_or_else(no_such_snapshot)?;
            let lower = store.lower_directories(&store.system_of(id)?);
            let new = [store.upper(id)].into_iter().chain(lower).collect();
            Ok(LayerJob::Diff { old: store.lower_directories(&saved), new })
        });
        worker.changes(Job::Layer(job.await?), "").await
    }

    async fn measure_system(&self, container: &Container) -> Result<Option<u64>> {
        self.measure(self.store.upper(&container.id)).await
    }

    async fn measure_workspace(
        &self,
        name: &str,
        _: Option<(&Container, &str)>,
    ) -> Result<Option<u64>> {
        self.measure(self.store.volume_files(name)).await
    }
}
