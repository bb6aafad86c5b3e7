//! Keeps the library's notices until a call can pass them on.

use std::sync::{Mutex, MutexGuard, PoisonError};

use staybox::{Notice, PullProgress};
use tokio::sync::watch;

use crate::output;

const MAX_UNREAD: usize = 20;

#[derive(Default)]
pub(super) struct Inbox {
    unread: Mutex<Vec<Notice>>,
    pull: watch::Sender<Option<PullProgress>>,
}

impl Inbox {
    pub(super) fn receive(&self, notice: Notice) {
        if let Notice::Pull(progress) = notice {
            self.pull.send_replace(Some(progress));
            return;
        }
        if let Notice::Progress(_) = notice {
            // The model hears of it only if it fails.
            return output::say(notice);
        }
        let mut unread = self.unread();
        // However many warnings there are, the model must hear that its container is new.
        let has_room = unread.len() < MAX_UNREAD || matches!(notice, Notice::Replaced(_));
        if has_room && !unread.contains(&notice) {
            // For the operator: clients keep a server's standard error as its log.
            output::note(&notice);
            unread.push(notice);
        }
    }

    pub(super) fn take(&self) -> Vec<Notice> {
        std::mem::take(&mut self.unread())
    }

    pub(super) fn forget_replacements(&self) {
        self.unread().retain(|notice| !matches!(notice, Notice::Replaced(_)));
    }

    /// The latest report of a pull.
    pub(super) fn watch_pulls(&self) -> watch::Receiver<Option<PullProgress>> {
        self.pull.subscribe()
    }

    fn unread(&self) -> MutexGuard<'_, Vec<Notice>> {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
