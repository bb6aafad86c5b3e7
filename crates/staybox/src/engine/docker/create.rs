//! Creates a container, and checks what the engine made of the request.

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use staybox_protocol::layout::{Mode, ServeArgs};

use super::client::{Reply, Request, escape};
use super::observe::{self, Image};
use super::{Docker, config, gvisor, machine, platform, proxies, pull, start};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::engine::archive::Archive;
use crate::engine::host_image::HostImage;
use crate::engine::{Blueprint, Creation, Engine};
use crate::model::container::Container;
use crate::model::spec::{HOST_IMAGE, Limits, NO_NETWORK};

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
        let saved = match blueprint.origin.filter(|origin| origin.system) {
            Some(origin) => Some(self.saved_system(origin).await?),
            None => None,
        };
        let named = host_image.as_ref().map_or(&spec.image, |image| &image.reference);
        let reference = saved.as_ref().map_or(named, |(image, _)| image);
        let (facts, image) = tokio::try_join!(self.facts(), self.inspect_image(reference))?;
        let platform = platform::of(spec, facts)?;
        machine::check(spec, facts)?;
        // Such a store shows only one of a name's images, so only the create can tell.
        let may_fit =
            |it: &Image| facts.keeps_many_platforms || platform::fits(it, platform.as_deref());
        let Some(mut image) = image.filter(|it| saved.is_some() || may_fit(it)) else {
            return Ok(Creation::ImageMissing);
        };
        if let Some((_, base)) = &saved {
            image.config = observe::Config::of(&base.user, &base.env);
        }
        if blueprint.host_mount.is_some() && !facts.shares_our_architecture() {
            return Ok(Creation::HostMountMissing);
        }
        let is_persistent = blueprint.serve.mode == Mode::Persistent;
        let gvisor = facts.runtimes.gvisor(spec.runtime.as_deref()).filter(|_| is_persistent);
        let stays_awake = gvisor.is_some_and(|it| !it.keeps_files);
        let serve = ServeArgs { stays_awake, ..blueprint.serve.clone() };
        let blueprint = &Blueprint { serve, ..*blueprint };
        let mut body = config::container(blueprint, &image.config, host_image.as_ref(), facts)?;
        if let Some((image, base)) = &saved {
            base.apply(image, &mut body);
        }
        if spec.network != NO_NETWORK {
            let proxies = proxies::variables(self.address(), &|name| std::env::var_os(name))?;
            let others = body["Env"].as_array().cloned().unwrap_or_default();
            body["Env"] = proxies.into_iter().map(Value::from).chain(others).collect();
        }
        if let Some(workspace) = blueprint.workspace.filter(|_| facts.podman) {
            // Podman would make the volume along with the container, but without its labels.
            self.create_volume(&workspace.name, json!(workspace.labels)).await?;
        }

        let disk_bytes = spec.extras.disk_bytes.filter(|_| facts.may_limit_disk);
        let reply = self
            .post_container(
                blueprint.name,
                platform.as_deref().filter(|_| saved.is_none()),
                body,
                disk_bytes,
            )
            .await?;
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
        if gvisor.is_some_and(|it| it.keeps_files) {
            self.keep_tmp(&container).await?;
        }
        if stays_awake {
            let (drops, keep) = (gvisor::DROPS_FILES, gvisor::KEEP_FILES);
            notifier.warn(format!(
                "{drops}, so this sandbox will not sleep by itself; to let it, {keep}"
            ));
        }
        if let Some(warning) = platform::surprise(&spec.image, &image, facts)
            .filter(|_| platform.is_none() && saved.is_none())
        {
            notifier.warn(warning);
        }
        Ok(Creation::Created(Box::new(container)))
    }

    pub(super) async fn local_host_image(&self) -> Result<HostImage> {
        let facts = self.facts().await?;
        if facts.description.local {
            return HostImage::of_this_machine(facts.architecture());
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

    /// gVisor hides a `/tmp` that is empty at a start behind one in memory.
    async fn keep_tmp(&self, container: &Container) -> Result<()> {
        let mut archive = Archive::new();
        archive.file(".keep", 0o644, b"");
        let request = Request::put(format!("/containers/{}/archive", escape(&container.id)));
        // A refusal means that there is no such folder, or that it cannot be written to anyway.
        self.client.call(request.query("path", "/tmp").tar(archive.finish()?)).await.map(drop)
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

    async fn post_container(
        &self,
        name: &str,
        platform: Option<&str>,
        body: Value,
        disk: Option<u64>,
    ) -> Result<Reply> {
        let request = || {
            let named = Request::post("/containers/create").query("name", name);
            platform.into_iter().fold(named, |request, it| request.query("platform", it))
        };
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
        if refusal.says_name_is_taken() {
            return Ok(Creation::NameTaken);
        }
        if refusal.status == StatusCode::NOT_FOUND
            && (refusal.says(&["specified platform", "no such image"])
                || self.inspect_image(reference).await?.is_none())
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
