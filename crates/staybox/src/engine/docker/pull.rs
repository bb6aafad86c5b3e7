//! Pulls an image. It may take any time, as long as it makes progress.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{Client, Request};
use super::credentials;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::{Notice, Notifier, PullProgress};

const MAX_REFERENCE_BYTES: usize = 512;
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_LAYERS: usize = 4096;
/// Podman says nothing while it unpacks, so with all downloaded the deadline is this much longer.
const UNPACKING_FACTOR: u32 = 20;

/// Refuses what could not be an image's name, and so makes it safe as part of a URL's path.
pub(super) fn check_reference(reference: &str) -> Result<()> {
    let plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "._-:@".contains(it))
    };
    if reference.len() <= MAX_REFERENCE_BYTES && reference.split('/').all(plain) {
        return Ok(());
    }
    Err(bad_reference(reference))
}

pub(super) fn bad_reference(reference: &str) -> Error {
    let start: String = reference.chars().take(MAX_REFERENCE_BYTES).collect();
    Error::new(ErrorKind::Image, format!("{start:?} is not an image's name"))
        .with_hint("write [REGISTRY/]NAME[:TAG], with the name in lower case, or `host`")
}

pub(super) async fn pull(
    client: &Client,
    image: &str,
    platform: Option<&str>,
    notifier: &Notifier,
) -> Result<()> {
    check_reference(image)?;
    let mut request = Request::post("/images/create").query("fromImage", image);
    if !image.rsplit('/').next().is_some_and(|name| name.contains(':')) {
        // With no tag, the engine would pull them all.
        request = request.query("tag", "latest");
    }
    if let Some(platform) = platform {
        request = request.query("platform", platform);
    }
    let (registry, podman) = (credentials::registry_of(image), client.session().await?.podman);
    if let Some(auth) = credentials::header(registry, podman, client.deadline, notifier).await {
        request = request.header("x-registry-auth", auth);
    }
    let mut pull = Pull {
        image,
        notifier,
        layers: HashMap::new(),
        last_lines: HashMap::new(),
        advanced: Instant::now(),
    };
    pull.report(false);
    pull.follow(client, request).await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    id: String,
    status: String,
    progress_detail: Option<Layer>,
    error: Option<String>,
    error_detail: Option<ErrorDetail>,
}

#[derive(Deserialize)]
struct ErrorDetail {
    message: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Layer {
    current: i64,
    total: i64,
    #[serde(skip)]
    downloaded: bool,
}

/// Sends its last report when it is dropped, however the pull ended.
struct Pull<'a> {
    image: &'a str,
    notifier: &'a Notifier,
    layers: HashMap<String, Layer>,
    /// The hash of what was last said of each layer. containerd's store repeats it ten times a second.
    last_lines: HashMap<String, u64>,
    /// When something new was last said.
    advanced: Instant,
}

impl Pull<'_> {
    async fn follow(&mut self, client: &Client, request: Request) -> Result<()> {
        let head = timeout(client.deadline, client.stream(request)).await;
        let response = head.map_err(|_| self.stalled(client.deadline))??;
        if !response.status().is_success() {
            return Err(self.failed(client.in_time(client.collect(response)).await?.message()));
        }
        let (mut body, mut pending) = (response.into_body(), Vec::new());
        self.advanced = Instant::now();
        loop {
            let unpacking = !self.layers.is_empty() && self.layers.values().all(|it| it.downloaded);
            let patience = client.deadline * if unpacking { UNPACKING_FACTOR } else { 1 };
            let frame = timeout_at(self.advanced + patience, body.frame()).await;
            let frame = frame.map_err(|_| self.stalled(patience))?;
            let Some(frame) = frame else { return self.note(&pending) };
            let frame = frame.map_err(|cause| client.broke_off(cause))?;
            pending.extend(frame.data_ref().into_iter().flatten());
            let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            for line in pending[..whole].split(|byte| *byte == b'\n') {
                self.note(line)?;
            }
            pending.drain(..whole);
            if pending.len() > MAX_LINE_BYTES {
                return Err(self.failed("the engine's report has a line with no end".to_owned()));
            }
            self.report(false);
        }
    }

    fn note(&mut self, line: &[u8]) -> Result<()> {
        let Ok(event) = serde_json::from_slice::<Event>(line) else { return Ok(()) };
        if let Some(reason) = event.error.or(event.error_detail.and_then(|it| it.message)) {
            return Err(self.failed(reason));
        }
        let said = BuildHasherDefault::<DefaultHasher>::new().hash_one(line);
        if self.last_lines.len() >= MAX_LAYERS
            || self.last_lines.insert(event.id.clone(), said) != Some(said)
        {
            self.advanced = Instant::now();
        }
        let downloaded = match event.status.as_str() {
            "Pulling fs layer" | "Waiting" | "Downloading" => false,
            "Download complete" | "Pull complete" => true,
            _ => return Ok(()),
        };
        if self.layers.len() < MAX_LAYERS {
            let seen = event.progress_detail.unwrap_or_default();
            let layer = self.layers.entry(event.id).or_default();
            // A retried download counts from zero again, and progress must never fall.
            layer.total = layer.total.max(seen.total).max(seen.current);
            layer.current = if downloaded { layer.total } else { layer.current.max(seen.current) };
            layer.downloaded = downloaded;
        }
        Ok(())
    }

    fn report(&self, finished: bool) {
        let sum = |bytes: fn(&Layer) -> i64| {
            self.layers.values().map(|it| bytes(it).unsigned_abs()).fold(0, u64::saturating_add)
        };
        self.notifier.send(Notice::Pull(PullProgress {
            image: self.image.to_owned(),
            done_bytes: sum(|layer| layer.current),
            total_bytes: sum(|layer| layer.total),
            finished,
        }));
    }

    fn failed(&self, reason: String) -> Error {
        let lower = reason.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let fix = if says(&["unauthorized", "denied", "authentication", "credentials"]) {
            "check the name, and `docker login` to its registry if the image is private"
        } else if says(&["no matching manifest", "no match for platform", "no image found in"]) {
            "the image may not be made for this platform: `--platform` chooses another"
        } else if says(&["not found", "manifest unknown", "reference format"]) {
            "check the name and the tag"
        } else {
            "check that the engine can reach the registry"
        };
        Error::new(ErrorKind::Image, format!("cannot pull {}", self.image))
            .caused_by(reason)
            .with_hint(or_host_image(fix))
    }

    fn stalled(&self, waited: std::time::Duration) -> Error {
        let message = format!("the pull of {} made no progress for {waited:?}", self.image);
        Error::new(ErrorKind::TimedOut, message)
            .with_hint(or_host_image("check that the engine can reach the registry"))
    }
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        self.report(true);
    }
}

fn or_host_image(fix: &str) -> String {
    if cfg!(target_os = "linux") {
        format!("{fix}; or use `--image host`, which needs no registry")
    } else {
        fix.to_owned()
    }
}
