//! A worker is a container that holds nothing but the guest, with a task's vault and workspace
//! mounted. Its name makes it the only one. It reads its jobs from its client's connection, and so
//! ends with that; if it is then still there, its task was abandoned.

use std::time::Duration;

use hyper::StatusCode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use staybox_protocol::layout::WORKSPACE;

use super::client::Request;
use super::load::load;
use super::{Docker, act, exec};
use crate::base::error::{Error, Result};
use crate::base::guest_binary;
use crate::base::wait::{Backoff, DEADLINE};
use crate::engine::archive::Archive;
use crate::engine::snapshots::{in_use, list_for, no_such_snapshot, with_space_hint};
use crate::engine::{Building, Engine, Removal, Tree, Worker, WorkerOrder};
use crate::model::container::{Container, Phase};
use crate::model::identity::Identity;
use crate::model::platform;
use crate::model::spec::CAPABILITIES;

const REPOSITORY: &str = "localhost/staybox-worker";
/// It marks the image too.
const MARKER: (&str, &str) = ("staybox.worker", "1");
/// The identity of the task whose vault it may change, as JSON.
const OWNER: &str = "staybox.worker.for";
/// Marks a vault, with its task's container name.
const VAULT_OF: &str = "staybox.vault";
const VAULT: &str = "/vault";
const TREE: &str = "/tree";
/// How long a worker may stay created before its client counts as killed.
const START_TIME: Duration = Duration::from_secs(3);

fn worker_name(name: &str) -> String {
    format!("{name}-worker")
}

/// The container through which a task's worker reads a saved system.
pub(super) fn view_name(task: &str) -> String {
    format!("{task}-view")
}

fn vault_name(task: &str) -> String {
    format!("{task}-snapshots")
}

impl Docker {
    pub(super) async fn run_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>> {
        let name = worker_name(order.name);
        if let Some(earlier) = self.find(&name).await?
            && !self.remove_if_ended(&earlier).await?
        {
            return Ok(None);
        }
        let Some(id) = self.create_worker(&name, order).await? else { return Ok(None) };
        let container = Container { id, name, ..Container::default() };
        let start = async {
            let attach = ["stream", "stdin", "stdout", "stderr"]
                .iter()
                .fold(act(&container, "attach"), |it, key| it.query(key, "1"));
            let pipe = match exec::attach(&self.client, attach).await? {
                Ok(pipe) => pipe,
                Err(refusal) => return Ok(Err(refusal)),
            };
            let reply = self.client.call(act(&container, "start")).await?;
            Ok::<_, Error>(if reply.is_ok() { Ok(pipe) } else { Err(reply) })
        };
        // The name is the lock. A list takes longer with each image, so it goes beside the start.
        let (started, snapshots) = tokio::join!(start, list_for(self, order));
        let mut worker = match started? {
            Ok(pipe) => Worker::new(pipe).serving(order, container.id, VAULT.into()),
            // It was slow, and was taken for abandoned.
            Err(_) if self.refresh(&container).await?.is_none_or(|it| it.is_going()) => {
                return Ok(None);
            }
            Err(refusal) => {
                let removed = self.remove(&container, true).await.map(drop);
                return Err(with_space_hint(refusal.error("start a worker")).after_cleanup(removed));
            }
        };
        (worker.tree, worker.snapshots) = (TREE.into(), snapshots?);
        Ok(Some(worker))
    }

    /// Gives its id, unless the name is taken.
    async fn create_worker(&self, name: &str, order: &WorkerOrder<'_>) -> Result<Option<String>> {
        let (is_own, vault) = (order.is_own(), vault_name(order.task));
        let volume =
            |source: &str, target| json!({ "Type": "volume", "Source": source, "Target": target });
        let mut mounts = vec![volume(&vault, VAULT)];
        mounts[0]["ReadOnly"] = (!is_own).into();
        if is_own {
            self.create_volume(&vault, json!({ VAULT_OF: order.task })).await?;
        } else if !self.client.call(Request::get(format!("/volumes/{vault}"))).await?.is_ok() {
            return Err(no_such_snapshot());
        }
        match order.tree {
            Tree::None => {}
            Tree::Lasting(workspace) => {
                self.create_volume(&workspace.name, json!(workspace.labels)).await?;
                mounts.push(volume(&workspace.name, TREE));
            }
            Tree::Of(container) => {
                let own = container
                    .details
                    .iter()
                    .flat_map(|it| &it.mounts)
                    .find(|it| it.target == WORKSPACE);
                mounts.extend(own.map(|it| volume(&it.source, TREE)));
            }
        }
        let image = WorkerImage::new(self.facts().await?.architecture())?;
        let owner = serde_json::to_string(order.identity).ok().filter(|_| is_own);
        let body = json!({
            "Image": image.reference,
            "Cmd": ["/guest", staybox_vault::COMMAND],
            "Labels": { MARKER.0: MARKER.1, OWNER: owner.unwrap_or_default() },
            "OpenStdin": true,
            "StdinOnce": true,
            "AttachStdin": true,
            "NetworkDisabled": !self.facts().await?.podman,
            "HostConfig": {
                "Mounts": mounts,
                "NetworkMode": "none",
                // Left behind, it would keep a workspace that has no name from going with its container.
                "AutoRemove": matches!(order.tree, Tree::Of(_)),
                "CapDrop": ["ALL"],
                "CapAdd": CAPABILITIES,
                "SecurityOpt": ["no-new-privileges"],
                // Its output has the names of a sandbox's files.
                "LogConfig": { "Type": "none" },
            },
        });
        let request = Request::post("/containers/create").query("name", name).json(&body);
        let mut reply = self.client.call(request.clone()).await?;
        if reply.status == StatusCode::NOT_FOUND {
            self.load_worker_image(&image).await?;
            reply = self.client.call(request).await?;
        }
        if reply.says_name_is_taken() {
            return Ok(None);
        }
        let created: Value = reply.json("create a worker").map_err(with_space_hint)?;
        Ok(created["Id"].as_str().map(str::to_owned))
    }

    async fn load_worker_image(&self, image: &WorkerImage) -> Result<()> {
        let loaded = load(&self.client, image.archive()?, "load the worker's image").await;
        loaded.map_err(with_space_hint)?;
        // Another build of staybox loads its own again, if it is still in use.
        let tags = self.list_images(&[MARKER]).await?.into_iter().flat_map(|it| it.tags);
        for tag in tags.filter(|it| it.starts_with(REPOSITORY) && *it != image.reference) {
            let _ = self.remove_image(&tag).await;
        }
        Ok(())
    }

    pub(super) async fn end_worker(&self, worker: Worker) -> Result<()> {
        if let Some(view) = self.find(&view_name(&worker.task)).await?.filter(|_| worker.is_own) {
            self.remove(&view, true).await?;
        }
        self.remove(&Container { id: worker.id.clone(), ..Container::default() }, true)
            .await
            .map(drop)
    }

    /// Removes the task's worker, which a client that was just killed may have left running.
    pub(super) async fn clear_worker(&self, task: &str) -> Result<()> {
        let backoff = Backoff::new(DEADLINE / 6);
        for name in [worker_name(task), view_name(task)] {
            while let Some(worker) = self.find(&name).await? {
                if !self.remove_if_ended(&worker).await? && !backoff.pause().await {
                    return Err(in_use());
                }
            }
        }
        Ok(())
    }

    /// Removes the ended workers that only read, and gives the tasks of the others.
    pub(super) async fn sweep_workers(&self) -> Result<Vec<Identity>> {
        let mut abandoned = Vec::new();
        let is_ours =
            |it: &Container| it.labels.contains_key(OWNER) && it.name.ends_with("-worker");
        for worker in self.list(&[MARKER]).await?.into_iter().filter(is_ours) {
            match serde_json::from_str(&worker.labels[OWNER]) {
                _ if worker.phase == Phase::Running => {}
                Ok(identity) => abandoned.push(identity),
                Err(_) => _ = self.remove_if_ended(&worker).await?,
            }
        }
        Ok(abandoned)
    }

    pub(super) async fn remove_vault(&self, task: &str) -> Result<()> {
        if self.remove_workspace(&vault_name(task)).await.is_err() {
            // The worker of a fork that was killed still has it.
            self.sweep_workers().await?;
            self.remove_workspace(&vault_name(task)).await?;
        }
        Ok(())
    }

    /// Returns whether it did. One that has yet to start is given a little time.
    async fn remove_if_ended(&self, worker: &Container) -> Result<bool> {
        let (backoff, mut phase) = (Backoff::new(START_TIME), Some(worker.phase));
        while phase == Some(Phase::Created) && backoff.pause().await {
            phase = self.phase(worker).await?;
        }
        match phase {
            Some(Phase::Created | Phase::Exited(_) | Phase::Dead) => {
                Ok(self.remove(worker, false).await? == Removal::Removed)
            }
            other => Ok(other.is_none()),
        }
    }
}

struct WorkerImage {
    /// Its tag follows from the guest.
    reference: String,
    architecture: String,
    guest: &'static [u8],
}

impl WorkerImage {
    fn new(architecture: &str) -> Result<Self> {
        let guest = guest_binary::for_machine(architecture)?;
        let architecture = platform::image_name(architecture).to_owned();
        Ok(Self {
            reference: format!("{REPOSITORY}:{}", guest.id),
            architecture,
            guest: guest.binary,
        })
    }

    /// As `docker save` would write it.
    fn archive(&self) -> Result<Vec<u8>> {
        let mut layer = Archive::new();
        layer.file("guest", 0o755, self.guest);
        let layer = layer.finish()?;
        let config = json!({
            "architecture": self.architecture,
            "os": "linux",
            "created": "1970-01-01T00:00:01Z",
            "history": [{ "created": "1970-01-01T00:00:01Z", "created_by": "staybox" }],
            "config": { "Labels": { MARKER.0: MARKER.1 } },
            "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(Sha256::digest(&layer)))] },
        });
        Archive::of_image(&self.reference, &config.to_string(), &layer)
    }
}
