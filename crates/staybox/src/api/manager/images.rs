//! The embedded engine's images. Every other engine has a tool of its own for them.

use std::io::Read;

use super::Manager;
use crate::base::error::{Error, ErrorKind, Result};
use crate::engine::ImageStore;
use crate::model::image::Image;

impl Manager {
    /// The embedded engine's images, by name.
    ///
    /// This and the other calls on images fail with [`Unsupported`](ErrorKind::Unsupported) on any
    /// other engine.
    pub async fn images(&self) -> Result<Vec<Image>> {
        self.image_store()?.list_images().await
    }

    /// Adds the images in an archive that `docker save`, `podman save` or an OCI tool wrote, plain
    /// or under gzip or zstd. The archive is read on a thread of its own.
    pub async fn load_images(&self, archive: impl Read + Send + 'static) -> Result<Vec<Image>> {
        self.image_store()?.load_images(Box::new(archive)).await
    }

    /// Removes an image, by its name or by 12 or more digits of its id. A sandbox that was made
    /// from it keeps its layers until it is removed itself.
    pub async fn remove_image(&self, name: &str) -> Result<Image> {
        self.image_store()?.remove_image(name).await
    }

    fn image_store(&self) -> Result<&dyn ImageStore> {
        let engine = &self.context.engine;
        engine.image_store().ok_or_else(|| {
            let message = format!("the engine at {} keeps its own images", engine.address());
            Error::new(ErrorKind::Unsupported, message)
                .with_hint("use its own tool, such as `docker image`, or add `--engine embedded`")
        })
    }
}
