//! Each function, called from one that has its released signature.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::time::Duration;

use staybox::*;

macro_rules! functions {
    ($($owner:ident::$name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        const _: () = {
            fn released($($argument: $type),*) $(-> $result)? {
                $owner::$name($($argument),*)
            }
        };
    )*};
}

/// Each future is `Send` too, given the value after `=` for a generic argument.
macro_rules! async_functions {
    ($(
        $owner:ident::$name:ident($($argument:ident: $type:ty $(= $sample:expr)?),*) -> $result:ty;
    )*) => {$(
        const _: () = {
            async fn released($($argument: $type),*) -> $result {
                $owner::$name($($argument),*).await
            }
            fn can_be_spawned($($argument: $type),*) {
                $($(let $argument = $sample;)?)*
                let _: &dyn Send = &$owner::$name($($argument),*);
            }
        };
    )*};
}

functions! {
    Builder::task(this: Builder, name: impl Into<String>) -> Builder;
    Builder::profile(this: Builder, name: impl Into<String>) -> Builder;
    Builder::owner(this: Builder, name: impl Into<String>) -> Builder;
    Builder::engine(this: Builder, engine: impl Into<String>) -> Builder;
    Builder::image(this: Builder, image: impl Into<String>) -> Builder;
    Builder::network(this: Builder, network: impl Into<String>) -> Builder;
    Builder::user(this: Builder, user: impl Into<String>) -> Builder;
    Builder::command_user(this: Builder, user: impl Into<String>) -> Builder;
    Builder::mount(this: Builder, mount: impl Into<String>) -> Builder;
    Builder::env(this: Builder, name: impl Into<OsString>, value: impl Into<OsString>) -> Builder;
    Builder::forward_env(this: Builder, name: impl Into<OsString>) -> Builder;
    Builder::env_file(this: Builder, path: impl Into<PathBuf>) -> Builder;
    Builder::cpus(this: Builder, cpus: f64) -> Builder;
    Builder::memory(this: Builder, bytes: u64) -> Builder;
    Builder::pids(this: Builder, count: u64) -> Builder;
    Builder::timeout(this: Builder, timeout: Duration) -> Builder;
    Builder::default_timeout(this: Builder, timeout: Duration) -> Builder;
    Builder::ephemeral(this: Builder, on: bool) -> Builder;
    Builder::hermes(this: Builder, on: bool) -> Builder;
    Builder::here(this: Builder) -> Builder;
    Builder::home(this: Builder, path: impl Into<PathBuf>) -> Builder;
    Builder::on_notice(this: Builder, call: impl Fn(Notice) + Send + Sync + 'static) -> Builder;
    Builder::set(this: Builder, key: impl Into<String>, value: impl Into<String>) -> Builder;
    Builder::configure(this: Builder, key: impl Into<String>, value: impl Into<String>) -> Builder;
    Builder::manager(this: &Builder) -> Result<Manager>;
    Builder::config(this: &Builder) -> Config;

    Sandbox::builder() -> Builder;
    Sandbox::name(this: &Sandbox) -> String;
    Sandbox::id(this: &Sandbox) -> Option<String>;
    Sandbox::is_persistent(this: &Sandbox) -> bool;
    Sandbox::shell(this: &Sandbox, script: impl AsRef<OsStr>) -> Command;
    Sandbox::command(this: &Sandbox, argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command;
    Sandbox::interactive_shell(this: &Sandbox) -> Command;
    Sandbox::job(this: &Sandbox, id: u64) -> Job;
    Sandbox::copy_in(this: &Sandbox, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Transfer;
    Sandbox::copy_out(this: &Sandbox, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Transfer;

    Command::user(this: Command, user: impl AsRef<str>) -> Command;
    Command::directory(this: Command, path: impl AsRef<Path>) -> Command;
    Command::env(this: Command, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Command;
    Command::timeout(this: Command, timeout: impl Into<Option<Duration>>) -> Command;
    Command::stdin(this: Command, bytes: impl Into<Vec<u8>>) -> Command;
    Command::piped_stdin(this: Command) -> Command;
    Command::merge_stderr(this: Command) -> Command;
    Command::terminal(this: Command, rows: u16, columns: u16) -> Command;
    Command::session(this: Command, name: impl Into<String>) -> Command;
    Command::output_limit(this: Command, bytes: usize) -> Command;
    Child::take_stdin(this: &mut Child) -> Option<Stdin>;
    Child::controller(this: &Child) -> Controller;
    Child::directory(this: &Child) -> Option<&Path>;
    Controller::interrupt(this: &Controller);
    Controller::terminate(this: &Controller, signal: i32);
    Controller::kill(this: &Controller);
    Controller::resize(this: &Controller, rows: u16, columns: u16);
    Stdin::close(this: Stdin);
    Exit::success(this: &Exit) -> bool;
    Output::stdout_text(this: &Output) -> Cow<'_, str>;
    Output::stderr_text(this: &Output) -> Cow<'_, str>;

    Job::id(this: &Job) -> u64;
    Job::logs(this: &Job) -> Logs;
    Logs::offset(this: Logs, offset: u64) -> Logs;
    Logs::tail(this: Logs, lines: u64) -> Logs;
    Logs::newest(this: Logs, bytes: u64) -> Logs;
    Logs::limit(this: Logs, bytes: u64) -> Logs;
    Logs::follow(this: Logs) -> Logs;
    Log::next_offset(this: &Log) -> u64;
    Log::text(this: &Log) -> Cow<'_, str>;

    Transfer::follow_link(this: Transfer, follow: bool) -> Transfer;
    Transfer::on_progress(this: Transfer, call: impl FnMut(Copied) + Send + 'static) -> Transfer;
    FileReader::metadata(this: &FileReader) -> &Metadata;
    Forwarder::local_addr(this: &Forwarder) -> SocketAddr;

    Manager::task(this: &Manager) -> &str;
    RemoveOptions::force(this: RemoveOptions, on: bool) -> RemoveOptions;
    RemoveOptions::purge(this: RemoveOptions, on: bool) -> RemoveOptions;
    ResetOptions::force(this: ResetOptions, on: bool) -> ResetOptions;
    ResetOptions::purge(this: ResetOptions, on: bool) -> ResetOptions;
    ResetOptions::pull(this: ResetOptions, on: bool) -> ResetOptions;
    ReapOptions::max_age(this: ReapOptions, age: Duration) -> ReapOptions;
    ReapOptions::dry_run(this: ReapOptions, on: bool) -> ReapOptions;
    ReapOptions::all_profiles(this: ReapOptions, on: bool) -> ReapOptions;

    Config::list(this: &Config) -> Result<Vec<Setting>>;
    Config::get(this: &Config, key: &str) -> Result<Setting>;
    Config::set(this: &Config, key: &str, value: &str) -> Result<()>;
    Config::unset(this: &Config, key: &str) -> Result<bool>;
    Config::path(this: &Config) -> Result<PathBuf>;
    staybox::parse_duration(text: &str) -> Result<Duration>;
    Error::kind(this: &Error) -> ErrorKind;
    Error::hint(this: &Error) -> Option<&str>;
}

async_functions! {
    Builder::open(this: &Builder) -> Result<Sandbox>;
    Sandbox::status(this: &Sandbox) -> Result<Status>;
    Sandbox::close(this: &Sandbox) -> Result<()>;
    Sandbox::remove(this: &Sandbox) -> Result<()>;
    Sandbox::jobs(this: &Sandbox) -> Result<Vec<JobStatus>>;
    Sandbox::stat(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<Metadata>;
    Sandbox::stat_link(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<Metadata>;
    Sandbox::remove_file(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<()>;
    Sandbox::remove_tree(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<()>;
    Sandbox::list_directory(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<Listing>;
    Sandbox::read_file(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<Vec<u8>>;
    Sandbox::open_file(this: &Sandbox, path: impl AsRef<Path> = "", range: impl RangeBounds<u64> = ..)
        -> Result<FileReader>;
    Sandbox::write_file(this: &Sandbox, path: impl AsRef<Path> = "", content: impl AsRef<[u8]> = "")
        -> Result<()>;
    Sandbox::create_file(this: &Sandbox, path: impl AsRef<Path> = "") -> Result<FileWriter>;
    Sandbox::connect(this: &Sandbox, port: u16) -> Result<PortStream>;
    Sandbox::forward(this: &Sandbox, local_port: u16, port: u16) -> Result<Forwarder>;

    Command::output(this: Command) -> Result<Output>;
    Command::spawn(this: Command) -> Result<Child>;
    Command::start_job(this: Command) -> Result<Job>;
    Child::next(this: &mut Child) -> Result<Event>;
    Child::wait(this: &mut Child) -> Result<Exit>;
    Child::output(this: Child) -> Result<Output>;
    Stdin::write(this: &mut Stdin, bytes: impl Into<Vec<u8>> = "") -> Result<()>;

    Job::status(this: &Job) -> Result<JobStatus>;
    Job::wait(this: &Job, limit: impl Into<Option<Duration>> = None) -> Result<JobStatus>;
    Job::kill(this: &Job) -> Result<JobStatus>;
    Job::write_stdin(this: &Job, bytes: impl Into<Vec<u8>> = "") -> Result<()>;
    Job::close_stdin(this: &Job) -> Result<()>;
    Logs::read(this: Logs) -> Result<Log>;
    Logs::open(this: Logs) -> Result<LogReader>;
    LogReader::next(this: &mut LogReader) -> Result<Option<LogChunk>>;

    Transfer::run(this: Transfer) -> Result<Copied>;
    Listing::next(this: &mut Listing) -> Result<Option<Entry>>;
    Listing::collect(this: Listing) -> Result<Vec<Entry>>;
    FileReader::chunk(this: &mut FileReader) -> Result<Option<Vec<u8>>>;
    FileWriter::write(this: &mut FileWriter, bytes: impl AsRef<[u8]> = "") -> Result<()>;
    FileWriter::commit(this: FileWriter) -> Result<()>;

    Manager::list(this: &Manager, all_profiles: bool) -> Result<Vec<Status>>;
    Manager::status(this: &Manager) -> Result<Option<Status>>;
    Manager::processes(this: &Manager) -> Result<Vec<Process>>;
    Manager::doctor(this: &Manager) -> Vec<Check>;
    Manager::stop(this: &Manager, force: bool) -> Result<Option<State>>;
    Manager::remove(this: &Manager, options: RemoveOptions) -> Result<Removed>;
    Manager::reset(this: &Manager, options: ResetOptions) -> Result<Sandbox>;
    Manager::reap(this: &Manager, options: ReapOptions) -> Result<ReapReport>;
    staybox::wait_for_cleanup(timeout: Duration) -> bool;
}
