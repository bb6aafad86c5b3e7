//! Signals, received and sent.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Pid, Signal, Uid, geteuid, kill_process, set_dumpable_behavior,
};
use rustix::thread::set_thread_res_uid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::{descriptors, procfs, users};

/// Every signal that the guest gets. None has its default effect.
pub struct Signals(AsyncFd<OwnedFd>);

impl Signals {
    pub fn take_over() -> io::Result<Self> {
        descriptors::register(divert()?, Interest::READABLE).map(Self)
    }

    /// The next signal, or `None` if no more can be read.
    pub async fn next(&self) -> Option<libc::signalfd_siginfo> {
        self.0.async_io(Interest::READABLE, read_signal).await.ok()
    }
}

/// Blocks every signal, and returns the descriptor from which they can be read instead.
pub fn divert() -> io::Result<OwnedFd> {
    let all = set_mask(libc::sigfillset);
    // SAFETY: the set is initialised.
    match unsafe { libc::signalfd(-1, &all, libc::SFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and has no other owner.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

pub fn read_signal(signals: &OwnedFd) -> io::Result<libc::signalfd_siginfo> {
    let mut info = MaybeUninit::<libc::signalfd_siginfo>::zeroed();
    // SAFETY: the buffer has the size given, and any bytes are a valid value of its type.
    unsafe {
        match libc::read(signals.as_raw_fd(), info.as_mut_ptr().cast(), size_of_val(&info)) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(info.assume_init()),
        }
    }
}

fn set_mask(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid set, and both calls only use it while they run.
    unsafe {
        fill(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
        set.assume_init()
    }
}

pub fn unblock_all() {
    set_mask(libc::sigemptyset);
}

/// Gives every signal its default disposition, for commands to inherit.
pub fn reset_dispositions() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: no handler is installed, and a signal that cannot be changed is only an error.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: it only writes the present action there, and zeroes are a valid one if it fails.
    unsafe {
        libc::sigaction(signal.as_raw(), std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ends this process by a signal, with no core dump. It returns if the signal ends none.
pub fn die_of(signal: i32) {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    reset_dispositions();
    unblock_all();
    // SAFETY: it touches no memory.
    unsafe { libc::raise(signal) };
}

/// Signals one process, if it is still there.
pub fn send(pid: i32, signal: Signal) {
    let Some(target) = single(pid) else { return };
    // An adopted container may lack CAP_KILL, but a process's own user can always signal it.
    if kill_process(target, signal) == Err(Errno::PERM)
        && let Ok(owner) = std::fs::metadata(format!("/proc/{pid}"))
    {
        let own = geteuid();
        if set_thread_res_uid(None, Uid::from_raw(owner.uid()), None).is_ok() {
            let _ = kill_process(target, signal);
            set_thread_res_uid(None, own, None).expect("a process can return to its real user");
            users::stay_dumpable();
        }
    }
}

/// Signals a process group, if it is still there.
pub fn send_to_group(group: i32, signal: Signal) {
    if let Some(target) = single(group)
        && rustix::process::kill_process_group(target, signal) == Err(Errno::PERM)
    {
        let processes = procfs::processes().into_iter().flatten();
        processes.filter(|it| it.group == group).for_each(|it| send(it.pid, signal));
    }
}

/// Refuses the ids that `kill` takes to mean "my own group" or "everyone".
fn single(id: i32) -> Option<Pid> {
    if id > 1 { Pid::from_raw(id) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_can_stand_for_everyone() {
        assert_eq!([i32::MIN, -1, 0, 1].map(single), [None; 4]);
        assert_eq!(single(2), Pid::from_raw(2));
    }
}
