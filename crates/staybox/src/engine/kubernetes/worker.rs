//! A worker is a pod of the task's image that runs nothing but the guest, with the task's vault and
//! workspace mounted. Its name makes it the only one. It does its jobs in an exec, and ends with
//! that; if it is then still there, its task was abandoned.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::cluster::Posted;
use super::progress::WORK_TIMEOUT;
use super::{Kubernetes, claims, delivery, labels, manifest, observe};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::base::wait::{Backoff, DEADLINE};
use crate::engine::snapshots::{in_use, no_such_snapshot};
use crate::engine::{Engine, Removal, Start, Tree, Worker, WorkerOrder};
use crate::model::container::{Container, Labels, Phase, Workspace};
use crate::model::identity::Identity;
use crate::model::labels::Record;
use crate::model::spec::{DEFAULT_NETWORK, Mount, Spec};

/// On a worker: the container name of the task whose vault it has.
const WORKER_OF: &str = "staybox.worker";
/// The identity of the task whose vault it may change, as JSON.
const OWNER: &str = "staybox.worker.for";
/// On a vault: what its workers are made from when the task has no pod, as JSON.
const WORKER_SPEC: &str = "staybox.vault";
const VAULT: &str = "/.staybox/vault";
const TREE: &str = "/.staybox/tree";

fn worker_name(name: &str) -> String {
    format!("{name}-worker")
}

fn vault_name(task: &str) -> String {
    format!("{task}-snapshots")
}

impl Kubernetes {
    pub(super) async fn run_worker(&self, order: &WorkerOrder<'_>) -> Result<Option<Worker>> {
        let workspace = match order.tree {
            Tree::None => None,
            Tree::Lasting(workspace) => Some(workspace),
            Tree::Of(_) => return Err(no_ephemeral_forks()),
        };
        if let Some(earlier) = self.find(&worker_name(order.name)).await?
            && !self.remove_if_ended(&earlier).await?
        {
            return Ok(None);
        }
        let spec = self.worker_spec(order).await?;
        let Some(pod) = self.post_worker(order, &spec, workspace).await? else { return Ok(None) };
        let start = async {
            // Only now, since the last worker may have deleted the vault as it went.
            let note = serde_json::to_string(&spec).unwrap_or_default();
            let labels = Labels::from([(WORKER_SPEC.to_owned(), note)]);
            let vault = order.is_own().then(|| Workspace { name: vault_name(order.task), labels });
            for claim in vault.iter().chain(workspace) {
                claims::ensure(&self.cluster, &manifest::claim(claim, &self.settings)?).await?;
            }
            match self.start(&pod, &Notifier::default()).await? {
                Start::Started => self.exec(&pod, &["/proc/1/exe", staybox_vault::COMMAND]).await,
                _ => Ok(None),
            }
        };
        let pipe = match start.await {
            Ok(pipe) => pipe,
            Err(error) => return Err(error.after_cleanup(self.remove(&pod, true).await.map(drop))),
        };
        Ok(pipe.map(|pipe| {
            let mut worker = Worker::new(pipe).serving(order, pod.name, VAULT.into());
            worker.tree = TREE.into();
            worker
        }))
    }

    /// The task's own image is the one that the cluster is known to have.
    async fn worker_spec(&self, order: &WorkerOrder<'_>) -> Result<Spec> {
        let (sandbox, vault) = (self.find(order.task), vault_name(order.task));
        let (sandbox, vault) = tokio::try_join!(sandbox, self.cluster.get::<Claim>(&vault))?;
        if vault.is_none() && !order.is_own() {
            return Err(no_such_snapshot());
        }
        let of_sandbox = || Some(Record::read(&sandbox?.labels)?.container?.recipe.spec);
        let noted = || serde_json::from_str(labels::read(&vault?.metadata).get(WORKER_SPEC)?).ok();
        let Spec { image, platform, runtime, limits, .. } =
            of_sandbox().or_else(noted).unwrap_or_else(|| self.usual_spec.clone());
        let network = DEFAULT_NETWORK.to_owned();
        Ok(Spec { image, platform, runtime, limits, network, ..Spec::default() })
    }

    /// `None` if the name is taken.
    async fn post_worker(
        &self,
        order: &WorkerOrder<'_>,
        spec: &Spec,
        workspace: Option<&Workspace>,
    ) -> Result<Option<Container>> {
        let mount =
            |source, target: &str| Mount { source, target: target.into(), ..Mount::default() };
        let mut mounts =
            vec![Mount { read_only: !order.is_own(), ..mount(vault_name(order.task), VAULT) }];
        mounts.extend(workspace.map(|it| mount(it.name.clone(), TREE)));
        let mut labels = Labels::from([(WORKER_OF.to_owned(), order.task.to_owned())]);
        let owner = serde_json::to_string(order.identity).ok().filter(|_| order.is_own());
        labels.extend(owner.map(|owner| (OWNER.to_owned(), owner)));

        let (spec, name) = (Spec { mounts, ..spec.clone() }, worker_name(order.name));
        let guest = self.guest(&spec).await?;
        let affinity = self.beside(&[&worker_name(order.task), order.task]).await?;
        let pod = manifest::worker(&name, &labels, &spec, &self.settings, guest, affinity)?;
        delivery::ensure(&self.cluster, guest).await?;
        Ok(match self.cluster.post(&pod).await? {
            Posted::New(pod) => Some(observe::container(&pod)),
            Posted::Exists => None,
        })
    }

    /// The affinity for the node of the first of these pods that runs. A claim is on one node at a time.
    async fn beside(&self, pods: &[&str]) -> Result<Value> {
        for name in pods {
            let pod = self.cluster.get::<Pod>(name).await?;
            let running = pod.filter(|it| observe::phase(it) == Phase::Running);
            if let Some(node) = running.and_then(|it| it.spec?.node_name) {
                return Ok(manifest::on_node(&node));
            }
        }
        Ok(Value::Null)
    }

    /// Lets a pod be scheduled whose workspace a worker has filled, and still has mounted.
    pub(super) async fn open_gate(&self, container: &Container) -> Result<()> {
        let name = &container.name;
        let affinity = self.beside(&[&worker_name(name)]).await?;
        let mut patch =
            json!({ "metadata": { "uid": container.id }, "spec": { "schedulingGates": null } });
        if !affinity.is_null() {
            patch["spec"]["affinity"] = affinity;
        }
        let (params, patch) = (&PatchParams::default(), &Patch::Merge(patch));
        let send = |pods: kube::Api<Pod>| async move { pods.patch(name, params, patch).await };
        match self.cluster.call(&format!("start pod {name}"), send).await {
            Err(failure)
                if self.refresh(container).await?.is_some_and(|it| it.phase == Phase::Created) =>
            {
                Err(failure.into())
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn end_worker(&self, worker: Worker, is_empty: bool) -> Result<()> {
        let (pod, vault) = (self.find(&worker.id).await?, vault_name(&worker.task));
        if is_empty {
            // While it is still the only one. The claim goes once no pod has it.
            self.cluster.delete::<Claim>(&vault, &DeleteParams::default()).await?;
        }
        drop(worker);
        match pod {
            Some(pod) => self.remove(&pod, true).await.map(drop),
            None => Ok(()),
        }
    }

    /// Removes the workers that have the task's vault. A client that was just killed may have left
    /// one running.
    pub(super) async fn clear_workers(&self, task: &str) -> Result<()> {
        let backoff = Backoff::new(DEADLINE);
        for worker in self.list(&[(WORKER_OF, task)]).await? {
            while let Some(worker) = self.refresh(&worker).await? {
                if !self.remove_if_ended(&worker).await? && !backoff.pause().await {
                    return Err(in_use());
                }
            }
        }
        Ok(())
    }

    pub(super) async fn remove_vault(&self, task: &str) -> Result<()> {
        claims::remove(&self.cluster, &vault_name(task)).await.map(drop)
    }

    /// Removes the ended workers that only read, and gives the tasks of the others.
    pub(super) async fn sweep_workers(&self) -> Result<Vec<Identity>> {
        let is_stuck = |pod: &Pod| {
            let age = pod.creation_timestamp().map(|it| Timestamp::now().duration_since(it.0));
            age.is_some_and(|age| age.unsigned_abs() > WORK_TIMEOUT)
        };
        let if_ended = |pod: &Pod| match observe::phase(pod) {
            Phase::Exited(_) | Phase::Dead => Some(observe::container(pod)),
            Phase::Created if is_stuck(pod) => Some(observe::container(pod)),
            _ => None,
        };
        let mut abandoned = Vec::new();
        for worker in self.cluster.list(WORKER_OF, if_ended).await?.into_iter().flatten() {
            match worker.labels.get(OWNER).and_then(|it| serde_json::from_str(it).ok()) {
                Some(identity) => abandoned.push(identity),
                None => _ = self.remove(&worker, false).await?,
            }
        }
        Ok(abandoned)
    }

    /// Returns whether it did. One that has yet to start is given as long as its client would give it.
    async fn remove_if_ended(&self, worker: &Container) -> Result<bool> {
        let is_live = match worker.phase {
            Phase::Created => self.start(worker, &Notifier::default()).await.is_ok(),
            phase => !matches!(phase, Phase::Exited(_) | Phase::Dead),
        };
        Ok(!is_live && self.remove(worker, false).await? == Removal::Removed)
    }
}

/// Their workspaces are no claims, so no worker could fill one.
pub(super) fn no_ephemeral_forks() -> Error {
    Error::new(ErrorKind::Unsupported, "a fork on Kubernetes cannot be ephemeral")
        .with_hint("give the fork a name, and `staybox rm --purge` it afterwards")
}
