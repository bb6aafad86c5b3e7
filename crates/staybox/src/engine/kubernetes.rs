//! Kubernetes as an engine: a sandbox is a pod, and its workspace a claim of the same name.
//!
//! There is no operator and no custom resource. Two kinds of object are shared by a namespace's
//! sandboxes: the ConfigMaps that carry the guest, and the policy behind `network = "none"`.

mod architecture;
mod claims;
mod client;
mod cluster;
mod delivery;
mod exec;
mod failure;
mod labels;
mod manifest;
mod notes;
mod observe;
mod progress;
mod snapshots;
mod startup;
mod worker;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use staybox_protocol::layout::ServeArgs;
use tokio::sync::OnceCell;

use self::cluster::{Cluster, Posted};
use super::{Blueprint, Creation, Description, Engine, Notes, Pipe, Removal, Snapshots, Start};
use crate::base::error::Result;
use crate::base::guest_binary::Guest;
use crate::base::notice::Notifier;
use crate::base::wait::DEADLINE;
use crate::model::container::{Container, Labels, Phase, Workspace};
use crate::model::spec::{NO_NETWORK, Spec};
use crate::settings::{KubernetesSettings, Settings};

/// How often an unforced removal looks again at a pod whose status keeps changing.
const REMOVAL_ATTEMPTS: usize = 5;

pub(crate) struct Kubernetes {
    cluster: Cluster,
    settings: KubernetesSettings,
    /// For a worker, if its task has nothing to tell of its own.
    usual_spec: Spec,
    version: OnceCell<Info>,
}

impl Kubernetes {
    /// Reads the kubeconfig, and contacts nothing.
    pub fn new(settings: &Settings) -> Result<Self> {
        let (usual_spec, settings) = (settings.spec.clone(), settings.kubernetes.clone());
        Ok(Self {
            cluster: Cluster::new(&settings)?,
            settings,
            usual_spec,
            version: OnceCell::new(),
        })
    }

    async fn version(&self) -> Result<&Info> {
        self.version.get_or_try_init(|| self.cluster.version()).await
    }

    async fn guest(&self, spec: &Spec) -> Result<&'static Guest> {
        let control_plane = &self.version().await?.platform;
        architecture::choose(&self.cluster, control_plane, spec, &self.settings).await
    }

    /// It comes before the pod, so that the pod never runs without it.
    async fn deny_network(&self, notifier: &Notifier) -> Result<()> {
        let policy = manifest::deny_all_policy()?;
        if self.cluster.get::<NetworkPolicy>(manifest::POLICY).await?.is_none() {
            self.cluster.post(&policy).await?;
        }
        notifier.warn(
            "network = \"none\" is a deny-all NetworkPolicy: it binds only if this cluster \
             enforces policies, and no other policy lets the pod's traffic through",
        );
        Ok(())
    }
}

#[async_trait]
impl Engine for Kubernetes {
    fn address(&self) -> &str {
        self.cluster.address()
    }

    async fn describe(&self) -> Result<Description> {
        let version = &self.version().await?.git_version;
        Ok(Description {
            product: format!("Kubernetes {}", version.trim_start_matches('v')),
            architecture: None,
            local: false,
            rootless: false,
            brings_guest: true,
            unsupported_limits: vec!["pids"],
        })
    }

    async fn now(&self) -> Result<Timestamp> {
        self.cluster.now().await
    }

    async fn list(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>> {
        self.cluster.list::<Pod, _>(&labels::selector(labels), observe::container).await
    }

    async fn find(&self, name: &str) -> Result<Option<Container>> {
        Ok(self.cluster.get::<Pod>(name).await?.as_ref().map(observe::container))
    }

    async fn refresh(&self, container: &Container) -> Result<Option<Container>> {
        Ok(self.find(&container.name).await?.filter(|found| found.id == container.id))
    }

    async fn check(&self, spec: &Spec) -> Result<()> {
        let blueprint = Blueprint {
            name: "staybox-dry-run",
            labels: &Labels::new(),
            spec,
            workspace: None,
            serve: ServeArgs::default(),
            host_mount: None,
            fresh_image: false,
            origin: None,
        };
        let pod = manifest::pod(&blueprint, &self.settings, self.guest(spec).await?)?;
        self.cluster.dry_run(&pod).await
    }

    async fn create(&self, blueprint: &Blueprint<'_>, notifier: &Notifier) -> Result<Creation> {
        if blueprint.origin.is_some_and(|it| it.workspace) && blueprint.workspace.is_none() {
            return Err(worker::no_ephemeral_forks());
        }
        let guest = self.guest(blueprint.spec).await?;
        let pod = manifest::pod(blueprint, &self.settings, guest)?;
        for warning in manifest::warnings(blueprint.spec) {
            notifier.warn(warning);
        }
        if let Some(workspace) = blueprint.workspace {
            claims::ensure(&self.cluster, &manifest::claim(workspace, &self.settings)?).await?;
        }
        if blueprint.spec.network == NO_NETWORK {
            self.deny_network(notifier).await?;
        }
        delivery::ensure(&self.cluster, guest).await?;
        Ok(match self.cluster.post(&pod).await? {
            Posted::New(pod) => Creation::Created(Box::new(observe::container(&pod))),
            Posted::Exists => Creation::NameTaken,
        })
    }

    async fn start(&self, container: &Container, notifier: &Notifier) -> Result<Start> {
        if container.labels.contains_key(manifest::GATE) {
            self.open_gate(container).await?;
        }
        startup::wait(&self.cluster, container, notifier).await
    }

    /// A deadline in the past makes the kubelet stop the pod, and leaves its record in place.
    async fn stop(&self, container: &Container) -> Result<()> {
        let name = &container.name;
        let expire = Patch::Merge(json!({
            "metadata": { "uid": container.id },
            "spec": { "activeDeadlineSeconds": 1 },
        }));
        let params = PatchParams::default();
        let patched = self
            .cluster
            .call(&format!("stop pod {name}"), |pods: kube::Api<Pod>| {
                let (params, expire) = (&params, &expire);
                async move { pods.patch(name, params, expire).await }
            })
            .await;
        if let Err(failure) = patched {
            let runs = self.refresh(container).await?.is_some_and(|it| it.phase == Phase::Running);
            return if runs { Err(failure.into()) } else { Ok(()) };
        }
        let stopped = |pod: Option<&Pod>| {
            pod.map(observe::container).is_none_or(|now| {
                now.id != container.id || !matches!(now.phase, Phase::Running | Phase::Unsettled)
            })
        };
        self.cluster.wait_until(name, "to stop", stopped).await
    }

    /// Kubernetes deletes whatever it is asked to. The preconditions make it refuse unless the
    /// pod is exactly as it was seen, not running.
    async fn remove(&self, container: &Container, force: bool) -> Result<Removal> {
        let mut seen = container.clone();
        for _ in 0..REMOVAL_ATTEMPTS {
            let revision = seen.details.and_then(|details| details.revision);
            let idle = matches!(seen.phase, Phase::Created | Phase::Exited(_) | Phase::Dead);
            match seen.phase {
                Phase::Removing => return Ok(Removal::Gone),
                _ if force || (idle && revision.is_some()) => {}
                _ => return Ok(Removal::Refused),
            }
            let params = DeleteParams {
                // With none, the name would be free while the pod still writes to its workspace.
                grace_period_seconds: Some(1),
                preconditions: Some(Preconditions {
                    uid: Some(seen.id),
                    resource_version: revision.filter(|_| !force),
                }),
                ..DeleteParams::default()
            };
            if self.cluster.delete::<Pod>(&seen.name, &params).await? {
                // One watch, where the caller would have to ask again and again.
                self.cluster.wait_until_gone::<Pod>(&seen.name, Some(&container.id)).await?;
                return Ok(Removal::Removed);
            }
            match self.refresh(container).await? {
                Some(now) => seen = now,
                None => return Ok(Removal::Gone),
            }
        }
        Ok(Removal::Refused)
    }

    async fn exec(&self, container: &Container, argv: &[&str]) -> Result<Option<Pipe>> {
        match exec::open(&self.cluster, &container.name, argv).await {
            Ok(pipe) => Ok(Some(pipe)),
            // The API server and the kubelet each have several ways to say "not running".
            Err(failure) if matches!(failure.code(), Some(400 | 404 | 500..)) => {
                match self.refresh(container).await? {
                    Some(now) if now.phase == Phase::Running => Err(failure.into()),
                    _ => Ok(None),
                }
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// A cluster answers before its node has launched anything, and asking a busy node again only
    /// adds to its load.
    fn exec_timeout(&self) -> Duration {
        DEADLINE
    }

    async fn list_workspaces(&self, labels: &[(&str, &str)]) -> Result<Vec<Workspace>> {
        claims::list(&self.cluster, labels).await
    }

    async fn remove_workspace(&self, name: &str) -> Result<bool> {
        claims::remove(&self.cluster, name).await
    }

    fn notes(&self) -> Option<&dyn Notes> {
        Some(&self.cluster)
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        Some(self)
    }
}
