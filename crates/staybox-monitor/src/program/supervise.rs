//! A monitor's life once its sandbox runs: it answers requests, and records the end.
//! It sleeps in one `poll`, with no timer unless the sandbox is stopping.

use std::fs;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use serde::Serialize;

use super::cgroup::Cgroup;
use super::files;
use super::proof::is_proof;
use super::sandbox::Sandbox;
use crate::api::control::{Request, SOCKET};
use crate::api::directory::{FROZEN, LOCK, Lock};
use crate::api::run::Run;
use crate::api::{Directory, Exit, Failure, FailureKind, Limits, Result, wire};

/// How long PID 1 has to stop when the monitor itself is asked to.
const SIGNAL_GRACE: Duration = Duration::from_secs(staybox_protocol::layout::STOP_SECONDS);
/// How long a client may take to send its request.
const REQUEST_DEADLINE: Duration = Duration::from_secs(5);
/// How much of PID 1's standard error is kept. The record must fit in one block of a full disk.
const MESSAGE_BYTES: usize = 2048;

/// A sandbox that runs, and what its monitor holds for it.
pub struct Running {
    pub directory: Directory,
    pub alive: Lock,
    pub control: UnixListener,
    pub sandbox: Sandbox,
    pub cgroup: Cgroup,
    pub run: Run,
    pub trash: Option<PathBuf>,
}

/// What has been asked of the monitor so far.
#[derive(Default)]
struct Pending {
    is_stopping: bool,
    kill_at: Option<Instant>,
    /// Clients that wait for the end.
    stoppers: Vec<UnixStream>,
    /// Clients for whom the sandbox is frozen.
    freezers: Vec<UnixStream>,
}

impl Running {
    pub fn supervise(mut self) {
        let mut pending = Pending::default();
        let mut message = Vec::new();
        while !self.await_event(&mut pending, &mut message) {}
        let code = self.sandbox.kill_and_wait();
        while self.read_stderr(&mut message) {}
        let message = String::from_utf8_lossy(&message).into_owned();
        self.finish(Exit { code, finished: SystemTime::now(), message }, pending.stoppers);
    }

    /// Sleeps until something happens, and deals with it. True once PID 1 has ended.
    fn await_event(&mut self, pending: &mut Pending, message: &mut Vec<u8>) -> bool {
        let sandbox = &self.sandbox;
        let fixed = [sandbox.pidfd(), self.control.as_fd(), sandbox.signals.as_fd()];
        let watched = fixed.into_iter().chain(pending.freezers.iter().map(AsFd::as_fd));
        let watched = watched.chain(sandbox.stderr.as_ref().map(AsFd::as_fd));
        let mut watched: Vec<_> =
            watched.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        let left = pending.kill_at.map(|at| at.saturating_duration_since(Instant::now()));
        let _ = poll(&mut watched, left.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        let ready: Vec<_> = watched.iter().map(|it| !it.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        let mut is_next_ready = || ready.next().unwrap_or(false);

        let [has_ended, has_client, has_signal] = [(); 3].map(|()| is_next_ready());
        let gone: Vec<_> = pending.freezers.extract_if(.., |_| is_next_ready()).collect();
        if !gone.is_empty() && pending.freezers.is_empty() {
            let _ = self.thaw(pending);
        }
        if is_next_ready() {
            self.read_stderr(message);
        }
        if has_signal {
            let _ = rustix::io::read(&self.sandbox.signals, &mut [0; 128]);
            self.stop(SIGNAL_GRACE, pending);
        }
        if has_client
            && !has_ended
            && let Ok((client, _)) = self.control.accept()
        {
            self.answer(client, pending);
        }
        if pending.kill_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.sandbox.signal(Signal::KILL);
        }
        has_ended
    }

    /// Reads once, and says whether there may be more. The sandbox can write here without end, and
    /// at the monitor's cost, so the pipe is closed once enough has come.
    fn read_stderr(&mut self, message: &mut Vec<u8>) -> bool {
        let Some(stderr) = &mut self.sandbox.stderr else { return false };
        let buffer = &mut [0; MESSAGE_BYTES][message.len()..];
        match stderr.read(buffer) {
            Ok(length @ 1..) => message.extend(&buffer[..length]),
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => return false,
            _ => self.sandbox.stderr = None,
        }
        true
    }

    fn answer(&self, client: UnixStream, pending: &mut Pending) {
        let _ = client.set_read_timeout(Some(REQUEST_DEADLINE));
        let received = wire::receive(&client, "the client");
        let lock = self.directory.path().join(LOCK);
        match received.map(|it| it.filter(|it| is_proof(&it.1, &lock)).map(|it| it.0)) {
            Ok(Some(Request::Connect)) => reply(&client, Ok(()), self.sandbox.connect()),
            Ok(Some(Request::Stop { grace })) => {
                self.stop(grace, pending);
                reply(&client, Ok(()), None);
                pending.stoppers.push(client);
            }
            Ok(Some(Request::Freeze)) => {
                let frozen = self.freeze(pending);
                reply(&client, frozen.clone(), None);
                pending.freezers.extend(frozen.is_ok().then_some(client));
            }
            Ok(Some(Request::Thaw)) => reply(&client, self.thaw(pending), None),
            Ok(Some(Request::SetLimits(limits))) => reply(&client, self.set_limits(limits), None),
            Ok(None) => {}
            Err(failure) if failure.kind == FailureKind::Timeout => {}
            Err(failure) => {
                let failure = Failure { kind: FailureKind::Unsupported, ..failure };
                let hint = "an older staybox started this sandbox: stop it, and try again";
                reply::<()>(&client, Err(failure.with_hint(hint)), None);
            }
        }
    }

    fn stop(&self, grace: Duration, pending: &mut Pending) {
        let _ = self.thaw(pending);
        self.sandbox.signal(if grace.is_zero() { Signal::KILL } else { Signal::TERM });
        pending.is_stopping = true;
        pending.kill_at =
            pending.kill_at.into_iter().chain(Instant::now().checked_add(grace)).min();
    }

    fn freeze(&self, pending: &mut Pending) -> Result<()> {
        if pending.is_stopping {
            return Err(Failure::new(FailureKind::NotRunning, "the sandbox is stopping"));
        }
        if let Err(failure) = self.cgroup.freeze() {
            let _ = self.thaw(pending);
            return Err(failure);
        }
        let _ = fs::write(self.directory.path().join(FROZEN), "");
        Ok(())
    }

    fn thaw(&self, pending: &mut Pending) -> Result<()> {
        self.cgroup.thaw()?;
        let _ = fs::remove_file(self.directory.path().join(FROZEN));
        pending.freezers.clear();
        Ok(())
    }

    fn set_limits(&self, limits: Limits) -> Result<Vec<String>> {
        self.cgroup.set_limits(limits)?;
        Ok(self.cgroup.unapplied(limits))
    }

    fn finish(self, exit: Exit, stoppers: Vec<UnixStream>) {
        let Self { directory, alive, control, sandbox, run, trash, .. } = self;
        drop(control);
        let _ = fs::remove_file(directory.path().join(SOCKET));
        // With no exit recorded, the next look tries again.
        if run.remove_cgroups().is_err() {
            return;
        }
        directory.record_exit(&Run { exit: Some(exit), ..run });
        // This unmounts the overlay, which the next start must wait for.
        drop(sandbox);
        let trash = trash.filter(|trash| fs::rename(directory.path(), trash).is_ok());
        drop((alive, stoppers));
        if let Some(trash) = trash {
            let _ = files::delete(&trash);
        }
    }
}

fn reply<T: Serialize>(client: &UnixStream, outcome: Result<T>, descriptor: Option<OwnedFd>) {
    let _ = wire::send(client, &outcome, descriptor.as_ref().map(AsFd::as_fd).as_slice());
}
