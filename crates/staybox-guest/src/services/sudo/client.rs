//! The `sudo` that commands run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::process::{Signal, getgid, getpid, getuid, kill_process, umask};
use rustix::stdio::{stderr, stdin, stdout};
use staybox_protocol::decode;

use super::message::{Answer, Order, SOCKET, framed};
use super::options::{Action, Options, USAGE};
use super::order::Invoker;
use super::terminal::Relay;
use crate::sys::failure::reason;
use crate::sys::users::Accounts;
use crate::sys::{arguments, daemon, descriptors, regular, signals};

const SH: &str = "/bin/sh";
const PASSED_ON: [Signal; 10] = [
    Signal::ALARM,
    Signal::CONT,
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::TSTP,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
];

pub fn main(args: Vec<OsString>) -> ExitCode {
    let options = Options::parse(args.into_iter().map(OsString::into_vec));
    let options = options.map_err(|mistake| io::Error::other(format!("{mistake}\n{USAGE}")));
    options.and_then(|options| act(&options)).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "sudo: {}", reason(&error));
        ExitCode::FAILURE
    })
}

fn act(options: &Options) -> io::Result<ExitCode> {
    let say = |text: &str| writeln!(io::stdout(), "{text}").map(|()| ExitCode::SUCCESS);
    match options.action {
        Action::Help => say(USAGE),
        Action::Version => say(concat!("staybox sudo ", env!("CARGO_PKG_VERSION"))),
        Action::Nothing => connect().map(|_| ExitCode::SUCCESS),
        Action::List => connect().and_then(|_| say("    (ALL : ALL) NOPASSWD: ALL")),
        Action::Run | Action::Shell | Action::Login => run(options),
    }
}

fn connect() -> io::Result<UnixStream> {
    UnixStream::connect(SOCKET).map_err(|error| {
        io::Error::other(format!("cannot reach staybox's guest at {SOCKET}: {}", reason(&error)))
    })
}

fn run(options: &Options) -> io::Result<ExitCode> {
    let order = order(options)?;
    // Or `sudo pkill -f server` would hit this process, and so end itself.
    arguments::hide();
    let guest = connect()?;
    // As under `nohup`, or in a script's background.
    let wanted = Vec::from_iter(PASSED_ON.into_iter().filter(|&it| !signals::is_ignored(it)));
    if options.in_background && !daemon::fork()? {
        return Ok(ExitCode::SUCCESS);
    }
    let arrivals = signals::divert()?;
    let relay = if options.in_background { None } else { Relay::open()? };
    let mut client = Client { guest, arrivals, wanted, relay };
    let answer = client.send(order).and_then(|()| client.attend());
    client.relay.iter().for_each(Relay::finish);
    match answer? {
        Answer::Failed(message) => Err(io::Error::other(message)),
        Answer::Exited { status, was_last } => {
            if !was_last && daemon::fork()? {
                return client.linger().map(|()| ExitCode::SUCCESS);
            }
            Ok(end_as(ExitStatus::from_raw(status)))
        }
    }
}

fn order(options: &Options) -> io::Result<Order> {
    let (accounts, uid) = (Accounts::read(), getuid().as_raw());
    let invoker = Invoker {
        name: accounts.name_of(uid),
        uid,
        gid: getgid().as_raw(),
        umask: umask(Mode::empty()).bits(),
        directory: std::env::current_dir().map_err(|error| {
            io::Error::other(format!("cannot find the current directory: {}", reason(&error)))
        })?,
        env: std::env::vars_os().map(|(name, it)| (name.into_vec(), it.into_vec())).collect(),
    };
    let target = accounts.resolve(&options.target(&invoker));
    let target = target.map_err(|failure| io::Error::other(failure.message))?;
    let mut order = options.order(&invoker, accounts.shell_of(target.uid).unwrap_or(SH));
    if options.directory.is_none() && is_bare_script(OsStr::from_bytes(&order.args[0]).as_ref()) {
        order.args.insert(0, SH.into());
    }
    Ok(order)
}

/// Whether this is the path of an executable text with no `#!`, which shells and `sudo` hand to `sh`.
fn is_bare_script(path: &Path) -> bool {
    let is_executable = |file: &File| file.metadata().is_ok_and(|it| it.mode() & 0o111 != 0);
    let file = (path.components().count() > 1).then(|| regular::open(path).ok()).flatten();
    let Some(mut file) = file.filter(is_executable) else { return false };
    let mut start = [0; 80];
    let length = file.read(&mut start).unwrap_or(0);
    length > 0 && !start.starts_with(b"#!") && !start[..length].contains(&0)
}

struct Client {
    guest: UnixStream,
    /// Of signals.
    arrivals: OwnedFd,
    wanted: Vec<Signal>,
    relay: Option<Relay>,
}

impl Client {
    fn send(&mut self, order: Order) -> io::Result<()> {
        let bytes = framed(&Order { terminal: self.relay.is_some(), ..order });
        let stdio = [stdin(), stdout(), stderr()];
        let stdio = stdio.map(|own| self.relay.as_ref().map_or(own, |relay| relay.stand_in(own)));
        let sent = descriptors::send(&self.guest, &bytes, &stdio)?;
        self.guest.write_all(&bytes[sent..])
    }

    fn attend(&mut self) -> io::Result<Answer> {
        loop {
            let own = [self.guest.as_fd(), self.arrivals.as_fd()];
            let own = own.into_iter().map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
            let ready = wait(own.chain(self.relay.iter().flat_map(Relay::awaited)))?;
            if ready[0] {
                let lost = |_| io::Error::other("staybox's guest has dropped the command");
                return self.answer().map_err(lost);
            }
            if ready[1] {
                self.pass_signal()?;
            }
            if let Some(relay) = &mut self.relay {
                relay.show();
                if ready.get(3) == Some(&true) {
                    relay.pass_keys();
                }
            }
        }
    }

    fn answer(&mut self) -> io::Result<Answer> {
        let mut length = [0; size_of::<usize>()];
        self.guest.read_exact(&mut length)?;
        let mut body = vec![0; usize::from_ne_bytes(length)];
        self.guest.read_exact(&mut body)?;
        decode(&body).map_err(io::Error::other)
    }

    fn pass_signal(&mut self) -> io::Result<()> {
        let number = signals::read_signal(&self.arrivals)?.ssi_signo.cast_signed();
        let Some(&signal) = self.wanted.iter().find(|it| it.as_raw() == number) else {
            return Ok(());
        };
        // If the command has just ended, its answer is waiting.
        let mut pass = |signal: Signal| drop(self.guest.write_all(&[signal.as_raw() as u8]));
        match (signal, &self.relay) {
            (Signal::WINCH, Some(relay)) => relay.resize(),
            // A group whose parent is in another session takes no notice of a gentler one.
            (Signal::TSTP, _) => {
                pass(Signal::STOP);
                kill_process(getpid(), Signal::STOP)?;
            }
            _ => pass(signal),
        }
        Ok(())
    }

    /// Stands in, in the caller's process tree, for what the command has left running.
    fn linger(&self) -> io::Result<()> {
        daemon::detach()?;
        std::env::set_current_dir("/")?;
        let output = self.relay.as_ref().map(|relay| relay.master.as_fd());
        let sources = || [self.guest.as_fd()].into_iter().chain(output);
        while !wait(sources().map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)))?[0] {
            // To nowhere, so that it can go on writing.
            self.relay.iter().for_each(|relay| _ = relay.show());
        }
        Ok(())
    }
}

/// Waits until any is ready, and says which are.
fn wait<'a>(awaited: impl Iterator<Item = PollFd<'a>>) -> io::Result<Vec<bool>> {
    let mut awaited = Vec::from_iter(awaited);
    rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
    Ok(awaited.iter().map(|it| !it.revents().is_empty()).collect())
}

/// A shell leaves a loop at Ctrl-C only if its child has died of that signal.
fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        signals::die_of(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8)
}
