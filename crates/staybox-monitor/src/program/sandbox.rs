//! The boundary: a child in new namespaces confines itself, and becomes PID 1.
//!
//! Until its last step, nothing of the image's or the sandbox's runs. [`confine`] is the order.

mod etc;
mod mounts;
mod privileges;
mod rootfs;
mod seccomp;
mod system;
mod target;
mod volume;

use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Signal, WaitOptions, pidfd_send_signal, waitpid};
use staybox_protocol::layout::BRIDGE_SOCKET;

use super::cgroup::Cgroup;
use super::sys::{self, mount};
use super::{network, userns};
use crate::api::failure::Context;
use crate::api::wait::DEADLINE;
use crate::api::{Config, Failure, FailureKind, Network, Result, wire};

/// The cgroup namespace follows, once the child is in its cgroup.
const NAMESPACES: i32 =
    libc::CLONE_NEWPID | libc::CLONE_NEWNS | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS;

/// The monitor's hold on PID 1.
pub struct Sandbox {
    init: sys::Child,
    /// Letting go of an overlay syncs the host's disk. While this is held, PID 1's end need not wait.
    _root: OwnedFd,
    /// The sandbox's `/dev`, where the guest listens.
    dev: OwnedFd,
    pub stderr: Option<PipeReader>,
    /// Readable when the monitor is asked to end.
    pub signals: OwnedFd,
}

/// Returns once PID 1 has been executed, with the descriptors of [`network::prepare`].
/// No thread may have been started yet.
pub fn spawn(
    config: &Config,
    directory: &Path,
    cgroup: &Cgroup,
) -> Result<(Sandbox, Vec<OwnedFd>)> {
    let signals = sys::termination_signals().context("listen for signals")?;
    let (stderr, child_stderr) = io::pipe().context("make a pipe")?;
    rustix::io::ioctl_fionbio(&stderr, true).context("make a pipe")?;
    let network = if config.network == Network::Host { 0 } else { libc::CLONE_NEWNET };
    let group = cgroup.for_fork()?;
    let (init, child) = fork(NAMESPACES | network, group.as_ref().map(AsFd::as_fd), |monitor| {
        confine(config, directory, cgroup, child_stderr, monitor).map(|never| match never {})
    })?;
    match await_exec(&child) {
        Ok(([root, dev], rest)) => {
            Ok((Sandbox { init, _root: root, dev, stderr: Some(stderr), signals }, rest))
        }
        Err(failure) => {
            kill_and_wait(&init);
            Err(failure)
        }
    }
}

/// Tries the steps that a machine's policy may forbid.
pub fn check() -> Result<()> {
    let (process, child) = fork(NAMESPACES | libc::CLONE_NEWNET, None, |_| {
        rootfs::isolate()?;
        system::kernel_views(Network::None).map(drop)
    })?;
    let report = wire::receive::<Result<()>>(&child, "the sandbox");
    kill_and_wait(&process);
    report?.map_or(Ok(()), |(outcome, _)| outcome)
}

/// Runs `work` in a child, which sends its failure on the socket, if it has one.
fn fork(
    namespaces: i32,
    cgroup: Option<BorrowedFd<'_>>,
    work: impl FnOnce(&UnixStream) -> Result<()>,
) -> Result<(sys::Child, UnixStream)> {
    let (to_child, to_monitor) = UnixStream::pair().context("make a socket")?;
    // SAFETY: the monitor starts its first thread after this.
    let forked = unsafe { sys::fork(namespaces, cgroup) };
    if let Some(child) =
        forked.map_err(|it| userns::refused("make the sandbox's namespaces", &it))?
    {
        return Ok((child, to_child));
    }
    // Unwinding any further would release the monitor's locks.
    let outcome = catch_unwind(AssertUnwindSafe(|| work(&to_monitor)));
    if let Err(failure) = outcome.unwrap_or_else(|_| Err(died())) {
        let _ = wire::send(&to_monitor, &Err::<(), _>(failure), &[]);
    }
    sys::exit(1)
}

fn confine(
    config: &Config,
    directory: &Path,
    cgroup: &Cgroup,
    stderr: PipeWriter,
    monitor: &UnixStream,
) -> Result<Infallible> {
    privileges::lose_the_clients_priority().context("leave the client's priority")?;
    cgroup.join()?;
    sys::unshare(libc::CLONE_NEWCGROUP).context("make a cgroup namespace")?;
    rootfs::isolate()?;
    rustix::process::setsid().context("start a session")?;
    rustix::system::sethostname(config.hostname.as_bytes())
        .or_fail(FailureKind::Invalid, format_args!("set the host name {:?}", config.hostname))?;
    let network = network::prepare(config.network)?;

    // All that comes from the host is opened first. After `enter`, no path leads back there.
    let program = open_program(&config.program)?;
    let mut plan = system::plan(config, cgroup)?;
    plan.extend(etc::plan(config, directory)?);
    // These come before the overlay, or a mount of a folder above it would take it along.
    let mut asked = config.mounts.iter().map(mounts::open).collect::<Result<Vec<_>>>()?;
    let root = rootfs::mount(config, directory)?;
    volume::seed_once(&config.mounts, &mut asked, root.as_fd(), directory)?;
    plan.extend(asked);
    rootfs::enter(root.as_fd())?;
    etc::configure_apt(config.ids);
    let tree = mounts::attach(root, plan)?;
    let dev = system::finish(&tree, config.ids)?;
    tree.seal()?;

    let network = network.iter().map(AsFd::as_fd);
    let descriptors: Vec<_> = [tree.root(), dev].into_iter().chain(network).collect();
    wire::send(monitor, &Ok::<(), Failure>(()), &descriptors).context("reach the monitor")?;
    redirect(dev, &stderr).context("set up PID 1's input and output")?;
    let (args, env) = (c_strings(&config.args)?, c_strings(&config.env)?);
    privileges::drop_all(config, cgroup.lacks_pids())?;
    Err(sys::execute(program.as_fd(), &args, &env))
        .context(format_args!("execute {}", config.program.display()))
}

/// Opens it on a read-only mount of its own, so that `/proc/1/exe` is no way to write on the host.
fn open_program(path: &Path) -> Result<OwnedFd> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let mount = file.map_err(io::Error::from).and_then(|it| mount::bind(it, mount::READ_ONLY));
    mount.or_fail(FailureKind::Invalid, format_args!("open {}", path.display()))
}

fn redirect(dev: BorrowedFd<'_>, stderr: &PipeWriter) -> rustix::io::Result<()> {
    let null = openat(dev, "null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(stderr)
}

fn c_strings(texts: &[String]) -> Result<Vec<CString>> {
    let strings: Result<_, _> = texts.iter().map(|text| CString::new(text.as_str())).collect();
    strings.or_fail(FailureKind::Invalid, "pass PID 1 its arguments and variables")
}

/// The child sends its descriptors, and then its exec closes the socket.
fn await_exec(child: &UnixStream) -> Result<([OwnedFd; 2], Vec<OwnedFd>)> {
    child.set_read_timeout(Some(DEADLINE)).context("set a deadline")?;
    let receive = || wire::receive::<Result<()>>(child, "the sandbox to be set up");
    let (outcome, descriptors) = receive()?.ok_or_else(died)?;
    outcome?;
    receive()?.map_or(Ok(()), |(outcome, _)| outcome)?;
    let mut descriptors = descriptors.into_iter();
    let (root, dev) = descriptors.next().zip(descriptors.next()).ok_or_else(died)?;
    Ok(([root, dev], descriptors.collect()))
}

fn died() -> Failure {
    Failure::new(FailureKind::Other, "the sandbox was killed while it was being set up")
        .with_hint("if it has a memory limit, raise that")
}

/// Gives its status as a shell would. By then the kernel has ended all of its namespace.
fn kill_and_wait(child: &sys::Child) -> i32 {
    let _ = pidfd_send_signal(&child.pidfd, Signal::KILL);
    let waited = rustix::io::retry_on_intr(|| waitpid(Some(child.pid), WaitOptions::empty()));
    let status = waited.ok().flatten().map(|(_, status)| status);
    let code =
        status.and_then(|it| it.exit_status().or(it.terminating_signal().map(|it| 128 + it)));
    code.unwrap_or(128 + libc::SIGKILL)
}

impl Sandbox {
    /// Readable once PID 1 has ended.
    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.init.pidfd.as_fd()
    }

    pub fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(self.pidfd(), signal);
    }

    pub fn kill_and_wait(&self) -> i32 {
        kill_and_wait(&self.init)
    }

    /// A connection to the guest, if it listens. The sandbox can put anything under that name, so
    /// a symlink is not followed, and a full backlog is not waited for.
    pub fn connect(&self) -> Option<OwnedFd> {
        let name = BRIDGE_SOCKET.strip_prefix("/dev/")?;
        let place = target::open_beneath(self.dev.as_fd(), Path::new(name)).ok()?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(wire::path_of(&place)).ok()?).ok()?;
        rustix::io::ioctl_fionbio(&socket, false).ok()?;
        Some(socket)
    }
}
