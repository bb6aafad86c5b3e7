//! The embedded engine's images: pulled, loaded, listed and removed.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use docker_credential::DockerCredential;
use staybox_image::{Credentials, Lease, Progress, Pull, Reference, native_architecture};
use tokio::sync::{oneshot, watch};

use super::names::Record;
use super::store::Store;
use super::{Embedded, failure};
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::notice::{Notice, Notifier, PullProgress};
use crate::base::wait::DEADLINE;
use crate::engine::docker::credentials;
use crate::engine::host_image::{self, HostImage};
use crate::engine::{ImageStore, Images};
use crate::model::container;
use crate::model::image::Image;
use crate::model::spec::HOST_IMAGE;

const NAME_FORM: &str = "write [REGISTRY/]NAME[:TAG], with the name in lower case, or `host`";
const ARCHIVE_FORM: &str = "give it what `docker save` or `podman save` writes, or an OCI archive";

impl Store {
    pub fn images(self: &Arc<Self>) -> staybox_image::Store {
        staybox_image::Store::new(&self.root, self.namespace())
    }

    pub fn lease_layers(self: &Arc<Self>) -> Result<Lease> {
        self.images().lease().map_err(|cause| failure::of_image("open the images", cause, ""))
    }

    /// The `host` image is made on demand, with no registry.
    pub fn find_image(
        self: &Arc<Self>,
        name: &str,
        host_image: Option<&HostImage>,
    ) -> Result<Option<staybox_image::Image>> {
        let failed = |cause| failure::of_image(&format!("use the image {name}"), cause, NAME_FORM);
        let stored_name = host_image.map_or(name, |image| &image.reference);
        match (self.images().find(stored_name).map_err(failed)?, host_image) {
            (None, Some(image)) => {
                Ok(self.images().load(&image.archive()?[..]).map_err(failed)?.pop())
            }
            (found, _) => Ok(found),
        }
    }

    /// Deletes the layers that only a removed container had, if its image has changed or gone.
    pub fn drop_layers_of(self: &Arc<Self>, removed: &Record) {
        let image = self.images().find(&removed.image).ok().flatten();
        if removed.image != HOST_IMAGE
            && image.is_none_or(|image| image.layers != removed.layers)
            && let Err(error) = self.collect_layers()
        {
            tracing::info!("{}", error.with_cause());
        }
    }

    pub fn collect_layers(self: &Arc<Self>) -> Result<()> {
        let in_use = || {
            let records = self.records().map_err(io::Error::other)?;
            let saved = self.saved_systems().and_then(Iterator::collect::<Result<Vec<_>>>);
            let saved = saved.map_err(io::Error::other)?.into_iter().flat_map(|it| it.image.layers);
            Ok(records.into_iter().flat_map(|record| record.layers).chain(saved).collect())
        };
        let collected = self.images().collect(in_use);
        collected.map_err(|cause| failure::of_image("delete unused layers", cause, ""))
    }
}

impl Embedded {
    /// As [`work`](Self::work), for what may take minutes, which a runtime would wait for at its end.
    async fn long_work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Store>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, (sender, outcome)) = (self.store.clone(), oneshot::channel());
        let work = move || {
            let outcome = work(&store);
            // A name may have moved to a new image, and an earlier failure have left whole layers.
            if outcome.is_ok()
                && let Err(error) = store.collect_layers()
            {
                tracing::warn!("{}", error.with_cause());
            }
            let _ = sender.send(outcome);
        };
        let spawned = std::thread::Builder::new().name("staybox-image".into()).spawn(work);
        spawned.map_err(|cause| Error::io("cannot start a thread", cause))?;
        outcome
            .await
            .map_err(|_| Error::new(ErrorKind::Engine, "the work on an image broke off"))?
    }
}

/// Every platform but this machine's is refused with the spec.
#[async_trait]
impl Images for Embedded {
    async fn has_image(&self, image: &str, _: Option<&str>) -> Result<bool> {
        let name = image.to_owned();
        Ok(image == HOST_IMAGE || self.work(move |it| it.find_image(&name, None)).await?.is_some())
    }

    async fn inspect(&self, image: &str) -> Result<Option<container::Image>> {
        let name = image.to_owned();
        let found = self.work(move |store| store.find_image(&name, None)).await?;
        Ok(found.filter(|_| image != HOST_IMAGE).map(
            |staybox_image::Image { id, config, .. }| {
                let pairs = config.env.iter().filter_map(|variable| variable.split_once('='));
                let variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
                let (labels, entrypoint) = (config.labels, config.entrypoint);
                container::Image { id: id.to_string(), labels, variables, entrypoint }
            },
        ))
    }

    async fn pull(&self, image: &str, _: Option<&str>, notifier: &Notifier) -> Result<()> {
        if image == HOST_IMAGE {
            return Ok(());
        }
        let action = format!("pull {image}");
        let failed = move |cause, hint| failure::of_image(&action, cause, hint);
        let reference: Reference = image.parse().map_err(|cause| failed(cause, NAME_FORM))?;
        let found =
            credentials::find(credentials::registry_of(image), true, DEADLINE, notifier).await;
        let credentials = found.map(|credential| match credential {
            DockerCredential::IdentityToken(token) => Credentials::IdentityToken(token),
            DockerCredential::UsernamePassword(user, word) => Credentials::Password(user, word),
        });

        let (sender, mut progress) = watch::channel(Progress::default());
        let pull = self.long_work(move |store| {
            // With this future dropped, nobody listens.
            let on_progress =
                &|now| sender.send(now).map_or(ControlFlow::Break(()), ControlFlow::Continue);
            let (reference, architecture) = (&reference, native_architecture());
            let pull =
                Pull { reference, architecture, credentials, timeout: DEADLINE, on_progress };
            store.images().pull(&pull).map_err(|cause| failed(cause, "choose another image"))
        });
        let mut report = Report { image, notifier, progress: Progress::default() };
        report.send(false);
        let follow = async {
            while progress.changed().await.is_ok() {
                report.progress = *progress.borrow_and_update();
                report.send(false);
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
            std::future::pending().await
        };
        let pulled = tokio::select! { pulled = pull => pulled, never = follow => never };
        report.progress = *progress.borrow();
        pulled.map(drop)
    }
}

const REPORT_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);

/// Sends its last report when it is dropped, however the pull ended.
struct Report<'a> {
    image: &'a str,
    notifier: &'a Notifier,
    progress: Progress,
}

impl Report<'_> {
    fn send(&self, finished: bool) {
        let (image, Progress { done, total }) = (self.image.to_owned(), self.progress);
        let report = PullProgress { image, done_bytes: done, total_bytes: total, finished };
        self.notifier.send(Notice::Pull(report));
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.send(true);
    }
}

#[async_trait]
impl ImageStore for Embedded {
    async fn list_images(&self) -> Result<Vec<Image>> {
        let listed = self.work(|store| Ok(store.images().list())).await?;
        let listed = listed.map_err(|cause| failure::of_image("list the images", cause, ""))?;
        Ok(listed
            .into_iter()
            .filter(|it| host_image::display_name(it.name.clone()) != HOST_IMAGE)
            .map(public)
            .collect())
    }

    async fn load_images(&self, archive: Box<dyn Read + Send>) -> Result<Vec<Image>> {
        let failed = |cause| failure::of_image("load the archive", cause, ARCHIVE_FORM);
        let loaded = self.long_work(move |store| store.images().load(archive).map_err(failed));
        Ok(loaded.await?.into_iter().map(public).collect())
    }

    async fn remove_image(&self, name: &str) -> Result<Image> {
        let name = name.to_owned();
        self.long_work(move |store| {
            let Some(image) = store.find_image(&name, None)? else {
                let message = format!("there is no image {}", printable(&name));
                return Err(Error::new(ErrorKind::NotFound, message)
                    .with_hint("`staybox image ls` lists them"));
            };
            let removed = store.images().remove(&image);
            removed.map_err(|cause| failure::of_image(&format!("remove {name}"), cause, ""))?;
            Ok(public(image))
        })
        .await
    }
}

fn public(image: staybox_image::Image) -> Image {
    Image { name: image.name, id: image.id.to_string(), size_bytes: image.bytes }
}
