//! Launches the monitor's program, to start a sandbox or to work on files that a sandbox owns.
//!
//! The program's one argument is a [`Job`]. Its standard input is a socket, on which it answers
//! with a `Result`.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::failure::{Context, Failure, FailureKind, Result};
use super::gateway::GatewayOrder;
use super::ids::Ids;
use super::wait::{DEADLINE, wait_for};
use super::wire;

/// How long work on a tree of files may take.
const TREE_DEADLINE: Duration = Duration::from_secs(3600);

/// All that it needs of the caller's variables, in either case. The others may hold secrets.
const VARIABLES: [&str; 12] = [
    "ALL_PROXY",
    "DBUS_SESSION_BUS_ADDRESS",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LOCALDOMAIN",
    "NO_PROXY",
    "PATH",
    "RES_OPTIONS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "USER",
    "XDG_RUNTIME_DIR",
];

/// The monitor's program, in a file on the host that no sandbox can write.
#[derive(Clone, Debug)]
pub struct Monitor(PathBuf);

/// A sandbox that runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    /// The setting names (`cpus`, `memory`, `pids`) of limits that were asked for, and are not
    /// enforced. It is empty if the sandbox already ran.
    pub unenforced: Vec<String>,
}

/// What this machine lets this user's sandboxes have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    /// The setting names of limits that cannot be enforced.
    pub unenforced: Vec<String>,
    /// Whether [`Directory::freeze`] works.
    pub can_freeze: bool,
}

/// Whom a file is to belong to, in a sandbox's ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    /// From the top of the tree.
    pub path: PathBuf,
    /// The user.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// Its mode, which is set after the owner, as that clears set-user-ID. A symlink has none.
    pub mode: Option<u32>,
}

/// An [`Ownership`] on the wire. A file's name need not be text.
pub(crate) type Owner = (Vec<u8>, u32, u32, Option<u32>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Job {
    Start {
        directory: PathBuf,
    },
    Check {
        ids: Ids,
    },
    Remove {
        ids: Ids,
        directory: PathBuf,
        trash: PathBuf,
    },
    Delete {
        ids: Ids,
        path: PathBuf,
    },
    /// Each [`Owner`] follows on the socket, and then `None`.
    Chown {
        ids: Ids,
        root: PathBuf,
    },
    /// A [`GatewayOrder`] follows on the socket, where no other process can read its secrets.
    Gateway,
    /// After its answer, the socket carries the messages of `staybox-vault`.
    Vault {
        ids: Ids,
        lock: Option<PathBuf>,
    },
}

impl Monitor {
    /// The program in this file.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self(program.into())
    }

    /// Starts the sandbox unless it runs, and returns once PID 1 has been executed. If that fails,
    /// its state is as it was. The gateway gets the caller's proxy variables.
    pub fn start(&self, directory: &Directory) -> Result<Started> {
        self.run(&Job::Start { directory: absolute(directory.path())? }, 2 * DEADLINE)
    }

    /// Starts a gateway, in place of any other of that sandbox, and returns once programs can use it.
    /// The guest must be about to say hello on `guest`. Gives the secrets that have no value.
    pub fn start_gateway(&self, order: &GatewayOrder, guest: OwnedFd) -> Result<Vec<String>> {
        self.run_with_input(&Job::Gateway, DEADLINE, |it| wire::send(it, order, &[guest.as_fd()]))
    }

    /// Tries what a start needs of this machine. If that is forbidden, the hint has the fix.
    pub fn check(&self, ids: Ids) -> Result<Abilities> {
        self.run(&Job::Check { ids }, DEADLINE)
    }

    /// Renames a container's directory to `trash`, and deletes that. False if it runs.
    pub fn remove(&self, directory: &Directory, ids: Ids, trash: &Path) -> Result<bool> {
        let (directory, trash) = (absolute(directory.path())?, absolute(trash)?);
        self.run(&Job::Remove { ids, directory, trash }, TREE_DEADLINE)
    }

    /// Deletes a tree of any depth, whoever in a sandbox owns it. It succeeds if there is none.
    pub fn delete(&self, ids: Ids, path: &Path) -> Result<()> {
        self.run(&Job::Delete { ids, path: absolute(path)? }, TREE_DEADLINE)
    }

    /// Sets owners and modes in a tree, in order. An id that a sandbox lacks is left as it is.
    /// No path or symlink leads out of `root`.
    pub fn chown(&self, ids: Ids, root: &Path, owners: &[Ownership]) -> Result<()> {
        self.run_with_input(&Job::Chown { ids, root: absolute(root)? }, TREE_DEADLINE, |socket| {
            for Ownership { path, uid, gid, mode } in owners {
                let owner: Owner = (path.as_os_str().as_bytes().to_vec(), *uid, *gid, *mode);
                wire::send(socket, &Some(owner), &[])?;
            }
            wire::send(socket, &None::<Owner>, &[])
        })
    }

    fn run<T: DeserializeOwned>(&self, job: &Job, deadline: Duration) -> Result<T> {
        self.run_with_input(job, deadline, |_| Ok(()))
    }

    fn run_with_input<T: DeserializeOwned>(
        &self,
        job: &Job,
        deadline: Duration,
        send_input: impl FnOnce(&UnixStream) -> io::Result<()>,
    ) -> Result<T> {
        let job = serde_json::to_string(job).or_fail(FailureKind::Invalid, "launch the monitor")?;
        let (ours, theirs) = UnixStream::pair().context("make a socket")?;
        ours.set_read_timeout(Some(deadline)).context("set a deadline")?;
        ours.set_write_timeout(Some(DEADLINE)).context("set a deadline")?;
        let mut launcher = self.spawn(&job, theirs.into())?;
        // If the program stops listening, its answer says why.
        let _ = send_input(&ours);
        let answer = wire::receive::<Result<T>>(&ours, "the monitor");
        if answer.is_err() {
            let _ = launcher.kill();
        }
        // It has exited, or is about to: the work is done by a child that it leaves behind.
        let _ = launcher.wait();
        let died = || Failure::new(FailureKind::Other, "the monitor ended without an answer");
        answer?.ok_or_else(died)?.0
    }

    pub(super) fn spawn(&self, job: &str, socket: OwnedFd) -> Result<Child> {
        let mut command = Command::new(absolute(&self.0)?);
        command.arg0("staybox-monitor").arg(job).process_group(0);
        let is_needed = |name: &OsStr| VARIABLES.iter().any(|it| name.eq_ignore_ascii_case(it));
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_needed(name)));
        // It leaves the directory that these may start from.
        for name in ["SSL_CERT_DIR", "SSL_CERT_FILE"] {
            let Some(list) = std::env::var_os(name) else { continue };
            let paths = std::env::split_paths(&list).filter_map(|path| absolute(&path).ok());
            command.envs(std::env::join_paths(paths).map(|list| (name, list)));
        }
        command.stdin(socket).stdout(Stdio::null()).stderr(Stdio::null());
        wait_for("the monitor's program to be written", DEADLINE, || match command.spawn() {
            // A child of ours was forked while we wrote the file, and has it open until its exec.
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => Ok(None),
            other => other.map(Some).context(format_args!("run {}", self.0.display())),
        })
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).context(format_args!("find {}", path.display()))
}
