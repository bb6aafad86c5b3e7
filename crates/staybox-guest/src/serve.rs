//! The serving guest: what its tasks share, and how it starts.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixListener;

use rustix::fs::Mode as Permissions;
use staybox_protocol::Failure;
use staybox_protocol::layout::{Mode, ServeArgs};
use tokio::task::{LocalSet, spawn_local};

use crate::activity::Tracker;
use crate::listen::{self, Link};
use crate::memory::{self, OomKills};
use crate::procfs::Process;
use crate::signals::Signals;
use crate::tree::Helpers;
use crate::users::User;
use crate::{adopted, home, jobs, shutdown, sleep};

/// Variables by name.
pub type Environment = BTreeMap<Vec<u8>, Vec<u8>>;

/// What all tasks share. It lives as long as the process.
pub struct Guest {
    pub args: ServeArgs,
    pub boot: u64,
    /// The image's variables, as the engine gave them to the guest.
    pub environment: Environment,
    pub activity: Tracker,
    pub helpers: Helpers,
    pub jobs: jobs::Table,
    pub link: Link,
    pub oom_kills: OomKills,
    /// The process that keeps an adopted container running.
    pub placeholder: Option<Process>,
}

impl Guest {
    /// The user that a request names, or else the sandbox's.
    pub fn user(&self, named: Option<&str>) -> Result<User, Failure> {
        match named.or(self.args.user.as_deref()) {
            Some(user) => User::resolve(user),
            None => User::resolve(&rustix::process::getuid().as_raw().to_string()),
        }
    }
}

/// Serves until the sandbox stops.
pub fn run(args: ServeArgs, bridge: UnixListener) -> io::Result<()> {
    memory::tune_allocator();
    rustix::process::umask(Permissions::from_raw_mode(0o022));
    // The workspace may be deleted or unmounted.
    std::env::set_current_dir("/")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let signals = Signals::take_over()?;
    let guest: &Guest = Box::leak(Box::new(Guest {
        boot: RandomState::new().hash_one(()),
        environment: image_environment(),
        activity: Tracker::new(args.idle),
        helpers: Helpers::new(),
        jobs: jobs::Table::new(),
        link: Link::default(),
        oom_kills: OomKills::find(),
        placeholder: (args.mode == Mode::Adopted).then(adopted::placeholder).flatten(),
        args,
    }));
    home::give_workspace(guest);

    let tasks = LocalSet::new();
    let served = tasks.block_on(&runtime, async {
        // Most starts have no host waiting at the handoff socket.
        spawn_local(guest.link.fetch(guest));
        spawn_local(listen::accept(guest, listen::register(bridge)?));
        spawn_local(signals.handle(guest));
        spawn_local(sleep::watch(guest));
        spawn_local(memory::tidy_after_bursts(guest));
        guest.activity.stopping().await;
        shutdown::run(guest).await;
        Ok(())
    });
    // The process is about to exit, which is all the clean-up that its tasks need.
    std::mem::forget(tasks);
    served
}

fn image_environment() -> Environment {
    let (own_name, own_value) = memory::NO_THREAD_CACHE;
    std::env::vars_os()
        .filter(|(name, value)| !(name == own_name && value == own_value))
        .map(|(name, value)| (name.into_vec(), value.into_vec()))
        .collect()
}
