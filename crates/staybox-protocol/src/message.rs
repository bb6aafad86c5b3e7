//! What is asked and answered on a stream.

mod caller;
mod command;
mod file;
mod gateway;
mod job;
mod status;

pub use caller::*;
pub use command::*;
pub use file::*;
pub use gateway::*;
pub use job::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use status::*;

use crate::frame::WireError;

/// What the host opens a stream for. Any request can end in [`Reply::Failed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Runs a command. Data from the host is its stdin. The guest answers with
    /// [`Reply::Started`], the output, and [`Reply::Exited`].
    Run(Command),
    /// Answered by [`Reply::Status`].
    Status,
    /// Answered by a [`Reply::Process`] for each process, then [`Reply::Done`].
    Processes,
    /// Asks the guest to stop in order. It answers [`Reply::Done`] and exits with status 0,
    /// greeting nobody in between, or it fails with [`FailureKind::Busy`].
    Stop(StopWhen),
    /// Asks the guest to fetch a listening socket from the handoff socket. Answered by
    /// [`Reply::Done`] once it listens there, in place of any earlier link.
    Link,
    /// Works with background jobs.
    Job(JobRequest),
    /// Works with files.
    File(FileRequest),
    /// Connects to this TCP port on the sandbox's loopback. Answered by [`Reply::Started`]; then
    /// data flows both ways, and an end of data is a half-close.
    Connect(u16),
    /// Any other request, done as this caller would have it. Since version 2.
    For(Caller, Box<Request>),
    /// Serves the sandbox's gateway. Since version 3.
    Gateway(GatewayRequest),
    /// Holds every process still, and keeps commands and file operations waiting, from
    /// [`Reply::Started`] until the end of the host's data, which [`Reply::Done`] answers. It fails
    /// if the host sends no data for [`FREEZE_LEASE`](crate::FREEZE_LEASE). Since version 3.
    Freeze,
}

/// How long a [`Request::Freeze`] outlasts its host's last sign of life. A call waits longer.
pub const FREEZE_LEASE: std::time::Duration = std::time::Duration::from_secs(15);

/// The condition of a [`Request::Stop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopWhen {
    /// The test for sleep, without its wait: no other client, and no process.
    Unused,
    /// No other connection has a command in the foreground.
    NoCommands,
}

/// What the guest says on a stream, besides data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The request succeeded, and is over.
    Done,
    /// The request failed, and is over.
    Failed(Failure),
    /// The command is running, or the connection is made.
    Started,
    /// The command is over, and all of its output has been sent.
    Exited(Exit),
    /// Something that the user should hear of, although the request goes on.
    Notice(String),
    /// What keeps the sandbox awake.
    Status(Activity),
    /// One process.
    Process(ProcessInfo),
    /// The answer to a [`JobRequest`].
    Job(JobReply),
    /// The answer to a [`FileRequest`].
    File(FileReply),
    /// The working directory in which a command leaves its session. It precedes [`Reply::Exited`].
    Directory(Vec<u8>),
    /// Where the connection of a [`GatewayRequest::Accept`] was meant to go.
    Destination(Endpoint),
}

/// What the host tells a running command. It overtakes stdin that the command has not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    /// Sends this signal (Linux's numbering) to the command's process group. After a short
    /// grace the whole tree is killed; for `INT`, as soon as the main process exits.
    Interrupt(i32),
    /// Kills the whole tree now. Unlike closing the stream, this still delivers the output so
    /// far and the exit status.
    Kill,
    /// Resizes the command's terminal.
    Resize(TerminalSize),
    /// Makes the command a job. After the output so far comes [`JobReply::Status`], which ends the
    /// request, or [`JobReply::NotDetached`], unless the command ends first. Since version 2.
    Detach(Detach),
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What a program can act on.
    pub kind: FailureKind,
    /// One line for a person, naming what failed.
    pub message: String,
}

impl Failure {
    /// How the message ends if the sandbox can start no process. A new kind would be no use: an
    /// older host could not decode it.
    pub const NO_PROCESSES: &str = "the sandbox is at its limit of processes";
    /// How it ends if the guest can open no file.
    pub const NO_DESCRIPTORS: &str = "Too many open files";

    /// A failure of this kind.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The kinds of [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// None of the others.
    Other,
    /// The request is from a newer protocol.
    Unsupported,
    /// The request makes no sense here: an unknown user, say.
    Invalid,
    /// The sandbox is in use.
    Busy,
    /// No such file, directory or job.
    NotFound,
    /// The sandbox's user may not do that.
    PermissionDenied,
    /// A file was expected.
    IsADirectory,
    /// A directory was expected.
    NotADirectory,
    /// Nothing listens on the port.
    ConnectionRefused,
}

/// The bytes of a message.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages hold nothing that postcard cannot encode")
}

/// The bytes of a message that is known to fit, and then zeroes. It does not allocate.
pub fn encode_padded<const SIZE: usize>(message: &impl Serialize) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    postcard::to_slice(message, &mut bytes).expect("the message fits");
    bytes
}

/// The message in these bytes.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, WireError> {
    postcard::from_bytes(bytes).map_err(|_| WireError::Violation("a message cannot be decoded"))
}
