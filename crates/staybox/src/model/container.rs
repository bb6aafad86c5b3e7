//! Containers and workspaces, as an engine reports them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::spec::{Limits, Mount};

pub(crate) type Labels = BTreeMap<String, String>;

/// One observation of a container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Container {
    /// Unique for all time, unlike the name.
    pub id: String,
    pub name: String,
    pub labels: Labels,
    pub image: String,
    /// What that name meant when it was made, where the engine tells.
    pub image_id: Option<String>,
    pub phase: Phase,
    /// Absent if zero or unreadable, as are the other times.
    pub created: Option<Timestamp>,
    /// What a list may leave out. `find` and `refresh` always give it.
    pub details: Option<Details>,
}

impl Container {
    /// Whether it can never run again.
    pub fn is_going(&self) -> bool {
        matches!(self.phase, Phase::Dead | Phase::Removing)
    }

    /// Whether it ran, and was then stopped rather than failed.
    pub fn was_stopped(&self) -> bool {
        let has_ended = self.details.as_ref().is_some_and(|details| details.finished.is_some());
        has_ended && matches!(self.phase, Phase::Exited(Some(0 | KILLED | ENGINE_WENT_DOWN)))
    }

    /// Whether it has stopped since that earlier look, even if someone has woken it again.
    pub fn has_stopped_since(&self, earlier: &Self) -> bool {
        let details = self.details.as_ref().zip(earlier.details.as_ref());
        !matches!(self.phase, Phase::Running | Phase::Paused | Phase::Unsettled)
            || details.is_some_and(|(now, then)| now.finished != then.finished)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub finished: Option<Timestamp>,
    /// Whether the whole container was killed for lack of memory.
    pub out_of_memory: bool,
    /// Why its guest cannot fetch the link, even from a local engine's host.
    pub link_obstacle: Option<&'static str>,
    /// The limits that it has now; absent where the engine cannot tell.
    pub limits: Option<Limits>,
    pub mounts: Vec<Mount>,
    pub network: String,
    /// The user that the engine gives an exec, if not root.
    pub user: Option<String>,
    pub runtime: Option<String>,
    pub privileged: bool,
    /// Changes whenever the container does, on an engine that keeps count.
    pub revision: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Created, and never started.
    Created,
    Running,
    Paused,
    /// Stopped, with PID 1's exit code where that is known. [`ENGINE_WENT_DOWN`] is special.
    Exited(Option<i32>),
    /// Half removed, and unusable.
    Dead,
    Removing,
    /// Between two of the above, or in a state that we do not know. It is left alone.
    #[default]
    Unsettled,
}

/// The exit code after `SIGKILL`.
pub(crate) const KILLED: i32 = 137;
/// The exit code of a container that was running when its engine or machine went down.
pub(crate) const ENGINE_WENT_DOWN: i32 = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Workspace {
    pub name: String,
    pub labels: Labels,
}

/// What an engine tells of an image.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    /// As in [`Container::image_id`].
    pub id: String,
    pub labels: Labels,
    pub variables: BTreeMap<String, String>,
    pub entrypoint: Vec<String>,
}
