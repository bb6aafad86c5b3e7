//! The user, the directory and the variables that a command gets unless it asks for others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};

use staybox_protocol::layout::{IMAGE_WORKDIR, Mode, ServeArgs, WORKSPACE};
use staybox_protocol::{Caller, Command, Failure};

use super::{account, home, places};
use crate::sys::memory::NO_THREAD_CACHE;
use crate::sys::mounts::MountPoints;
use crate::sys::users::{self, Accounts, User};

pub const DEFAULT_PATH: &[u8] = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const DEFAULT_TERM: &[u8] = b"xterm-256color";
/// The one UTF-8 locale that needs no package.
const DEFAULT_LANG: &[u8] = b"C.UTF-8";

/// Variables by name.
pub type Environment = BTreeMap<Vec<u8>, Vec<u8>>;

/// What the sandbox was made with.
pub struct Defaults {
    /// Where commands start, and relative paths begin.
    pub workdir: PathBuf,
    user: Option<String>,
    image_sets_home: bool,
    /// The image's variables, as the engine gave them to the guest, and ours where it has none.
    image: Environment,
    /// Where its proxy and certificates are, and what stands for each secret.
    pub from_gateway: RefCell<Vec<(Vec<u8>, Vec<u8>)>>,
}

impl Defaults {
    /// The guest must still be in the directory in which it was started.
    pub fn new(args: &ServeArgs) -> Self {
        let (own_name, own_value) = NO_THREAD_CACHE;
        let mut image: Environment = std::env::vars_os()
            .filter(|(name, value)| !(name == own_name && value == own_value))
            .map(|(name, value)| (name.into_vec(), value.into_vec()))
            .collect();
        image.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
        image.entry("LANG".into()).or_insert_with(|| DEFAULT_LANG.into());
        let workdir = match args.workdir.as_deref() {
            // An engine starts an image that names none at the root.
            Some(IMAGE_WORKDIR) => std::env::current_dir().ok().filter(|it| it != Path::new("/")),
            path => path.map(PathBuf::from),
        };
        let workdir = workdir.unwrap_or_else(|| WORKSPACE.into());
        let (user, image_sets_home) = (args.user.clone(), args.image_sets_home);
        Self { workdir, user, image_sets_home, image, from_gateway: RefCell::default() }
    }

    /// Has commands look for programs here first, unless they look here anyway.
    pub fn ensure_in_path(&mut self, directory: &str) {
        let path = self.image_path();
        if !path.split(|&byte| byte == b':').any(|it| it == directory.as_bytes()) {
            self.image.insert("PATH".into(), [directory.as_bytes(), b":", path].concat());
        }
    }

    /// The user that a request names, or else the sandbox's.
    pub fn user(&self, named: Option<&str>, caller: &Caller) -> Result<User, Failure> {
        self.user_among(&Accounts::read(), named, caller)
    }

    fn user_among(
        &self,
        accounts: &Accounts,
        named: Option<&str>,
        caller: &Caller,
    ) -> Result<User, Failure> {
        let mut user = match named.or(self.user.as_deref()) {
            Some(user) => accounts.resolve(user)?,
            None => accounts.resolve(&rustix::process::getuid().as_raw().to_string())?,
        };
        if let Some(account) = &caller.account {
            user.umask = account.umask & 0o777;
            // The root of a rootless engine stands for the caller, but has other groups' numbers.
            let groups = if user.uid == 0 { &[][..] } else { &account.groups };
            for gid in users::mapped_groups(groups) {
                if !user.groups.contains(&gid) {
                    user.groups.push(gid);
                }
            }
        }
        Ok(user)
    }

    /// Makes the sandbox's directories, and hands them to its user. This is done on every start,
    /// because an engine resets the owner of a volume that is still empty. What fails here is
    /// reported by the first command that needs it.
    pub fn prepare_directories(&self, args: &ServeArgs) {
        if args.owns_workspace {
            let _ = std::fs::create_dir(WORKSPACE);
        }
        if self.user.is_none() && args.workdir.is_none() {
            return;
        }
        let Ok(user) = self.user(None, &Caller::default()) else { return };
        let is_plain = self.user.is_some() && user.uid != 0;
        if is_plain && args.owns_workspace {
            let _ = lchown(WORKSPACE, Some(user.uid), Some(user.gid));
        }
        let Ok(mounts) = MountPoints::read() else { return };
        // In an adopted container, processes that are running could swap a directory for a link.
        if is_plain && args.mode != Mode::Adopted {
            places::give_mount_parents(&user, &home::candidates(&user, self.image_home()), &mounts);
        }
        if args.workdir.is_some() {
            places::make_workdir(&user, &self.workdir, &mounts);
        }
    }

    pub(super) fn image_path(&self) -> &[u8] {
        self.image.get(&b"PATH"[..]).map_or(DEFAULT_PATH, |it| it)
    }

    fn image_home(&self) -> Option<&str> {
        str::from_utf8(self.image.get(&b"HOME"[..]).filter(|_| self.image_sets_home)?).ok()
    }

    /// A command's user, who gets a name and a home if need be, and that user's variables.
    pub(super) fn settle(
        &self,
        command: &Command,
        caller: &Caller,
    ) -> Result<(User, Environment), Failure> {
        let accounts = Accounts::read();
        let mut user = self.user_among(&accounts, command.user.as_deref(), caller)?;
        // The image's HOME is meant for the sandbox's own user.
        let is_its_own = |_: &&str| {
            let own = self.user_among(&accounts, None, &Caller::default());
            own.is_ok_and(|it| it.uid == user.uid)
        };
        let home = home::home(&user, self.image_home().filter(is_its_own));
        account::add(&accounts, &mut user, caller.account.as_ref().map(|it| &*it.name), &home);

        let mut env = self.image.clone();
        env.extend(self.from_gateway.borrow().iter().cloned());
        env.insert("HOME".into(), home.into());
        env.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
        if command.terminal.is_some() {
            // What an image or an engine has set describes no real terminal.
            env.insert("TERM".into(), DEFAULT_TERM.into());
        }
        Ok((user, env))
    }
}
