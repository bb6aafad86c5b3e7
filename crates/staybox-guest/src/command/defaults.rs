//! The user and the variables that a command gets unless it asks for others.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::lchown;

use staybox_protocol::layout::{ServeArgs, WORKSPACE};
use staybox_protocol::{Command, Failure};

use super::home::home;
use crate::sys::memory::NO_THREAD_CACHE;
use crate::sys::users::User;

pub const DEFAULT_PATH: &[u8] = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const DEFAULT_TERM: &[u8] = b"xterm-256color";

/// Variables by name.
pub type Environment = BTreeMap<Vec<u8>, Vec<u8>>;

/// What the sandbox was made with.
pub struct Defaults {
    user: Option<String>,
    image_sets_home: bool,
    /// The image's variables, as the engine gave them to the guest.
    image: Environment,
}

impl Defaults {
    pub fn new(args: &ServeArgs) -> Self {
        let (own_name, own_value) = NO_THREAD_CACHE;
        let image = std::env::vars_os()
            .filter(|(name, value)| !(name == own_name && value == own_value))
            .map(|(name, value)| (name.into_vec(), value.into_vec()))
            .collect();
        Self { user: args.user.clone(), image_sets_home: args.image_sets_home, image }
    }

    /// The user that a request names, or else the sandbox's.
    pub fn user(&self, named: Option<&str>) -> Result<User, Failure> {
        match named.or(self.user.as_deref()) {
            Some(user) => User::resolve(user),
            None => User::resolve(&rustix::process::getuid().as_raw().to_string()),
        }
    }

    /// Hands the workspace to the sandbox's user. This is done on every start, because an engine
    /// resets the owner of a volume that is still empty.
    pub fn give_workspace(&self) {
        if self.user.is_some()
            && let Ok(user) = self.user(None)
            && user.uid != 0
        {
            // If this fails, the first command that writes there says why.
            let _ = lchown(WORKSPACE, Some(user.uid), Some(user.gid));
        }
    }

    pub(super) fn image_path(&self) -> &[u8] {
        self.image.get(&b"PATH"[..]).map_or(DEFAULT_PATH, |it| it)
    }

    /// The image's variables, and those that depend on the user.
    pub(super) fn environment(&self, command: &Command, user: &User) -> Environment {
        let mut env = self.image.clone();
        // The image's HOME is meant for the sandbox's own user.
        let keeps_home = self.image_sets_home
            && (command.user.is_none() || self.user(None).is_ok_and(|it| it.uid == user.uid));
        let from_image = env.get(&b"HOME"[..]).filter(|_| keeps_home);
        let home = home(user, from_image.and_then(|it| str::from_utf8(it).ok()));
        env.insert("HOME".into(), home.into());
        env.insert("USER".into(), user.name.clone().into());
        env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        if command.terminal.is_some() {
            // What an image or an engine has set describes no real terminal.
            env.insert("TERM".into(), DEFAULT_TERM.into());
        }
        env
    }
}
