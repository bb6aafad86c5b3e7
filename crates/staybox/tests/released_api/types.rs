//! Each type's traits, fields and variants.

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::Serialize;
use staybox::*;
use tokio::io::{AsyncRead, AsyncWrite};

macro_rules! traits {
    ($([$($bound:tt)*]: $($type:ty),*;)*) => {$(
        const _: () = {
            const fn has<T: $($bound)*>() {}
            $(has::<$type>();)*
        };
    )*};
}

macro_rules! fields {
    ($($owner:ident { $($field:ident: $type:ty),* $(,)? })*) => {$($(
        const _: fn($owner) -> $type = |owner| owner.$field;
    )*)*};
}

macro_rules! variants {
    ($($owner:ident { $($variant:ident),* $(,)? })*) => {$($(
        const _: $owner = $owner::$variant;
    )*)*};
}

traits! {
    [Debug + Send + Unpin + 'static]: Transfer;
    [Debug + Send + Sync + Unpin + 'static]:
        Builder, Child, Command, Config, Controller, Error, FileReader, FileWriter, Forwarder, Job,
        Listing, LogReader, Logs, Manager, PortStream, Sandbox, Stdin;
    [UnwindSafe + RefUnwindSafe]: Controller, Forwarder, Stdin;
    [Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static]:
        Check, Copied, Entry, ErrorKind, Event, Exit, FileKind, Health, JobState, JobStatus, Log,
        LogChunk, Metadata, Notice, Output, Process, PullProgress, ReapOptions, ReapReport, Reaped,
        RemoveOptions, Removed, ResetOptions, Setting, State, Status, Transport;
    [Clone]: Builder, Command, Controller, Error, Job, Logs, Manager, Sandbox;
    [Copy]:
        Copied, ErrorKind, Exit, FileKind, Health, JobState, ReapOptions, RemoveOptions, Removed,
        ResetOptions, State, Transport;
    [Default]: Builder, Copied, ReapOptions, ReapReport, RemoveOptions, Removed, ResetOptions;
    [PartialEq]: Status;
    [Eq]:
        Check, Copied, Entry, ErrorKind, Event, Exit, FileKind, Health, JobState, JobStatus, Log,
        LogChunk, Metadata, Notice, Output, Process, PullProgress, ReapReport, Reaped, Removed,
        State, Transport;
    [Hash]: ErrorKind, FileKind, JobState, State, Transport;
    [Display]: JobState, Notice, Setting, State, Transport;
    [Serialize]:
        Check, Exit, Health, JobState, JobStatus, Process, ReapReport, Reaped, Removed, Setting,
        State, Status, Transport;
    [std::error::Error]: Error;
    [AsyncRead + AsyncWrite]: PortStream;
}

fields! {
    Check { name: String, health: Health, detail: String, hint: Option<String> }
    Copied { files: u64, bytes: u64, skipped: u64 }
    Entry { name: OsString, metadata: Metadata }
    Exit { code: i32, signal: Option<i32>, timed_out: bool, out_of_memory: bool }
    JobStatus {
        id: u64, command: String, user: String, state: JobState, exit: Option<Exit>,
        has_processes: bool, started_at: u64, finished_at: Option<u64>, log_start: u64,
        log_end: u64,
    }
    Log { offset: u64, bytes: Vec<u8>, dropped: u64, status: JobStatus }
    LogChunk { offset: u64, bytes: Vec<u8>, dropped: u64 }
    Metadata {
        kind: FileKind, size: u64, mode: u32, uid: u32, gid: u32, modified: SystemTime,
        link_target: Option<PathBuf>,
    }
    Output {
        exit: Exit, stdout: Vec<u8>, stderr: Vec<u8>, stdout_dropped: u64, stderr_dropped: u64,
        directory: Option<PathBuf>,
    }
    Process {
        pid: u32, parent: u32, user: String, age_seconds: u64, cpu_millis: u64, memory_bytes: u64,
        command: String,
    }
    PullProgress { image: String, done_bytes: u64, total_bytes: u64, finished: bool }
    ReapReport { removed: Vec<Reaped>, kept: Vec<Reaped> }
    Reaped { name: String, profile: String, task: String, reason: String, failed: bool }
    Removed { container: bool, workspace: bool }
    Setting { key: &'static str, origin: String, description: &'static str }
    Status {
        name: String, id: Option<String>, owner: String, profile: String, task: String,
        state: State, reason: String, next_open: String, persistent: bool, image: Option<String>,
        network: Option<String>, user: Option<String>, mounts: Vec<String>, cpus: Option<f64>,
        memory_bytes: Option<u64>, pids: Option<u64>, transport: Option<Transport>,
        age_seconds: Option<u64>, idle_seconds: Option<u64>, kept_awake_by: Vec<String>,
        sleeps_in_seconds: Option<u64>, swept_in_seconds: Option<u64>,
    }
}

variants! {
    ErrorKind {
        InvalidInput, EngineUnreachable, Engine, Unsupported, Image, TimedOut, Drift, Busy, Lost,
        Protocol, Closed, NotFound, PermissionDenied, IsADirectory, NotADirectory,
        ConnectionRefused, Io,
    }
    FileKind { File, Directory, Symlink, Special }
    Health { Ok, Warning, Error }
    JobState { Running, Exited, Killed, Interrupted }
    State { Running, Paused, Asleep, Orphaned, Removed }
    Transport { Link, Bridge }
}

const _: [fn(String) -> Notice; 2] = [Notice::Warning, Notice::Replaced];
const _: fn(PullProgress) -> Notice = Notice::Pull;
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(Result<u8, ()>) -> std::result::Result<u8, ()> = |result| result;

/// Programs match it with no wildcard, so it can gain no variant.
fn event(event: Event) -> std::result::Result<Vec<u8>, Exit> {
    match event {
        Event::Stdout(bytes) | Event::Stderr(bytes) => Ok(bytes),
        Event::Exit(exit) => Err(exit),
    }
}
