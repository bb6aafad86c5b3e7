//! Requests to a running monitor, one on each connection to its socket.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::config::Limits;
use super::directory::{Directory, LOCK, State};
use super::failure::{Context, Failure, FailureKind, Result};
use super::run::Process;
use super::wait::{DEADLINE, wait_for};
use super::wire;

pub(crate) const SOCKET: &str = "control.sock";
/// How long a guest that is starting may take to listen.
const GUEST_DEADLINE: Duration = Duration::from_secs(5);
/// How long a monitor may take to agree to stop, before it is killed.
const STOP_DEADLINE: Duration = Duration::from_secs(10);

/// Each is answered with a `Result`, if it comes with the container's [`LOCK`] file, open for
/// writing. A socket can be reached even through a read-only mount, by any sandbox that has one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// The answer comes with a socket, if the guest listens.
    Connect,
    /// The monitor closes the connection once the sandbox has ended.
    Stop {
        grace: Duration,
    },
    /// It holds until the client closes the connection.
    Freeze,
    Thaw,
    SetLimits(Limits),
}

/// Keeps a sandbox frozen, until it is dropped or its process ends.
#[derive(Debug)]
pub struct Frozen(UnixStream);

impl Drop for Frozen {
    fn drop(&mut self) {
        // The monitor closes its end once it has thawed the sandbox.
        let _ = self.0.shutdown(Shutdown::Write);
        let _ = wire::receive::<()>(&self.0, "the monitor");
    }
}

impl Directory {
    /// A connection to the socket on which the guest awaits bridges.
    pub fn connect(&self) -> Result<UnixStream> {
        wait_for("the guest to listen", GUEST_DEADLINE, || {
            let mut answer = self.request::<()>(&Request::Connect, DEADLINE)?;
            Ok(answer.descriptors.pop().map(UnixStream::from))
        })
    }

    /// Asks PID 1 to stop, kills it after the grace, and returns once nothing of the sandbox runs.
    /// It succeeds too if the sandbox is stopped, or gone.
    pub fn stop(&self, grace: Duration) -> Result<()> {
        let monitor = || Ok(self.run()?.map(|run| run.monitor));
        let ours = monitor()?;
        match self.request::<()>(&Request::Stop { grace }, STOP_DEADLINE) {
            Ok(Answer { connection, .. }) => {
                let deadline = grace.saturating_add(DEADLINE);
                connection.set_read_timeout(Some(deadline)).context("wait for the monitor")?;
                wire::receive::<()>(&connection, "the sandbox to stop")?;
            }
            Err(failure) if failure.kind == FailureKind::NotRunning => {}
            Err(failure) if failure.kind == FailureKind::Timeout => {
                ours.iter().for_each(Process::kill);
            }
            Err(failure) => return Err(failure),
        }
        wait_for("the sandbox to stop", DEADLINE, || match self.state() {
            Ok(State::Changing) => Ok(None),
            // Under another monitor, someone has started it again.
            Ok(State::Running | State::Frozen) => Ok((monitor()? != ours).then_some(())),
            Err(failure) if failure.kind != FailureKind::Gone => Err(failure),
            _ => Ok(Some(())),
        })
    }

    /// Holds every process of the sandbox still. It needs a cgroup.
    pub fn freeze(&self) -> Result<Frozen> {
        Ok(Frozen(self.request::<()>(&Request::Freeze, DEADLINE)?.connection))
    }

    /// Lets them go on, whoever froze them. It succeeds too if the sandbox does not run.
    pub fn thaw(&self) -> Result<()> {
        match self.request::<()>(&Request::Thaw, DEADLINE) {
            Err(failure) if failure.kind != FailureKind::NotRunning => Err(failure),
            _ => Ok(()),
        }
    }

    /// Changes the limits of this run, and gives the setting names of those that are not enforced.
    pub fn set_limits(&self, limits: Limits) -> Result<Vec<String>> {
        Ok(self.request(&Request::SetLimits(limits), DEADLINE)?.value)
    }

    fn request<T: DeserializeOwned>(&self, request: &Request, wait: Duration) -> Result<Answer<T>> {
        let not_running = || Failure::new(FailureKind::NotRunning, "the sandbox is not running");
        let connection = match self.send(request, wait) {
            Err(error) if means_no_monitor(&error) => return Err(not_running()),
            other => other.context("reach the monitor")?,
        };
        let (outcome, descriptors): (Result<T>, _) =
            wire::receive(&connection, "the monitor")?.ok_or_else(not_running)?;
        Ok(Answer { value: outcome?, descriptors, connection })
    }

    fn send(&self, request: &Request, deadline: Duration) -> io::Result<UnixStream> {
        let directory = File::open(self.path())?;
        let connection = UnixStream::connect(wire::path_of(&directory).join(SOCKET))?;
        connection.set_read_timeout(Some(deadline))?;
        let proof = File::options().write(true).open(self.path().join(LOCK))?;
        wire::send(&connection, request, &[proof.as_fd()])?;
        Ok(connection)
    }
}

struct Answer<T> {
    value: T,
    descriptors: Vec<OwnedFd>,
    connection: UnixStream,
}

fn means_no_monitor(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe)
}
