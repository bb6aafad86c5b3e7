//! The parts of a serving guest. Only the server sees them all, and it hands each to those below.

use std::hash::{BuildHasher, RandomState};

use staybox_protocol::layout::ServeArgs;

use super::link::Link;
use crate::activity::Tracker;
use crate::command::{Defaults, Launcher, Logins};
use crate::lifetime::hosts::Hosts;
use crate::process::{Census, Helpers};
use crate::services::freeze::Freezer;
use crate::services::gateway::Gateway;
use crate::services::jobs::Jobs;
use crate::sys::cgroup::Counter;
use crate::sys::descriptors::Reserve;
use crate::sys::procfs::Process;

pub struct Guest {
    pub boot: u64,
    pub activity: &'static Tracker,
    pub helpers: &'static Helpers,
    pub census: Census,
    pub launcher: &'static Launcher,
    pub jobs: Jobs,
    pub freezer: Freezer,
    /// Absent if the file is the host's.
    pub hosts: Option<Hosts>,
    pub link: Link,
    pub gateway: Gateway,
    pub reserve: Reserve,
}

impl Guest {
    /// The parts live as long as the process.
    pub fn assemble(
        args: &ServeArgs,
        defaults: Defaults,
        placeholder: Option<Process>,
    ) -> &'static Self {
        let activity = leak(Tracker::new(args.idle).staying_awake(args.stays_awake));
        let helpers = leak(Helpers::new(activity));
        let (oom_kills, logins) = (Counter::oom_kills(), Logins::default());
        let launcher = leak(Launcher {
            defaults,
            helpers,
            oom_kills,
            refused_forks: Counter::refused_forks(),
            logins,
            starts: Default::default(),
        });
        leak(Self {
            boot: RandomState::new().hash_one(()),
            activity,
            helpers,
            census: Census { helpers, placeholder },
            launcher,
            jobs: Jobs::new(launcher, activity),
            freezer: Freezer::default(),
            hosts: args.owns_hosts.then(Hosts::restore),
            link: Link::default(),
            gateway: Gateway::default(),
            reserve: Reserve::new(),
        })
    }
}

fn leak<T>(part: T) -> &'static T {
    Box::leak(Box::new(part))
}
