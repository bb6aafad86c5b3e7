//! Builds an image with the user's own `docker` or `podman` command, and so with its cache.

use std::io::{self, ErrorKind::NotFound};
use std::process::Stdio;

use async_trait::async_trait;
use hyper::StatusCode;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::client::Request;
use super::discovery::Endpoint;
use super::{Docker, label_filter};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::notice::Notifier;
use crate::base::progress::Progress;
use crate::engine::{BuildOrder, Building, BuiltImage};
use crate::model::container::Labels;

#[async_trait]
impl Building for Docker {
    async fn build(&self, order: &BuildOrder<'_>, notifier: &Notifier) -> Result<()> {
        let is_podman = self.client.session().await?.podman;
        let endpoint = self.client.endpoint();
        let mut started = Err(NotFound.into());
        if is_podman {
            let mut podman = Command::new("podman");
            podman.args(["--url", &endpoint.address(), "build"]);
            started = start(podman, order);
        }
        if started.as_ref().is_err_and(|error| error.kind() == NotFound) {
            started = start(docker(endpoint, is_podman), order);
        }
        let program = if is_podman { "podman" } else { "docker" };
        let (mut builder, mut output) = started.map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("cannot run `{program} build`"))
                .caused_by(cause)
                .with_hint("install that command, or build the image elsewhere and give --image")
        })?;

        let (mut progress, mut buffer) = (Progress::new(notifier), vec![0; 16 << 10]);
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            progress.push(&buffer[..length]);
        }
        let last_lines = progress.finish();
        if builder.wait().await.is_ok_and(|status| status.success()) {
            return Ok(());
        }
        let message = printable(&format!("cannot build {}", order.build.dockerfile.display()));
        Err(Error::new(ErrorKind::Image, message)
            .caused_by(last_lines)
            .with_hint("correct the Dockerfile, or give --image to go without it"))
    }

    async fn list_images(&self, labels: &[(&str, &str)]) -> Result<Vec<BuiltImage>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Summary {
            id: String,
            repo_tags: Option<Vec<String>>,
            labels: Option<Labels>,
        }

        let request = Request::get("/images/json").query("filters", &label_filter(labels));
        let found: Option<Vec<Summary>> = self.client.call(request).await?.json("list images")?;
        let image = |Summary { id, repo_tags, labels }| {
            let tags = repo_tags.into_iter().flatten().filter(|tag| !tag.starts_with("<none>"));
            BuiltImage { id, tags: tags.collect(), labels: labels.unwrap_or_default() }
        };
        Ok(found.into_iter().flatten().map(image).collect())
    }

    async fn remove_image(&self, image: &str) -> Result<bool> {
        let reply = self.client.call(Request::delete(format!("/images/{image}"))).await?;
        match reply.status {
            _ if reply.is_ok() => Ok(true),
            StatusCode::NOT_FOUND | StatusCode::CONFLICT => Ok(false),
            _ => Err(reply.error(&format!("remove the image {image}"))),
        }
    }
}

impl Docker {
    /// Writes what `docker save` would. It has no deadline, and ends early if its reader does.
    #[cfg(target_os = "linux")]
    pub(in crate::engine) async fn save(&self, image: &str, mut to: pipe::Sender) -> Result<()> {
        use http_body_util::BodyExt;
        use tokio::io::AsyncWriteExt;

        let response = self.client.stream(Request::get(format!("/images/{image}/get"))).await?;
        if !response.status().is_success() {
            return Err(self.client.collect(response).await?.error(&format!("save {image}")));
        }
        let mut body = response.into_body();
        while let Some(frame) = body.frame().await {
            let bytes = frame.map_err(|cause| self.client.broke_off(cause))?.into_data();
            if to.write_all(&bytes.unwrap_or_default()).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

/// Aimed at this engine, whichever one the user's `docker` would choose.
fn docker(endpoint: &Endpoint, is_podman: bool) -> Command {
    let mut docker = Command::new("docker");
    docker.env("DOCKER_HOST", endpoint.address());
    for name in ["DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "BUILDX_BUILDER"] {
        docker.env_remove(name);
    }
    if let Endpoint::Tcp { certificates: Some(directory), .. } = endpoint {
        docker.env("DOCKER_TLS_VERIFY", "1").env("DOCKER_CERT_PATH", directory);
    }
    if is_podman {
        docker.env("DOCKER_BUILDKIT", "0");
    }
    docker.arg("build");
    docker
}

/// Gives the builder, and its stdout and stderr as one.
fn start(mut command: Command, order: &BuildOrder<'_>) -> io::Result<(Child, pipe::Receiver)> {
    let BuildOrder { build, tag, labels, platform, pull } = *order;
    command.args(["--force-rm", &format!("--tag={tag}")]).args(pull.then_some("--pull"));
    command.args(labels.iter().map(|(key, value)| format!("--label={key}={value}")));
    // Without its `=`, an argument would be the host's variable of that name.
    command.args(build.arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
    command.args(build.target.iter().map(|target| format!("--target={target}")));
    command.args(platform.map(|platform| format!("--platform={platform}")));
    command.arg("--file").arg(&build.dockerfile).arg(&build.context);
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).kill_on_drop(true);
    Ok((command.spawn()?, pipe::Receiver::from_owned_fd(reader.into())?))
}
