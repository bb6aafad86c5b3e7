//! The system calls that need `unsafe` here, each behind a safe function.

use std::ffi::{CStr, CString, c_int, c_long, c_uint};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use rustix::process::Pid;

pub mod mount;

const CLONE_INTO_CGROUP: u64 = 1 << 33;

fn checked(returned: impl Into<c_long>) -> io::Result<c_long> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// # Safety
///
/// `returned` must come from a call that gives a new descriptor, or -1.
unsafe fn descriptor(returned: impl Into<c_long>) -> io::Result<OwnedFd> {
    // SAFETY: it is new, so nothing else owns it.
    checked(returned).map(|raw| unsafe { OwnedFd::from_raw_fd(raw as c_int) })
}

/// A child that has not been waited for.
pub struct Child {
    pub pid: Pid,
    pub pidfd: OwnedFd,
}

/// Forks into new namespaces, and perhaps another cgroup. The child gets `None`.
///
/// # Safety
///
/// The process must have one thread, or the child may inherit a lock that nobody will release.
pub unsafe fn fork(namespaces: c_int, cgroup: Option<BorrowedFd<'_>>) -> io::Result<Option<Child>> {
    let mut pidfd: c_int = -1;
    // The kernel's `clone_args`, which `libc` lacks for some targets.
    let mut arguments = [0_u64; 11];
    arguments[0] = u64::from((namespaces | libc::CLONE_PIDFD).cast_unsigned());
    arguments[1] = (&raw mut pidfd) as u64;
    arguments[4] = libc::SIGCHLD as u64;
    if let Some(cgroup) = cgroup {
        arguments[0] |= CLONE_INTO_CGROUP;
        arguments[10] = cgroup.as_raw_fd() as u64;
    }
    // SAFETY: no memory is shared, so this is a fork. The kernel writes only `pidfd`.
    let pid =
        unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) };
    let Some(pid) = Pid::from_raw(checked(pid)? as c_int) else { return Ok(None) };
    // SAFETY: the kernel has just made it.
    Ok(Some(Child { pid, pidfd: unsafe { descriptor(pidfd) }? }))
}

/// Exits with no destructor run, as one side of a fork must.
pub fn exit(code: c_int) -> ! {
    // SAFETY: it touches no memory.
    unsafe { libc::_exit(code) }
}

/// Moves the calling thread into new namespaces.
pub fn unshare(namespaces: c_int) -> io::Result<()> {
    // SAFETY: threads go on sharing their descriptors, which is all that Rust assumes of them.
    checked(unsafe { libc::unshare(namespaces & !libc::CLONE_FILES) }).map(drop)
}

/// Executes an open file. Every descriptor but the standard three is closed by it.
pub fn execute(program: BorrowedFd<'_>, args: &[CString], env: &[CString]) -> io::Error {
    let pointers = |list: &[CString]| list.iter().map(|it| it.as_ptr()).chain([null()]).collect();
    let (args, env): (Vec<_>, Vec<_>) = (pointers(args), pointers(env));
    let (program, path, flags) = (program.as_raw_fd(), c"".as_ptr(), libc::AT_EMPTY_PATH);
    // SAFETY: the first call closes nothing yet. Both lists end in null, and outlive the second.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) == 0 {
            libc::syscall(libc::SYS_execveat, program, path, args.as_ptr(), env.as_ptr(), flags);
        }
    }
    io::Error::last_os_error()
}

/// Closes every descriptor but the standard three. It must be the first thing that `main` does.
pub fn close_inherited() {
    // SAFETY: nothing owns a descriptor yet. A kernel that lacks the call is refused later.
    unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, 0) };
}

#[derive(PartialEq, Eq)]
pub enum Sigpipe {
    Ignored,
    Fatal,
}

/// Unblocks every signal, and gives each its default action. Both would outlast an exec.
pub fn reset_signals(sigpipe: Sigpipe) {
    for signal in 1..=64 {
        let is_ignored = signal == libc::SIGPIPE && sigpipe == Sigpipe::Ignored;
        // The kernel's own form, since the C library will not touch the two that it reserves.
        let action = [if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
        // SAFETY: it reads one action, which has no handler.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                action.as_ptr(),
                null::<u8>(),
                size_of::<u64>(),
            )
        };
    }
    // SAFETY: a zeroed set is an empty one.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &zeroed(), null_mut()) };
}

/// Blocks the signals that ask a program to end, and gives a descriptor that they make readable.
pub fn termination_signals() -> io::Result<OwnedFd> {
    // SAFETY: a zeroed set is an empty one, and `signalfd` gives a new descriptor.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&raw mut set, libc::SIGTERM);
        libc::sigaddset(&raw mut set, libc::SIGINT);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const set, null_mut());
        descriptor(libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))
    }
}

/// Adds a seccomp filter. Unlike `seccompiler`'s own function, it leaves `no_new_privs` alone.
pub fn add_filter(program: &[seccompiler::sock_filter]) -> io::Result<()> {
    let len = program.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: both types of instruction have the kernel's layout, and the kernel only reads them.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, operation, 0, &raw const program) }).map(drop)
}

/// Swaps the client's session keyring for a new and empty one.
pub fn leave_keyring() -> io::Result<()> {
    let (operation, anonymous) = (libc::KEYCTL_JOIN_SESSION_KEYRING, null::<u8>());
    // SAFETY: with no name, it reads no memory.
    checked(unsafe { libc::syscall(libc::SYS_keyctl, operation, anonymous) }).map(drop)
}

/// Brings up a device in the network namespace of `socket`.
pub fn bring_up(socket: BorrowedFd<'_>, device: &CStr) -> io::Result<()> {
    // SAFETY: all zeros are a valid request, with a name that stays terminated.
    let mut request: libc::ifreq = unsafe { zeroed() };
    for (to, &from) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(device.to_bytes()) {
        *to = from as _;
    }
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this operation reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
        .map(drop)
}

/// Goes back to ordinary scheduling, if the client had a real-time policy.
pub fn leave_real_time() -> io::Result<()> {
    let priority: c_int = 0;
    // SAFETY: the first call touches no memory, and the second reads one integer.
    unsafe {
        let policy = checked(libc::syscall(libc::SYS_sched_getscheduler, 0))? as c_int;
        if [libc::SCHED_FIFO, libc::SCHED_RR].contains(&policy) {
            checked(libc::syscall(
                libc::SYS_sched_setscheduler,
                0,
                libc::SCHED_OTHER,
                &raw const priority,
            ))?;
        }
    }
    Ok(())
}
