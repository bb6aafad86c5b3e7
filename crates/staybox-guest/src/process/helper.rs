//! The helper's side: start a main process, reap until no child is left, and wait for the next.
//!
//! A helper keeps the guest's signal mask, so only `KILL` and `STOP` affect it.

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{
    self, Gid, Pid, Resource, Rlimit, WaitId, WaitIdOptions, WaitOptions, WaitStatus,
};
use staybox_protocol::decode;

use super::plan::{Plan, Report, Step};
use crate::sys::failure::reason;
use crate::sys::{arguments, descriptors, memory, signals};

const SOCKET: RawFd = 3;
const CHILD_STACK: usize = 64 << 10;
/// Under memory pressure, the kernel is to kill a command and never the guest.
const OOM_SCORE: &[u8] = b"1000";

/// Forks a helper. It exits when the returned socket is closed and its tree is empty.
pub fn start(open_files: Rlimit) -> io::Result<(i32, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the guest has one thread, so the child may do whatever the parent could.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: this branch never returns, so nothing that owned the descriptors which it
        // replaces and closes is used or dropped.
        0 => unsafe {
            libc::dup2(theirs.as_raw_fd(), SOCKET);
            libc::fcntl(SOCKET, libc::F_SETFD, libc::FD_CLOEXEC);
            descriptors::close_from(SOCKET + 1);
            let _ = serve(UnixStream::from_raw_fd(SOCKET), open_files);
            libc::_exit(0)
        },
        pid => Ok((pid, ours)),
    }
}

fn serve(mut socket: UnixStream, open_files: Rlimit) -> io::Result<Infallible> {
    process::set_child_subreaper(Some(process::getpid()))?;
    process::setrlimit(Resource::Nofile, open_files)?;
    signals::reset_dispositions();
    arguments::hide();
    memory::trim();
    loop {
        let (plan, stdio) = receive_order(&mut socket)?;
        match spawn(&plan, stdio, &socket) {
            Ok(pid) => {
                drop(plan);
                tell(&socket, Report::Started);
                reap(&socket, pid);
            }
            Err((step, error)) => {
                tell(&socket, Report::Failed(step, error.raw_os_error().unwrap_or(libc::EIO)));
            }
        }
    }
}

fn receive_order(socket: &mut UnixStream) -> io::Result<(Plan, Vec<OwnedFd>)> {
    let mut length = [0; size_of::<usize>()];
    let (received, stdio) = descriptors::receive(&*socket, &mut length)?;
    socket.read_exact(&mut length[received..])?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut body)?;
    Ok((decode(&body).map_err(io::Error::other)?, stdio))
}

fn tell(mut socket: &UnixStream, report: Report) {
    // If the guest has stopped listening, there is still a tree to reap.
    let _ = socket.write_all(&report.to_bytes());
}

fn reap(socket: &UnixStream, main: i32) {
    while let Ok(Some((pid, status))) = wait(WaitOptions::empty()) {
        if pid.as_raw_pid() == main {
            let was_last = loop {
                match wait(WaitOptions::NOHANG) {
                    Ok(Some(_)) => {}
                    other => break other.is_err(),
                }
            };
            tell(socket, Report::Exited { status: status.as_raw(), was_last });
            if was_last {
                return;
            }
            break;
        }
    }
    while wait(WaitOptions::empty()).is_ok() {}
    tell(socket, Report::Emptied);
}

/// Waits for a child to end. One that asked to be traced by its parent is let go when it stops.
fn wait(options: WaitOptions) -> rustix::io::Result<Option<(Pid, WaitStatus)>> {
    loop {
        if !options.contains(WaitOptions::NOHANG) {
            // Killed in its sleep, a helper would still reap a child, and take the status with it.
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            retry_on_intr(|| process::waitid(WaitId::All, peek))?;
        }
        let child = retry_on_intr(|| process::wait(options))?;
        let stop = child.and_then(|(pid, status)| Some((pid, status.stopping_signal()?)));
        let Some((pid, signal)) = stop else { return Ok(child) };
        let passed_on = if signal == libc::SIGTRAP { 0 } else { signal as usize };
        // SAFETY: this request reads no memory; its last argument is a signal's number.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, pid.as_raw_pid(), 0usize, passed_on) };
    }
}

/// What the child needs, made beforehand: it borrows the helper's memory, and must not allocate.
struct Child<'a> {
    plan: &'a Plan,
    socket: &'a UnixStream,
    stdio: &'a [OwnedFd],
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    groups: Vec<Gid>,
    failed: Option<(Step, io::Error)>,
}

/// As `posix_spawn` does it, but with a change of user.
fn spawn(
    plan: &Plan,
    mut stdio: Vec<OwnedFd>,
    socket: &UnixStream,
) -> Result<i32, (Step, io::Error)> {
    // None may sit where another is to go.
    let count = stdio.len() as RawFd;
    for descriptor in stdio.iter_mut().filter(|it| it.as_raw_fd() < count) {
        let moved = fcntl_dupfd_cloexec(&*descriptor, count);
        *descriptor = moved.map_err(|error| (Step::Prepare, error.into()))?;
    }
    let pointers =
        |all: &[CString]| all.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect();
    let mut child = Child {
        plan,
        socket,
        stdio: &stdio,
        args: pointers(&plan.args),
        env: pointers(&plan.env),
        groups: plan.user.group_ids(),
        failed: None,
    };
    let mut stack = Box::<[u128]>::new_uninit_slice(CHILD_STACK / size_of::<u128>());
    let top: *mut MaybeUninit<u128> = stack.as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the helper is suspended until the child has executed or exited, so the child has
    // `child` and the aligned `stack` to itself. No signal has a handler that could run on it.
    let pid = unsafe { libc::clone(child_main, top.cast(), flags, (&raw mut child).cast()) };
    if pid == -1 {
        return Err((Step::Fork, io::Error::last_os_error()));
    }
    match child.failed {
        None => Ok(pid),
        Some((Step::Execute, error)) => {
            let _ = rustix::io::write(&stdio[2], complaint(plan, &error).as_bytes());
            Ok(pid)
        }
        Some(failed) => {
            let _ = process::wait(WaitOptions::empty());
            Err(failed)
        }
    }
}

fn complaint(plan: &Plan, error: &io::Error) -> String {
    let name = plan.args[0].to_string_lossy();
    let searched = error.kind() == io::ErrorKind::NotFound && !name.contains('/');
    let reason = if searched { "command not found".to_owned() } else { reason(error) };
    // Short enough for any pipe, which nobody reads yet.
    format!("staybox: {name:.512}: {reason}\n")
}

extern "C" fn child_main(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Child`, and does not run until this process is done with it.
    let child = unsafe { &mut *child.cast::<Child>() };
    let (step, error) = child.enter().map_or_else(|it| it, |()| (Step::Execute, child.execute()));
    let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    child.failed = Some((step, error));
    code
}

impl Child<'_> {
    fn enter(&self) -> Result<(), (Step, io::Error)> {
        tell(self.socket, Report::Forked { pid: process::getpid().as_raw_pid() });
        self.prepare().map_err(|error| (Step::Prepare, error))?;
        let assume = || self.plan.user.assume(&self.groups).map_err(|error| (Step::User, error));
        let enter = || self.change_directory().map_err(|error| (Step::Directory, error.into()));
        if self.plan.inherits_directory {
            enter().and_then(|()| assume())?;
        } else {
            assume().and_then(|()| enter())?;
        }
        signals::unblock_all();
        Ok(())
    }

    fn prepare(&self) -> io::Result<()> {
        process::setsid()?;
        if self.plan.terminal {
            process::ioctl_tiocsctty(&self.stdio[1])?;
        }
        // Not every runtime has this file.
        let _ = rustix::fs::open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty())
            .and_then(|file| rustix::io::write(file, OOM_SCORE));
        for (target, descriptor) in (0..).zip(self.stdio) {
            // SAFETY: the child has its own table of descriptors, and uses none that this replaces.
            if unsafe { libc::dup2(descriptor.as_raw_fd(), target) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    fn change_directory(&self) -> Result<(), Errno> {
        process::chdir(self.plan.directory.as_c_str())?;
        // A mount whose source has been deleted can still be entered.
        let mut path = MaybeUninit::<[u8; 4096]>::uninit();
        // SAFETY: the buffer has the size given.
        let found = unsafe { libc::syscall(libc::SYS_getcwd, path.as_mut_ptr(), 4096) } != -1;
        let deleted = !found && io::Error::last_os_error().kind() == io::ErrorKind::NotFound;
        if deleted { Err(Errno::NOENT) } else { Ok(()) }
    }

    /// Returns only if no path can be executed.
    fn execute(&self) -> io::Error {
        let mut error = io::Error::from(Errno::NOENT);
        for path in &self.plan.paths {
            // SAFETY: both arrays end in a null, and point into the plan, which outlives the call.
            unsafe { libc::execve(path.as_ptr(), self.args.as_ptr(), self.env.as_ptr()) };
            let latest = io::Error::last_os_error();
            match latest.raw_os_error() {
                Some(libc::ENOENT | libc::ENOTDIR) => {}
                // A directory in PATH that the user cannot search hides nothing.
                Some(libc::EACCES) if self.plan.paths.len() > 1 => {
                    if rustix::fs::stat(path.as_c_str()).is_ok() {
                        error = latest;
                    }
                }
                _ => return latest,
            }
        }
        error
    }
}
