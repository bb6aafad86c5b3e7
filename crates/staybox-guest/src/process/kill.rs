//! Killing a tree that may be forking as fast as it can.
//!
//! Killing outright frees process ids for the survivors to fork into. So the tree is first frozen,
//! pass by pass until no new member turns up, and only then killed.

use std::collections::BTreeSet;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use crate::sys::procfs::{self, Process};
use crate::sys::signals::{send, send_to_group};

/// The guest serves nobody meanwhile. Whatever is missed is left for the next round.
const MOST_PASSES: usize = 16;

/// Kills all that descend from `helper`. `main` is the leader of their first process group.
pub fn descendants(helper: i32, main: Option<i32>) {
    // While it is stopped it reaps nothing, so a chain of short-lived forks runs out of ids.
    send(helper, Signal::STOP);
    freeze_and_kill(main, |process| process.parent == helper);
    send(helper, Signal::CONT);
}

/// Kills what is left of a tree whose helper is gone: the session that `leader` began, whatever
/// `is_stray`, and all that descend from those. Says whether there was any.
pub fn remains(leader: i32, is_stray: impl Fn(&Process) -> bool) -> bool {
    freeze_and_kill(None, |it| it.is_alive && (it.session == leader || is_stray(it)))
}

/// Tries once more, and tells whether the kernel would not even deliver the signal.
pub fn is_refused(pid: i32) -> bool {
    let target = Pid::from_raw(pid).filter(|_| pid > 1);
    target.is_some_and(|it| {
        matches!(kill_process(it, Signal::KILL), Err(Errno::ACCESS | Errno::PERM))
    })
}

fn freeze_and_kill(first_group: Option<i32>, is_root: impl Fn(&Process) -> bool) -> bool {
    // A signal to a group reaches a child in mid-fork too. A tree begins with a new session, so
    // its groups have no members outside it.
    let own_group = rustix::process::getpgrp().as_raw_pid();
    let mut groups = BTreeSet::from_iter(first_group);
    groups.iter().for_each(|&group| send_to_group(group, Signal::STOP));
    let mut members = BTreeSet::new();
    for _ in 0..MOST_PASSES {
        let known = members.len();
        for process in procfs::processes().into_iter().flatten() {
            if (is_root(&process) || members.contains(&process.parent))
                && members.insert(process.pid)
            {
                send(process.pid, Signal::STOP);
                if process.group != own_group && groups.insert(process.group) {
                    send_to_group(process.group, Signal::STOP);
                }
            }
        }
        if members.len() == known {
            break;
        }
    }
    groups.into_iter().for_each(|group| send_to_group(group, Signal::KILL));
    members.iter().for_each(|&pid| send(pid, Signal::KILL));
    !members.is_empty()
}
