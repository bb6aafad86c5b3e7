//! Gathers what the caller asks for.

use crate::notice::Notifier;
use crate::settings::Settings;

/// Says which sandbox is meant, and how it should be made.
#[derive(Clone, Default)]
pub struct Builder {
    pub(crate) notifier: Notifier,
}

impl Builder {
    /// Merges what was asked with the environment, the files and the defaults.
    pub(crate) fn resolve(&self) -> crate::Result<Settings> {
        Err(crate::Error::new(crate::ErrorKind::Unsupported, "settings are not read yet"))
    }
}
