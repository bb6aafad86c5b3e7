//! Snapshots as images. This is a stored format.
//!
//! Each is a commit, tagged `localhost/staybox-snapshots/<task>:<id>-<stage>`. Labels cannot
//! change, and are inherited by other people's commits, so the tag says what an image is.

use async_trait::async_trait;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use staybox_protocol::layout::{HOST_MOUNT, WORKSPACE};
use tokio::time::timeout;

use super::client::{Request, escape};
use super::{Docker, gvisor, label_filter};
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::snapshots::{measure_in, no_such_snapshot, with_space_hint};
use crate::engine::{Building, COPY_LIMIT, Snapshots, Worker, WorkerOrder};
use crate::model::container::Container;
use crate::model::identity::Identity;
use crate::model::snapshot::{Change, Origin, Saved, SnapshotRecord};

const REPOSITORY: &str = "localhost/staybox-snapshots";
const MARKER: (&str, &str) = ("staybox.snapshot", "1");
const TASK: &str = "staybox.snapshot.task";
/// A [`Stored`], as JSON in Base64, which needs no quoting in a Dockerfile's syntax.
const RECORD: &str = "staybox.snapshot.record";

/// A system is flattened when it is this many commits from its image, or has this many layers.
/// An engine stops at about 125.
const MAX_COMMITS: u32 = 48;
const MAX_LAYERS: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// It is no snapshot any more, and goes when no container has it.
    Spent,
    Draft,
    Saved,
}

const STAGES: [(Stage, &str); 3] =
    [(Stage::Spent, "spent"), (Stage::Draft, "draft"), (Stage::Saved, "saved")];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    record: SnapshotRecord,
    base: Base,
    /// The id of the image that it was committed onto, and that one's size.
    parent: String,
    parent_bytes: u64,
}

/// What a container takes from its image. A commit would put our own settings in its place.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Base {
    pub user: String,
    pub working_directory: String,
    /// With a project's variables, each as `NAME=VALUE`.
    pub env: Vec<String>,
    commits: u32,
}

impl Base {
    /// Makes a request for a container one for this saved `image`.
    pub fn apply(&self, image: &str, request: &mut Value) {
        let given: Vec<_> = strings(&request["Env"]).map(str::to_owned).collect();
        let own =
            self.env.iter().filter(|it| !given.iter().any(|other| name_of(other) == name_of(it)));
        request["Env"] = own.chain(&given).map(String::as_str).collect();
        request["Image"] = image.into();
        if request["WorkingDir"].is_null() {
            let named = Some(&*self.working_directory).filter(|it| !it.is_empty());
            request["WorkingDir"] = named.unwrap_or("/").into();
        }
    }
}

struct Listed {
    image: String,
    stored: Stored,
    bytes: u64,
    /// A kill can leave it with two. The higher counts.
    stages: Vec<Stage>,
}

impl Listed {
    fn read(image: &Value, labels: &Value) -> Option<Self> {
        let stored = read_label(labels)?;
        let has = |stage: &Stage| {
            let (repository, tag) = tag(&stored.record, *stage);
            strings(&image["RepoTags"]).any(|it| it == format!("{repository}:{tag}"))
        };
        let stages: Vec<_> = STAGES.iter().map(|it| it.0).filter(has).collect();
        let (id, bytes) = (image["Id"].as_str()?.to_owned(), image["Size"].as_u64().unwrap_or(0));
        (!stages.is_empty()).then_some(Self { image: id, stored, bytes, stages })
    }

    fn system_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.stored.parent_bytes)
    }

    fn stage(&self) -> Stage {
        self.stages.iter().copied().max().unwrap_or(Stage::Spent)
    }

    fn has_child_in(&self, others: &[&Self]) -> bool {
        // Podman writes an id with its algorithm in some places, and without in others.
        let own = self.image.trim_start_matches("sha256:");
        others.iter().any(|it| it.stored.parent.trim_start_matches("sha256:") == own)
    }

    fn tag(&self, stage: Stage) -> (String, String) {
        tag(&self.stored.record, stage)
    }
}

fn tag(record: &SnapshotRecord, stage: Stage) -> (String, String) {
    tag_of(&record.identity.container_name(), record.id, stage)
}

fn tag_of(task: &str, id: u64, stage: Stage) -> (String, String) {
    (format!("{REPOSITORY}/{task}"), format!("{id:012x}-{}", STAGES[stage as usize].1))
}

fn read_label(labels: &Value) -> Option<Stored> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(labels[RECORD].as_str()?).ok()?).ok()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn name_of(variable: &str) -> &str {
    variable.split_once('=').map_or(variable, |(name, _)| name)
}

impl Docker {
    async fn snapshot_images(&self, label: (&str, &str)) -> Result<Vec<Listed>> {
        let request = Request::get("/images/json").query("filters", &label_filter(&[label]));
        let found: Option<Vec<Value>> = self.client.call(request).await?.json("list snapshots")?;
        let read = |image: Value| Listed::read(&image, &image["Labels"]);
        let mut all: Vec<_> = found.into_iter().flatten().filter_map(read).collect();
        // Podman lists an image once for each of its tags.
        all.sort_by_key(|it| std::cmp::Reverse((it.stored.record.created, it.stored.record.id)));
        all.dedup_by_key(|it| it.stored.record.id);
        Ok(all)
    }

    /// By its tag, which unlike a list takes no longer for the other images.
    async fn find_snapshot(&self, task: &str, id: u64) -> Result<Option<Listed>> {
        for stage in [Stage::Draft, Stage::Saved] {
            let (repository, tag) = tag_of(task, id, stage);
            let request = Request::get(format!("/images/{repository}:{tag}/json"));
            let reply = self.client.call(request).await?;
            if reply.status != StatusCode::NOT_FOUND {
                let image: Value = reply.json("inspect a snapshot")?;
                return Ok(Listed::read(&image, &image["Config"]["Labels"]));
            }
        }
        Ok(None)
    }

    async fn snapshot_image(&self, task: &str, id: u64) -> Result<Listed> {
        self.find_snapshot(task, id).await?.ok_or_else(no_such_snapshot)
    }

    /// The image for a container of this origin, and what the container is to take from it.
    pub(super) async fn saved_system(&self, origin: &Origin) -> Result<(String, Base)> {
        let Listed { image, stored, .. } =
            self.snapshot_image(&origin.task, origin.snapshot).await?;
        Ok((image, stored.base))
    }

    async fn set_stage(&self, it: &Listed, stage: Stage) -> Result<()> {
        let (repository, tag) = it.tag(stage);
        let request = Request::post(format!("/images/{}/tag", it.image));
        let reply = self.client.call(request.query("repo", &repository).query("tag", &tag)).await?;
        if !reply.is_ok() {
            return Err(with_space_hint(reply.error("tag a snapshot")));
        }
        for (repository, tag) in it.stages.iter().filter(|it| **it != stage).map(|old| it.tag(*old))
        {
            self.remove_image(&format!("{repository}:{tag}")).await?;
        }
        Ok(())
    }

    /// Deletes the snapshots that are `unwanted`, and the systems that only containers needed. One that a
    /// container or a later commit still needs stays, as spent: containerd's store would keep it nameless.
    async fn retire(&self, unwanted: impl Fn(&SnapshotRecord) -> bool) -> Result<()> {
        let all = self.snapshot_images(MARKER).await?;
        let is_due = |it: &&Listed| it.stage() == Stage::Spent || unwanted(&it.stored.record);
        let (mut due, mut staying): (Vec<_>, Vec<_>) = all.iter().partition(is_due);
        while let Some(at) = due.iter().position(|it| !it.has_child_in(&due)) {
            let it = due.swap_remove(at);
            let is_gone = match it.has_child_in(&staying) {
                true => false,
                // Another task's may be going by another's hand.
                false if !unwanted(&it.stored.record) => self.delete(it).await.unwrap_or(false),
                false => self.delete(it).await?,
            };
            if !is_gone && it.stage() != Stage::Spent {
                self.set_stage(it, Stage::Spent).await?;
            }
            staying.extend((!is_gone).then_some(it));
        }
        Ok(())
    }

    /// Returns whether it did. It is never forced, as Podman would remove the containers too.
    async fn delete(&self, it: &Listed) -> Result<bool> {
        let mut is_gone = true;
        for (repository, tag) in it.stages.iter().map(|stage| it.tag(*stage)) {
            is_gone = self.remove_image(&format!("{repository}:{tag}")).await?;
        }
        Ok(is_gone)
    }

    async fn delete_spent(&self) -> Result<()> {
        self.retire(|_| false).await
    }

    /// Deletes the spent systems that only this container needed, now that it has been removed.
    pub(super) async fn release_system(&self, removed: &Container) -> Result<()> {
        match &removed.image_id {
            _ if !removed.labels.contains_key(MARKER.0) => Ok(()),
            Some(image) if self.is_beneath_a_container(image).await => Ok(()),
            _ => self.delete_spent().await,
        }
    }

    /// If so it cannot be deleted, and no list of images is needed to find that out.
    async fn is_beneath_a_container(&self, image: &str) -> bool {
        let filters = json!({ "ancestor": [image] }).to_string();
        let request = Request::get("/containers/json").query("all", "1").query("filters", &filters);
        let found = self.client.call(request).await.and_then(|it| it.json("list containers"));
        found.is_ok_and(|found: Vec<IgnoredAny>| !found.is_empty())
    }

    async fn account(&self, path: String) -> Result<Value> {
        self.client.call(Request::get(path)).await?.json("inspect what is to be saved")
    }

    async fn commit(&self, record: &SnapshotRecord, container: &str) -> Result<()> {
        let inspected = self.account(format!("/containers/{}/json", escape(container))).await?;
        let image = inspected["Image"].as_str().unwrap_or_default();
        let parent = self.account(format!("/images/{}/json", escape(image))).await?;
        let (mut base, proxies) = base_of(&inspected["Config"], &parent["Config"]);
        let is_too_deep = base.commits > MAX_COMMITS
            || strings(&parent["RootFS"]["Layers"]).count() >= MAX_LAYERS;
        let parent_bytes = parent["Size"].as_u64().filter(|_| !is_too_deep).unwrap_or(0);
        base.commits = if is_too_deep { 0 } else { base.commits };

        let parent = if is_too_deep { String::new() } else { image.to_owned() };
        let stored =
            serde_json::to_vec(&Stored { record: record.clone(), base, parent, parent_bytes });
        let (stored, task) =
            (URL_SAFE_NO_PAD.encode(stored.unwrap_or_default()), record.identity.container_name());
        let labels = [MARKER, (TASK, &task), (RECORD, &stored)]
            .map(|(key, value)| format!("LABEL {key}={value}"));
        // A proxy's address may hold a password.
        let changes = labels.into_iter().chain(proxies.iter().map(|name| format!("ENV {name}=")));
        let (request, export) = if is_too_deep {
            let request = Request::post("/images/create").query("fromSrc", "-");
            (
                request.header("content-type", "application/x-tar"),
                Some(self.export(container).await?),
            )
        } else {
            // Its guest has frozen it, in a way that ends if we are killed.
            (
                Request::post("/commit")
                    .query("container", container)
                    .query("pause", "false")
                    .json(&json!({})),
                None,
            )
        };
        let (repository, tag) = tag(record, Stage::Draft);
        let request = changes.fold(request, |request, change| request.query("changes", &change));
        let response = self
            .client
            .relay(request.query("repo", &repository).query("tag", &tag), export)
            .await?;
        let reply = self.client.collect(response).await?;
        // An import reports its errors inside a successful reply.
        if reply.is_ok() && !String::from_utf8_lossy(&reply.body).contains("\"error") {
            return Ok(());
        }
        Err(with_space_hint(reply.error("save the system")))
    }
}

/// The base of a commit of this container, and the names of the proxy variables that it was given.
fn base_of(container: &Value, image: &Value) -> (Base, Vec<String>) {
    let text = |key: &str| image[key].as_str().unwrap_or_default().to_owned();
    let mut base = read_label(&image["Labels"]).map(|it| it.base).unwrap_or_else(|| Base {
        user: text("User"),
        working_directory: text("WorkingDir"),
        env: strings(&image["Env"]).map(str::to_owned).collect(),
        commits: 0,
    });
    let sets_home = strings(&container["Cmd"]).any(|it| it == "--image-sets-home");
    let is_proxy = |it: &&str| name_of(it).to_ascii_lowercase().ends_with("_proxy");
    let is_the_engines = |it: &&str| {
        matches!(name_of(it), "HOSTNAME" | "TERM" | "container")
            || (name_of(it) == "HOME" && !sets_home)
    };
    let is_added = |it: &&str| !base.env.iter().any(|own| own == it);
    let proxies = strings(&container["Env"])
        .filter(is_proxy)
        .filter(is_added)
        .map(|it| name_of(it).to_owned());
    let proxies = proxies
        .filter(|name| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'))
        .collect();
    let kept = strings(&container["Env"])
        .filter(|it| !is_added(it) || !(is_proxy(it) || is_the_engines(it)));
    (base.env, base.commits) = (kept.map(str::to_owned).collect(), base.commits + 1);
    (base, proxies)
}

#[async_trait]
impl Snapshots for Docker {
    async fn list_snapshots(&self, task: &str) -> Result<Vec<Saved>> {
        let all = self.snapshot_images((TASK, task)).await?.into_iter();
        let saved = |it: Listed| Saved {
            is_draft: it.stage() == Stage::Draft,
            system_bytes: it.system_bytes(),
            record: it.stored.record,
        };
        Ok(all.filter(|it| it.stage() != Stage::Spent).map(saved).collect())
    }

    async fn start_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>> {
        self.run_worker(order).await
    }

    async fn dismiss(&self, worker: Worker, is_empty: bool) -> Result<()> {
        let (task, leaves_a_system) = (worker.task.clone(), worker.leaves_a_system);
        let delete = async { if leaves_a_system { self.delete_spent().await } else { Ok(()) } };
        let (ended, deleted) = tokio::join!(self.end_worker(worker), delete);
        ended?;
        if is_empty {
            self.remove_vault(&task).await?;
        }
        deleted
    }

    async fn check_saveable(&self, container: &Container) -> Result<()> {
        let runtime = container.details.as_ref().and_then(|it| it.runtime.as_deref());
        if self.facts().await?.runtimes.gvisor(runtime).is_none_or(|it| it.keeps_files) {
            return Ok(());
        }
        let message = format!("{}, so they cannot be saved", gvisor::DROPS_FILES);
        Err(Error::new(ErrorKind::Unsupported, message).with_hint(gvisor::KEEP_FILES))
    }

    async fn add_snapshot(
        &self,
        record: &SnapshotRecord,
        container: Option<&Container>,
        worker: &mut Worker,
    ) -> Result<u64> {
        // With no system to save, the worker's own empty one carries the labels.
        let commit = self.commit(record, container.map_or(&worker.id, |it| &it.id));
        timeout(COPY_LIMIT, commit)
            .await
            .map_err(|_| Error::new(ErrorKind::TimedOut, "the commit has taken an hour"))??;
        Ok(self.snapshot_image(&worker.task, record.id).await?.system_bytes())
    }

    async fn set_draft(&self, task: &str, id: u64, is_draft: bool) -> Result<()> {
        let stage = if is_draft { Stage::Draft } else { Stage::Saved };
        self.set_stage(&self.snapshot_image(task, id).await?, stage).await
    }

    async fn remove_snapshot(&self, id: u64, worker: &mut Worker) -> Result<()> {
        let Some(it) = self.find_snapshot(&worker.task, id).await? else { return Ok(()) };
        if self.set_stage(&it, Stage::Spent).await.is_err() {
            // A full disk may have no room for a tag.
            return self.retire(|record| *record == it.stored.record).await;
        }
        worker.leaves_a_system |= !self.is_beneath_a_container(&it.image).await;
        Ok(())
    }

    async fn purge_snapshots(&self, task: &str) -> Result<()> {
        self.clear_worker(task).await?;
        self.retire(|it| it.identity.container_name() == task).await?;
        self.remove_vault(task).await
    }

    async fn sweep_snapshots(&self) -> Result<Vec<Identity>> {
        Ok(tokio::try_join!(self.sweep_workers(), self.delete_spent())?.0)
    }

    async fn diff_system(
        &self,
        record: &SnapshotRecord,
        container: &Container,
        worker: &mut Worker,
    ) -> Result<Vec<Change>> {
        let image = self.snapshot_image(&worker.task, record.id).await?.image;
        let compared = timeout(COPY_LIMIT, self.compare(&image, record, container)).await;
        compared.map_err(|_| Error::new(ErrorKind::TimedOut, "the comparison has taken an hour"))?
    }

    fn unsaved_directories(&self, container: &Container, mounted: &[&str]) -> Vec<String> {
        let volumes =
            container.details.iter().flat_map(|it| &it.mounts).filter(|it| !it.is_host_path());
        let is_unsaved =
            |it: &&String| ![WORKSPACE, HOST_MOUNT].iter().chain(mounted).any(|known| known == it);
        volumes.map(|mount| &mount.target).filter(is_unsaved).cloned().collect()
    }

    async fn measure_system(&self, container: &Container) -> Result<Option<u64>> {
        let request = Request::get(format!("/containers/{}/json", escape(&container.id)));
        let reply = self.client.call(request.query("size", "true")).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(reply.json::<Value>("measure the container")?["SizeRw"].as_u64())
    }

    /// The engine can only measure all of its volumes at once, so this asks a guest that runs.
    async fn measure_workspace(
        &self,
        _: &str,
        guest: Option<(&Container, &str)>,
    ) -> Result<Option<u64>> {
        measure_in(self, guest).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_has_the_images_and_the_projects_variables_but_no_proxy_of_the_hosts() {
        let image = json!({ "User": "agent", "Env": ["PATH=/bin", "no_proxy=own"] });
        let env =
            ["PATH=/bin", "no_proxy=own", "MODE=dev", "HTTP_PROXY=http://a:b@c", "HOME=/root"];
        let (base, proxies) = base_of(&json!({ "User": "0:0", "Env": env }), &image);
        assert_eq!(
            (&*base.user, &base.env[..], &proxies[..]),
            ("agent", &env.map(String::from)[..3], &["HTTP_PROXY".to_owned()][..])
        );
    }
}
