//! What Docker and Podman can do beyond every engine's core.

use async_trait::async_trait;
use hyper::StatusCode;
use serde_json::{Value, json};
use staybox_protocol::layout::UPLOADED_GUEST;

use super::client::{Request, escape};
use super::load::load;
use super::{Docker, act, config, platform, pull};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::guest_binary;
use crate::base::notice::Notifier;
use crate::engine::archive::Archive;
use crate::engine::{Engine, Images, Notes, Pausing, Renaming, Resizing, Sleeping};
use crate::model::container::{Container, Image, Phase};
use crate::model::labels::NOTE;
use crate::model::spec::{HOST_IMAGE, Limits};

#[async_trait]
impl Sleeping for Docker {
    async fn upload_guest(&self, container: &Container) -> Result<bool> {
        let path = UPLOADED_GUEST.trim_start_matches('/');
        let directory = path.rsplit_once('/').map_or(".", |(directory, _)| directory);
        let guest = guest_binary::for_machine(self.facts().await?.architecture())?;
        let mut archive = Archive::new();
        archive.directory(directory, 0o755).file(path, 0o755, guest.binary);
        let request = Request::put(format!("/containers/{}/archive", escape(&container.id)))
            .query("path", "/")
            .tar(archive.finish()?);
        let reply = self.client.call(request).await?;
        if reply.is_ok() {
            return Ok(true);
        }
        match self.phase(container).await? {
            None | Some(Phase::Removing) => Ok(false),
            Some(_) => Err(reply.error(&format!("copy the guest into {}", container.name))),
        }
    }
}

#[async_trait]
impl Pausing for Docker {
    async fn unpause(&self, container: &Container) -> Result<()> {
        let reply = self.client.call(act(container, "unpause")).await?;
        if reply.is_ok() || self.phase(container).await? != Some(Phase::Paused) {
            return Ok(());
        }
        Err(reply.error(&format!("unpause {}", container.name)))
    }
}

#[async_trait]
impl Renaming for Docker {
    async fn rename(&self, container: &Container, name: &str) -> Result<bool> {
        let reply = self.client.call(act(container, "rename").query("name", name)).await?;
        if reply.is_ok() {
            return Ok(true);
        }
        let gone = matches!(self.phase(container).await?, None | Some(Phase::Removing));
        if gone || reply.says_name_is_taken() || self.find(name).await?.is_some() {
            return Ok(false);
        }
        Err(reply.error(&format!("rename {}", container.name)))
    }
}

#[async_trait]
impl Resizing for Docker {
    async fn set_limits(&self, container: &Container, limits: Limits, _: &Notifier) -> Result<()> {
        let unsupported = |what: &str| {
            let message = format!("the engine at {} cannot {what} in place", self.address());
            Error::new(ErrorKind::Unsupported, message)
        };
        let Some(current) = self.refresh(container).await? else { return Ok(()) };
        let runtime = current.details.as_ref().and_then(|it| it.runtime.as_deref());
        if self.facts().await?.runtimes.gvisor(runtime).is_some() {
            return Err(unsupported("change a limit of gVisor's"));
        }
        let current = current.details.and_then(|it| it.limits).unwrap_or_default();
        // In an update, zero means "as it is", and nothing means "no limit".
        if current.memory_bytes.is_some() && limits.memory_bytes.is_none()
            || current.millicpus.is_some() && limits.millicpus.is_none()
        {
            return Err(unsupported("lift a limit"));
        }
        let body = config::resources(limits, self.facts().await?);
        let reply = self.client.call(act(container, "update").json(&body)).await?;
        match reply.status {
            _ if reply.is_ok() => Ok(()),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
                Err(unsupported("change limits"))
            }
            _ => Err(reply.error(&format!("change the limits of {}", container.name))),
        }
    }
}

#[async_trait]
impl Images for Docker {
    async fn inspect(&self, image: &str) -> Result<Option<Image>> {
        if image == HOST_IMAGE {
            return Ok(None);
        }
        Ok(self.inspect_image(image).await?.map(Into::into))
    }

    async fn has_image(&self, image: &str, platform: Option<&str>) -> Result<bool> {
        if image == HOST_IMAGE {
            // It is made on demand, with no registry.
            return self.local_host_image().await.map(|_| true);
        }
        let Some(found) = self.inspect_image(image).await? else { return Ok(false) };
        Ok(platform::fits(&found, platform::wanted(platform)?.as_deref()))
    }

    async fn pull(&self, image: &str, platform: Option<&str>, notifier: &Notifier) -> Result<()> {
        if image == HOST_IMAGE {
            // Unlike an import, a load makes one image however often it is done.
            let image = self.local_host_image().await?.archive()?;
            return load(&self.client, image, "load the `host` image").await;
        }
        pull::pull(&self.client, image, platform::wanted(platform)?.as_deref(), notifier).await
    }
}

/// A note is a label on an empty volume.
#[async_trait]
impl Notes for Docker {
    async fn read_note(&self, name: &str) -> Result<Option<String>> {
        let reply = self.client.call(Request::get(format!("/volumes/{name}-note"))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let volume: Value = reply.json(&format!("read the volume {name}-note"))?;
        Ok(volume["Labels"][NOTE].as_str().map(str::to_owned))
    }

    async fn add_note(&self, name: &str, text: &str) -> Result<()> {
        self.create_volume(&format!("{name}-note"), json!({ NOTE: text })).await
    }

    async fn remove_note(&self, name: &str) -> Result<()> {
        self.remove_workspace(&format!("{name}-note")).await.map(drop)
    }
}
