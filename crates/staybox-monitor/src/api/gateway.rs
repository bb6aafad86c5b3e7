//! The gateway of a sandbox that has rules, on any engine: a monitor that does nothing else.
//!
//! It answers one request on each connection to its socket. Like the sandbox, it outlives its client,
//! so later versions must still understand these.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use staybox_gateway::{Record, Rules};

use super::failure::{Failure, FailureKind, Result};
use super::wire;

pub(crate) const SOCKET: &str = "gateway.sock";
/// More than a gateway waits for its guest.
const DEADLINE: Duration = Duration::from_secs(15);

/// What a gateway works for. It has no `Debug`, since it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Served {
    /// The engine's id of the container.
    pub container: String,
    /// The boot number of its guest.
    pub boot: u64,
    /// What it may reach.
    pub rules: Rules,
    /// Those values of its secrets that the client has.
    pub values: BTreeMap<String, String>,
}

/// All that is needed to start a gateway, besides a connection to the guest.
#[derive(Serialize, Deserialize)]
pub struct GatewayOrder {
    /// What it is to work for.
    pub served: Served,
    /// The private directory in which it listens.
    pub directory: PathBuf,
    /// The directory that the sandbox mounts, if the connection is a link.
    pub shared: Option<PathBuf>,
    /// Whether the connection is an exec's, whose output Docker frames.
    pub is_framed: bool,
    /// Whether the sandbox's network is [`Redirected`](super::Network::Redirected).
    pub is_redirected: bool,
}

/// What a gateway makes of a client's view.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refreshed {
    /// It is the same. These secrets have no value.
    Agreed(Vec<String>),
    /// It works for that guest, under other rules.
    OtherRules,
    /// It works for another guest, or there is no gateway.
    Absent,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Refresh { served: Served, changes_rules: bool },
    Records { container: String, since: SystemTime },
    Quit,
}

/// The gateway that listens in this directory, if one does.
#[derive(Clone, Debug)]
pub struct Gateway(pub PathBuf);

impl Gateway {
    /// A file in the directory, which the client makes, and sends open for writing with each request.
    /// A socket can be reached even through a read-only mount, by any sandbox that has one.
    pub const PROOF: &str = "gateway.lock";

    /// Gives it the values, and with `changes_rules` the rules too, if it works for that guest.
    pub fn refresh(&self, served: Served, changes_rules: bool) -> Result<Refreshed> {
        Ok(self.request(&Request::Refresh { served, changes_rules })?.unwrap_or(Refreshed::Absent))
    }

    /// Where the sandbox has tried to go since then, the newest first. `None` if it has no gateway.
    pub fn records(&self, container: String, since: SystemTime) -> Result<Option<Vec<Record>>> {
        Ok(self.request(&Request::Records { container, since })?.flatten())
    }

    /// Ends it, if it answers.
    pub fn quit(&self) {
        let _ = self.request::<()>(&Request::Quit);
    }

    fn request<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>> {
        let Ok(connection) = self.send(request) else { return Ok(None) };
        match wire::receive::<Result<T>>(&connection, "the gateway") {
            Ok(answer) => answer.map(|(outcome, _)| outcome).transpose(),
            Err(failure) if failure.kind == FailureKind::Timeout => Err(Failure {
                hint: Some(
                    "`staybox stop` the sandbox, and the next command starts another".into(),
                ),
                ..failure
            }),
            Err(failure) => Err(failure),
        }
    }

    fn send(&self, request: &Request) -> io::Result<UnixStream> {
        let directory = File::open(&self.0)?;
        let connection = UnixStream::connect(wire::path_of(&directory).join(SOCKET))?;
        connection.set_read_timeout(Some(DEADLINE))?;
        connection.set_write_timeout(Some(DEADLINE))?;
        let proof = File::options().write(true).open(self.0.join(Self::PROOF))?;
        wire::send(&connection, request, &[proof.as_fd()])?;
        Ok(connection)
    }
}
