//! What only some engines can do.

use async_trait::async_trait;

use crate::base::error::{Error, Result};
use crate::base::notice::Notifier;
use crate::model::container::{Container, Image, Labels};
use crate::model::definition::Build;
use crate::model::image;
use crate::model::spec::{Limits, Spec};

/// A container keeps its files while it does not run, and a stopped one starts again. Without
/// this, a stopped container is replaced, and the engine supplies the guest as it creates one.
#[async_trait]
pub(crate) trait Sleeping: Sync {
    /// Writes the guest to `layout::UPLOADED_GUEST`, replacing what is there. Returns whether the
    /// container was still there.
    async fn upload_guest(&self, container: &Container) -> Result<bool>;
}

/// A container can be found frozen.
#[async_trait]
pub(crate) trait Pausing: Sync {
    /// Thaws it. Succeeds too if it is no longer paused, or gone.
    async fn unpause(&self, container: &Container) -> Result<()>;
}

/// A container can give up its name, and so be set aside while another is tried.
#[async_trait]
pub(crate) trait Renaming: Sync {
    /// Returns whether it did; it does not if the container is gone or the name is taken.
    async fn rename(&self, container: &Container, name: &str) -> Result<bool>;
}

/// A container's limits can be changed in place.
#[async_trait]
pub(crate) trait Resizing: Sync {
    /// Changes swap along with memory. `ErrorKind::Unsupported` if it cannot make this change.
    async fn set_limits(
        &self,
        container: &Container,
        limits: Limits,
        notifier: &Notifier,
    ) -> Result<()>;
}

/// Images are fetched ahead of a container. Without this, the engine pulls as it starts one.
#[async_trait]
pub(crate) trait Images: Sync {
    /// Absent if the engine has no such image, or cannot tell.
    async fn inspect(&self, _image: &str) -> Result<Option<Image>> {
        Ok(None)
    }

    async fn has_image(&self, image: &str, platform: Option<&str>) -> Result<bool>;

    /// Fetches the image, even if there is a copy.
    async fn pull(&self, image: &str, platform: Option<&str>, notifier: &Notifier) -> Result<()>;
}

/// The engine knows its machine well enough to say what goes wrong there.
#[async_trait]
pub(crate) trait Diagnosing: Sync {
    /// What a sandbox of this spec would have to do without.
    async fn outlook(&self, spec: &Spec) -> Result<Outlook>;

    /// Adds a cause and a fix to the error for a container that ended as it started. It may be gone.
    async fn explain_failed_start(&self, container: &Container, error: Error) -> Error;
}

#[derive(Default)]
pub(crate) struct Outlook {
    pub link_obstacle: Option<&'static str>,
    /// Who a sandbox's users are on the host, where the engine chooses that.
    pub users: Option<&'static str>,
    /// The setting names of limits that only trying has shown it cannot apply.
    pub unsupported_limits: Vec<String>,
    pub caveats: Vec<Caveat>,
}

pub(crate) struct Caveat {
    /// One word for what it is about.
    pub name: &'static str,
    pub detail: String,
    pub hint: &'static str,
}

/// An image can be built from a Dockerfile.
#[async_trait]
pub(crate) trait Building: Sync {
    /// Tells the builder's output as progress. It has no deadline, and ends when it is dropped.
    async fn build(&self, order: &BuildOrder<'_>, notifier: &Notifier) -> Result<()>;

    /// The images that have all of these labels.
    async fn list_images(&self, labels: &[(&str, &str)]) -> Result<Vec<BuiltImage>>;

    /// Removes a tag, or an image that has none, unless a container needs it. Returns whether it did.
    async fn remove_image(&self, image: &str) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub(crate) struct BuildOrder<'a> {
    pub build: &'a Build,
    pub tag: &'a str,
    pub labels: &'a Labels,
    pub platform: Option<&'a str>,
    /// Whether to fetch the base image even if there is a copy.
    pub pull: bool,
}

pub(crate) struct BuiltImage {
    pub id: String,
    pub tags: Vec<String>,
    pub labels: Labels,
}

/// A short text can be kept under a container's name, where it outlives the container and every
/// client of the engine finds it.
#[async_trait]
pub(crate) trait Notes: Sync {
    async fn read_note(&self, name: &str) -> Result<Option<String>>;

    /// Does nothing if there is a note already.
    async fn add_note(&self, name: &str, text: &str) -> Result<()>;

    /// Succeeds too if there is none.
    async fn remove_note(&self, name: &str) -> Result<()>;
}

/// Its images have no other tool, so staybox lists, loads and removes them.
#[async_trait]
pub(crate) trait ImageStore: Sync {
    async fn list_images(&self) -> Result<Vec<image::Image>>;

    async fn load_images(
        &self,
        archive: Box<dyn std::io::Read + Send>,
    ) -> Result<Vec<image::Image>>;

    async fn remove_image(&self, name: &str) -> Result<image::Image>;
}
