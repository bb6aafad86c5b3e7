//! Creates a container, and checks what the engine made of the request.

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Reply, Request};
use super::host_image::HostImage;
use super::observe::Image;
use super::{Docker, config, pull, start};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::engine::{Blueprint, Creation, Engine};
use crate::model::container::Container;
use crate::model::spec::{HOST_IMAGE, Limits};

impl Docker {
    pub(super) async fn create_container(
        &self,
        blueprint: &Blueprint<'_>,
        notifier: &Notifier,
    ) -> Result<Creation> {
        #[derive(Deserialize)]
        struct Created {
            #[serde(rename = "Id")]
            id: String,
        }

        let spec = blueprint.spec;
        let host_image =
            if spec.image == HOST_IMAGE { Some(self.local_host_image().await?) } else { None };
        let reference = host_image.as_ref().map_or(&spec.image, |image| &image.reference);
        let (facts, image) = tokio::try_join!(self.facts(), self.inspect_image(reference))?;
        let Some(image) = image else { return Ok(Creation::ImageMissing) };
        let body = config::container(blueprint, &image.config, host_image.as_ref(), facts)?;
        if let Some(workspace) = blueprint.workspace.filter(|_| facts.podman) {
            // Podman would make the volume along with the container, but without its labels.
            self.create_volume(&workspace.name, json!(workspace.labels)).await?;
        }

        let disk_bytes = spec.extras.disk_bytes.filter(|_| facts.may_limit_disk);
        let reply = self.post_container(blueprint.name, body, disk_bytes).await?;
        if !reply.is_ok() {
            return self.explain_refusal(&reply, blueprint, reference).await;
        }
        let Created { id } = reply.json(&format!("create {}", blueprint.name))?;
        // If it has been removed already, starting it will tell the caller to look again.
        let container = self.inspect(&id).await?.unwrap_or_else(|| Container {
            id,
            name: blueprint.name.to_owned(),
            labels: blueprint.labels.clone(),
            image: spec.image.clone(),
            phase: crate::model::container::Phase::Created,
            ..Container::default()
        });
        if let Some(applied) = container.details.as_ref().and_then(|details| details.limits) {
            for name in dropped(spec.limits, applied) {
                let product = &facts.description.product;
                notifier.warn(format!(
                    "{product} cannot apply the `{name}` limit here, so the sandbox runs without it"
                ));
            }
        }
        Ok(Creation::Created(Box::new(container)))
    }

    pub(super) async fn local_host_image(&self) -> Result<HostImage> {
        if self.facts().await?.description.local {
            return HostImage::of_this_machine();
        }
        let message = format!(
            "the `host` image needs a Linux engine that shares this process's files, \
             and the one at {} does not",
            self.address()
        );
        Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("name an ordinary image, as in `--image python:3.13-slim`"))
    }

    pub(super) async fn inspect_image(&self, reference: &str) -> Result<Option<Image>> {
        pull::check_reference(reference)?;
        let reply = self.client.call(Request::get(format!("/images/{reference}/json"))).await?;
        match reply.status {
            StatusCode::NOT_FOUND => Ok(None),
            _ if reply.says(&["reference format", "must be lowercase"]) => {
                Err(pull::bad_reference(reference).caused_by(reply.message()))
            }
            _ => reply.json(&format!("inspect the image {reference}")).map(Some),
        }
    }

    /// Does nothing if there is one of that name.
    pub(super) async fn create_volume(&self, name: &str, labels: Value) -> Result<()> {
        let body = json!({ "Name": name, "Labels": labels });
        let reply = self.client.call(Request::post("/volumes/create").json(&body)).await?;
        if reply.is_ok() || reply.says(&["already exists"]) {
            return Ok(());
        }
        Err(reply.error(&format!("create the volume {name}")))
    }

    async fn post_container(&self, name: &str, body: Value, disk: Option<u64>) -> Result<Reply> {
        let request = || Request::post("/containers/create").query("name", name);
        if let Some(bytes) = disk {
            // Whether the file system under the driver has quotas shows only by trying.
            let mut sized = body.clone();
            sized["HostConfig"]["StorageOpt"] = json!({ "size": bytes.to_string() });
            let reply = self.client.call(request().json(&sized)).await?;
            if reply.is_ok() || reply.status == StatusCode::CONFLICT {
                return Ok(reply);
            }
        }
        self.client.call(request().json(&body)).await
    }

    async fn explain_refusal(
        &self,
        refusal: &Reply,
        blueprint: &Blueprint<'_>,
        reference: &str,
    ) -> Result<Creation> {
        // Podman gives 500, and the name's holder may not be visible yet, or any longer.
        if refusal.status == StatusCode::CONFLICT
            || refusal.says(&["already in use", "name is in use"])
        {
            return Ok(Creation::NameTaken);
        }
        if refusal.status == StatusCode::NOT_FOUND && self.inspect_image(reference).await?.is_none()
        {
            return Ok(Creation::ImageMissing);
        }
        if blueprint.host_mount.is_some_and(|it| refusal.message().contains(&*it.to_string_lossy()))
        {
            return Ok(Creation::HostMountMissing);
        }
        let action = format!("create {}", blueprint.name);
        Err(start::shared_cause(refusal, &action, blueprint.name)
            .unwrap_or_else(|| refusal.error(&action)))
    }
}

/// The names of the limits that were asked for, and are not there.
fn dropped(asked: Limits, applied: Limits) -> impl Iterator<Item = &'static str> {
    [
        ("cpus", asked.millicpus, applied.millicpus),
        ("memory", asked.memory_bytes, applied.memory_bytes),
        ("pids", asked.pids, applied.pids),
    ]
    .into_iter()
    .filter_map(|(name, asked, applied)| (asked.is_some() && applied.is_none()).then_some(name))
}
