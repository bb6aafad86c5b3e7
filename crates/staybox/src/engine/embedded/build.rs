//! A Dockerfile is built by the Docker or Podman that the user has, and loaded from there.

use std::io;

use async_trait::async_trait;
use tokio::net::unix::pipe;

use super::{Embedded, failure};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notifier;
use crate::engine::docker::Docker;
use crate::engine::{BuildOrder, Building, BuiltImage, ImageStore, Images, Notes};
use crate::model::identity::short_hash;

fn builder() -> Result<Option<Docker>> {
    Ok(Some(Docker::find(None)?).filter(Docker::is_installed))
}

/// It holds the builder's id for what was loaded, and ours. containerd's store has ids of another kind.
fn note_of_copy(tag: &str) -> String {
    format!("built-{}", short_hash(&[tag], 8))
}

#[async_trait]
impl Building for Embedded {
    async fn build(&self, order: &BuildOrder<'_>, notifier: &Notifier) -> Result<()> {
        let builder = builder()?.ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "a Dockerfile needs Docker or Podman to build it")
                .with_hint("build it elsewhere, `staybox image load` it, and give --image too")
        })?;
        builder.build(order, notifier).await?;
        let built = Images::inspect(&builder, order.tag).await?.map(|it| it.id);
        let both_ids = async || -> Result<_> {
            let stored = self.inspect(order.tag).await?;
            Ok(built.as_ref().zip(stored).map(|(built, stored)| format!("{built} {}", stored.id)))
        };
        let note = note_of_copy(order.tag);
        if let Some(ids) = both_ids().await?
            && self.read_note(&note).await? == Some(ids)
        {
            return Ok(());
        }

        let (reader, writer) = io::pipe()
            .and_then(|(reader, writer)| Ok((reader, pipe::Sender::from_owned_fd(writer.into())?)))
            .map_err(|cause| Error::io("cannot make a pipe", cause))?;
        let (saved, loaded) =
            tokio::join!(builder.save(order.tag, writer), self.load_images(Box::new(reader)));
        saved.and(loaded)?;
        self.remove_note(&note).await?;
        self.add_note(&note, &both_ids().await?.unwrap_or_default()).await
    }

    async fn list_images(&self, labels: &[(&str, &str)]) -> Result<Vec<BuiltImage>> {
        let stored = self.work(|store| Ok(store.images().list())).await?;
        let mut stored = stored.map_err(|cause| failure::of_image("list the images", cause, ""))?;
        let is_wanted = super::filter(labels);
        stored.retain(|image| is_wanted(&image.config.labels));
        let mut found = Vec::new();
        // Builds that a later one has replaced are only at the builder, which may be down.
        if !stored.is_empty()
            && let Ok(Some(builder)) = builder()
        {
            found = builder.list_images(labels).await.unwrap_or_default();
            found.retain(|image| image.tags.is_empty());
        }
        found.extend(stored.into_iter().map(|image| BuiltImage {
            id: image.id.to_string(),
            tags: vec![image.name],
            labels: image.config.labels,
        }));
        Ok(found)
    }

    async fn remove_image(&self, image: &str) -> Result<bool> {
        let name = image.to_owned();
        let is_in_use = self.work(move |store| {
            let Some(image) = store.find_image(&name, None)? else { return Ok(None) };
            let id = image.id.to_string();
            Ok(Some(store.records()?.iter().any(|record| record.image_id == id)))
        });
        let is_in_use = is_in_use.await?;
        if is_in_use == Some(true) {
            return Ok(false);
        }
        // Our copy is all that leads to the builder's, so it goes last.
        let removed = match builder()? {
            Some(builder) => match builder.remove_image(image).await {
                Err(error) if error.kind() == ErrorKind::EngineUnreachable => return Ok(false),
                removed => removed?,
            },
            None => false,
        };
        self.remove_note(&note_of_copy(image)).await?;
        match is_in_use {
            Some(_) => ImageStore::remove_image(self, image).await.and(Ok(true)),
            None => Ok(removed),
        }
    }
}
