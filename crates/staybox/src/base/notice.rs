//! What staybox has to say while a call goes on.

use std::fmt;
use std::sync::Arc;

/// Something that a user should hear of. It displays as one line, safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The call goes on, but not quite as asked: a limit was dropped, say.
    Warning(String),
    /// The task had a container, and now has a new one. What was outside its workspace and
    /// mounts is gone.
    Replaced(String),
    /// An image is being pulled.
    Pull(PullProgress),
    /// A line of output from a project's build, or from one of its set-up commands.
    Progress(String),
}

/// How far a pull has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PullProgress {
    /// The image.
    pub image: String,
    /// Bytes so far. It never falls.
    pub done_bytes: u64,
    /// Bytes in all, as far as is known yet; it grows as layers begin.
    pub total_bytes: u64,
    /// Whether this is the last report of the pull, successful or not.
    pub finished: bool,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Warning(text) | Self::Replaced(text) | Self::Progress(text) => text,
            Self::Pull(PullProgress { image, done_bytes, total_bytes, .. }) => {
                &format!("pulling {image}: {} of {} MiB", done_bytes >> 20, total_bytes >> 20)
            }
        };
        f.write_str(&crate::base::error::printable(text))
    }
}

/// Where notices go: to the caller's function, or else to `tracing`.
#[derive(Clone, Default)]
pub(crate) struct Notifier(Option<Arc<dyn Fn(Notice) + Send + Sync>>);

impl Notifier {
    pub(crate) fn new(listener: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(crate) fn send(&self, notice: Notice) {
        match (&self.0, notice) {
            (Some(listener), notice) => listener(notice),
            (None, notice @ (Notice::Pull(_) | Notice::Progress(_))) => tracing::debug!("{notice}"),
            (None, notice) => tracing::warn!("{notice}"),
        }
    }

    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.send(Notice::Warning(text.into()));
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Notifier")
    }
}
