//! What the lifecycle needs of a container engine, in staybox's own types.
//!
//! An implementation reports and acts; it never decides. Every call has a deadline, and an error
//! names the engine. Outcomes that the lifecycle expects, such as a lost race, are values.
//!
//! [`Engine`] is what every engine does. What only some can do is an ability, which the lifecycle
//! asks for by name: it never asks which engine it has.

mod abilities;
mod archive;
mod choice;
mod docker;
#[cfg(target_os = "linux")]
mod embedded;
mod gating;
mod host_image;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg(test)]
pub(crate) mod memory;
mod snapshots;
mod trust;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use staybox_protocol::layout::ServeArgs;
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) use self::abilities::{
    BuildOrder, Building, BuiltImage, Caveat, Diagnosing, ImageStore, Images, Notes, Outlook,
    Pausing, Renaming, Resizing, Sleeping,
};
pub(crate) use self::choice::select;
pub(crate) use self::gating::Gating;
pub(crate) use self::snapshots::{COPY_LIMIT, Snapshots, Tree, Worker, WorkerOrder};
use crate::base::error::{Error, Result};
use crate::base::notice::Notifier;
use crate::model::container::{Container, Labels, Workspace};
use crate::model::snapshot::Origin;
use crate::model::spec::Spec;

/// What precedes a store's path in the embedded engine's address.
const EMBEDDED_SCHEME: &str = "embedded://";

#[async_trait]
pub(crate) trait Engine: Send + Sync {
    /// Names this engine in messages, and tells its state directory from other engines'.
    fn address(&self) -> &str;

    /// Whether it is only the first that was found: no setting, variable or context named it.
    fn is_a_guess(&self) -> bool {
        false
    }

    /// The `engine` setting that selects it, if it is on this machine.
    fn local_name(&self) -> Option<&str> {
        None
    }

    /// Whether a sandbox can have a user other than root. It contacts nothing.
    fn has_other_users(&self) -> bool {
        true
    }

    /// What kind of engine it is. Asked once, then remembered.
    async fn describe(&self) -> Result<Description>;

    /// The time on the clock that stamps containers.
    async fn now(&self) -> Result<Timestamp>;

    /// The containers, in any phase, that have all of these labels. It may give more.
    async fn list(&self, labels: &[(&str, &str)]) -> Result<Vec<Container>>;

    /// The container with exactly this name.
    async fn find(&self, name: &str) -> Result<Option<Container>>;

    /// This very container as it is now, whatever has become of its name.
    async fn refresh(&self, container: &Container) -> Result<Option<Container>>;

    /// Fails if it can tell, without making anything, that no container of this spec would
    /// start. The image need not be at hand.
    async fn check(&self, spec: &Spec) -> Result<()>;

    /// Creates a container, and its workspace if that is new. Warns of whatever was asked and
    /// not applied.
    async fn create(&self, blueprint: &Blueprint<'_>, notifier: &Notifier) -> Result<Creation>;

    /// Starts it, or waits for it to start. A cause that a fresh container would share (a missing
    /// mount or network, a pod that cannot be scheduled) or a timeout is an `Err`.
    async fn start(&self, container: &Container, notifier: &Notifier) -> Result<Start>;

    /// Asks its PID 1 to stop, kills it after a grace, and returns once it no longer runs.
    /// A paused one is thawed first. Succeeds too if it is stopped, or gone.
    async fn stop(&self, container: &Container) -> Result<()>;

    /// Removes it with its anonymous volumes, but never its workspace. Without `force`, the
    /// engine itself must refuse one that has begun to run since it was observed.
    async fn remove(&self, container: &Container, force: bool) -> Result<Removal>;

    /// Runs `argv` in it as PID 1's user, with no terminal, and gives its stdin and stdout. `None` if
    /// the container is not running. Dropping both halves closes its stdin.
    async fn exec(&self, container: &Container, argv: &[&str]) -> Result<Option<Pipe>>;

    /// How long a program that [`exec`](Self::exec) has accepted may take to start.
    fn exec_timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// The workspaces that have all of these labels. It may give more.
    async fn list_workspaces(&self, labels: &[(&str, &str)]) -> Result<Vec<Workspace>>;

    /// Deletes a workspace, and returns whether there was one. Fails if a container uses it.
    async fn remove_workspace(&self, name: &str) -> Result<bool>;

    fn sleeping(&self) -> Option<&dyn Sleeping> {
        None
    }

    fn pausing(&self) -> Option<&dyn Pausing> {
        None
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        None
    }

    fn resizing(&self) -> Option<&dyn Resizing> {
        None
    }

    fn gating(&self) -> Option<&dyn Gating> {
        None
    }

    fn diagnosing(&self) -> Option<&dyn Diagnosing> {
        None
    }

    fn building(&self) -> Option<&dyn Building> {
        None
    }

    fn images(&self) -> Option<&dyn Images> {
        None
    }

    fn image_store(&self) -> Option<&dyn ImageStore> {
        None
    }

    fn notes(&self) -> Option<&dyn Notes> {
        None
    }

    fn snapshots(&self) -> Option<&dyn Snapshots> {
        None
    }
}

/// The warning for a user who is asked for where there is only root, unless that is root.
pub(crate) fn only_root(user: &str) -> Option<String> {
    let is_root = user.split(':').all(|id| ["root", "0"].contains(&id));
    let cause = "you have no subordinate ids (see `staybox doctor`)";
    (!is_root).then(|| format!("{cause}, so commands run as root and not as {user}"))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    /// Such as `Docker 20.10.24`.
    pub product: String,
    /// In Rust's words, such as `x86_64`; absent if it may differ between containers.
    pub architecture: Option<String>,
    /// Whether it shares this process's kernel and file system, and its containers' root can
    /// read this user's private files. The link needs all of that.
    pub local: bool,
    /// Whether root in a container is the calling user.
    pub rootless: bool,
    /// Whether it runs this build's guest from a file of its own, and needs none in `host_mount`.
    pub brings_guest: bool,
    /// The setting names (`cpus`, `memory`, `pids`) of limits that it cannot apply.
    pub unsupported_limits: Vec<&'static str>,
}

/// All that is needed to create a container.
pub(crate) struct Blueprint<'a> {
    pub name: &'a str,
    /// Values of `staybox.record` are JSON; the others are sanitised by `label_value`.
    pub labels: &'a Labels,
    /// Its `user` is for the record only: PID 1 is root, and `serve` names the commands' user.
    pub spec: &'a Spec,
    /// The volume for `layout::WORKSPACE`. Absent if it is ephemeral or a mount is there.
    pub workspace: Option<&'a Workspace>,
    /// PID 1's arguments. The engine fills in what only the image knows: `user` if it is
    /// absent, and `image_sets_home`. An ephemeral container is removed when it exits.
    pub serve: ServeArgs,
    /// A directory to mount read-only at `layout::HOST_MOUNT`, from which PID 1 is then run.
    /// Without one, PID 1 is `layout::UPLOADED_GUEST`.
    pub host_mount: Option<&'a Path>,
    /// Whether an engine that pulls for itself should not use its copy of the image.
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
    pub fresh_image: bool,
    /// The snapshot that it is made from. Only an engine that keeps those is given one.
    pub origin: Option<&'a Origin>,
}

#[derive(Debug)]
pub(crate) enum Creation {
    Created(Box<Container>),
    NameTaken,
    /// Pull it, and try again.
    ImageMissing,
    /// The guest in `host_mount` is of no use: the engine has another file system or architecture.
    HostMountMissing,
}

#[derive(Debug)]
pub(crate) enum Start {
    /// It runs, whoever started it.
    Started,
    /// It is gone, being removed, paused or otherwise not as it was observed.
    LookAgain,
    /// The engine says for certain that this container will not start.
    Broken(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    /// This call removed it, or began to.
    Removed,
    /// It was gone already, or someone else is removing it.
    Gone,
    /// It runs, and there was no `force`.
    Refused,
}

/// The stdout and stdin of an exec.
pub(crate) struct Pipe {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
}
