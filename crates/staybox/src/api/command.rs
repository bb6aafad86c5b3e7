//! Commands: what to run in a sandbox, and how.

mod backstop;
mod child;
mod control;
mod output;

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

pub(super) use child::Detaching;
pub use child::{Child, Event};
pub use control::{Controller, Stdin};
pub use output::{Exit, Output};
use staybox_protocol::{self as wire, Program, Session, TerminalSize};

use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result, printable};

const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;
/// Linux passes a program no argument, and no `NAME=VALUE`, of this size.
const ARGUMENT_LIMIT: usize = 128 << 10;
const SESSION_NAME_LIMIT: usize = 1024;

impl Sandbox {
    /// A script for bash, or for sh if the image has no bash.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let out = sandbox.shell("grep -r TODO . | wc -l").output().await?;
    /// println!("{}", out.stdout_text());
    /// # Ok(()) }
    /// ```
    pub fn shell(&self, script: impl AsRef<OsStr>) -> Command {
        Command::new(self, Program::Script(bytes(script)))
    }

    /// A program and its exact arguments. No shell reads them, and the image needs none.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// let out = sandbox.command(["git", "commit", "-m", "it's $5"]).output().await?;
    /// assert!(out.exit.success());
    /// # Ok(()) }
    /// ```
    pub fn command(&self, argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        Command::new(self, Program::Argv(argv.into_iter().map(bytes).collect()))
    }

    /// A shell that reads its commands from a [piped stdin](Command::piped_stdin). Give it a
    /// [terminal](Command::terminal) for prompts and job control. The configured timeout does not
    /// apply to it.
    pub fn interactive_shell(&self) -> Command {
        Command::new(self, Program::Shell).piped_stdin().timeout(None)
    }
}

/// A command that has not been started.
///
/// It begins with the sandbox's settings for user, directory, variables and timeout, and with no
/// stdin. A bad value is reported when it is started. It runs at most once: if the sandbox is lost
/// meanwhile, that is an error, and the command is not sent again.
///
/// It is over when its main process exits. Processes that it left in the background live on.
#[derive(Clone)]
#[must_use = "a command does nothing until it is started"]
pub struct Command {
    sandbox: Sandbox,
    request: wire::Command,
    input: Option<Vec<u8>>,
    output_limit: usize,
    /// Whether the timeout was given to this command, and is not the configured one.
    has_own_timeout: bool,
}

impl Command {
    fn new(sandbox: &Sandbox, program: Program) -> Self {
        let settings = sandbox.settings();
        let mut request = wire::Command::new(program);
        let provisions = sandbox.provisions();
        let variables = provisions.variables.iter().chain(&settings.env);
        request.env = variables.map(|(name, it)| (bytes(name), bytes(it))).collect();
        request.timeout_millis = settings.timeout.map(millis);
        let (sandbox, output_limit) = (sandbox.clone(), DEFAULT_OUTPUT_LIMIT);
        Self { sandbox, request, input: None, output_limit, has_own_timeout: false }
    }

    /// Runs it as `NAME` or `UID`, with an optional `:GROUP` or `:GID`. `host` is the caller.
    pub fn user(mut self, user: impl AsRef<str>) -> Self {
        self.request.user = Some(self.sandbox.resolve_user(user.as_ref()));
        self
    }

    /// Starts it in this directory. A relative path begins where commands start by default.
    pub fn directory(mut self, path: impl AsRef<Path>) -> Self {
        let start = self.sandbox.settings().start_directory.clone().unwrap_or_default();
        self.request.directory = Some(bytes(start.join(path)));
        self
    }

    /// Sets a variable. The value travels with the command and is never stored, so it may be a
    /// secret.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.request.env.push((bytes(name), bytes(value)));
        self
    }

    /// Kills its whole process tree after this long; `None` lifts the configured timeout. A
    /// timeout is no error: see [`Exit::timed_out`].
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        (self.request.timeout_millis, self.has_own_timeout) = (timeout.into().map(millis), true);
        self
    }

    /// Gives it these bytes as its whole stdin. It need not read them.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        (self.request.stdin, self.input) = (true, Some(bytes.into()));
        self
    }

    /// Gives it a stdin that is written through [`Child::take_stdin`].
    pub fn piped_stdin(mut self) -> Self {
        (self.request.stdin, self.input) = (true, None);
        self
    }

    /// Sends its stderr to its stdout, which keeps the order between the two.
    pub fn merge_stderr(mut self) -> Self {
        self.request.merge_stderr = true;
        self
    }

    /// Runs it on a terminal of this size. All of its output then arrives as stdout.
    pub fn terminal(mut self, rows: u16, columns: u16) -> Self {
        self.request.terminal = Some(TerminalSize { rows, columns });
        self
    }

    /// Runs it in a shell session, which keeps the working directory, variables, functions and
    /// aliases from one command to the next, across processes and sleep. With sh alone it keeps the
    /// directory and the exports.
    ///
    /// The name is any text of up to 1,024 bytes. Only a script changes a session: other commands,
    /// and jobs, just start from it. The values given to [`env`](Self::env) are never saved.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// sandbox.shell("cd app && . venv/bin/activate").session("dev").output().await?;
    /// let out = sandbox.shell("pytest -q").session("dev").output().await?;
    /// assert_eq!(out.directory, Some("/workspace/app".into()));
    /// # Ok(()) }
    /// ```
    pub fn session(mut self, name: impl Into<String>) -> Self {
        let first_directory = self.sandbox.settings().start_directory.as_ref().map(bytes);
        self.request.session = Some(Session { name: name.into(), first_directory });
        self
    }

    /// The most bytes that [`output`](Self::output) keeps of stdout, and of stderr: the first half
    /// and the last. The default is 16 MiB.
    pub fn output_limit(mut self, bytes: usize) -> Self {
        self.output_limit = bytes;
        self
    }

    /// Runs it to its end, and collects its output. Dropping the future kills its process tree.
    ///
    /// # Errors
    ///
    /// If the sandbox fails, or has no such user or directory. A command that fails, times out or
    /// is not found is no error: see [`Output::exit`].
    pub async fn output(self) -> Result<Output> {
        self.spawn().await?.output().await
    }

    /// Starts it, for its output to be read as it comes, with no limit.
    ///
    /// ```no_run
    /// # async fn example(sandbox: staybox::Sandbox) -> staybox::Result<()> {
    /// use staybox::Event;
    ///
    /// let mut child = sandbox.shell("make test").merge_stderr().spawn().await?;
    /// while let Event::Stdout(bytes) = child.next().await? {
    ///     print!("{}", String::from_utf8_lossy(&bytes));
    /// }
    /// println!("status {}", child.wait().await?.code);
    /// # Ok(()) }
    /// ```
    pub async fn spawn(self) -> Result<Child> {
        Child::start(self.checked()?).await
    }

    /// The command as a job takes it, with its input.
    pub(super) fn into_job(self) -> Result<(Sandbox, wire::Command, Option<Vec<u8>>)> {
        let Self { sandbox, mut request, input, has_own_timeout, .. } = self.checked()?;
        request.timeout_millis = request.timeout_millis.filter(|_| has_own_timeout);
        Ok((sandbox, request, input))
    }

    /// The command as it is sent: with the remaining defaults filled in, and found to be sound.
    fn checked(mut self) -> Result<Self> {
        let request = &mut self.request;
        check(request)?;
        request.user = request.user.take().or_else(|| self.sandbox.command_user());
        // A session has a directory of its own.
        if request.directory.is_none() && request.session.is_none() {
            request.directory = self.sandbox.settings().start_directory.as_ref().map(bytes);
        }
        Ok(self)
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)
    }
}

fn millis(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

fn bytes(text: impl AsRef<OsStr>) -> Vec<u8> {
    text.as_ref().as_bytes().to_vec()
}

/// Refuses what no process can be given. No message quotes a value, which may be a secret.
fn check(request: &wire::Command) -> Result<()> {
    let invalid = |message: String, hint: &str| {
        Err(Error::new(ErrorKind::InvalidInput, message).with_hint(hint))
    };
    let passable = |what: &dyn fmt::Display, text: &[u8], limit: usize| {
        if text.contains(&0) {
            invalid(format!("{what} holds a NUL byte"), "pass binary data on stdin or in a file")
        } else if text.len() >= limit {
            invalid(format!("{what} is over 128 KiB"), "pass large data on stdin or in a file")
        } else {
            Ok(())
        }
    };
    match &request.program {
        Program::Argv(argv) if argv.first().is_none_or(Vec::is_empty) => {
            return invalid("the command is empty".into(), "the first argument names the program");
        }
        Program::Argv(argv) => {
            argv.iter().try_for_each(|it| passable(&"an argument", it, ARGUMENT_LIMIT))?;
        }
        Program::Script(script) => passable(&"the script", script, usize::MAX)?,
        Program::Shell => {}
    }
    if let Some(Session { name, .. }) = &request.session
        && !(1..=SESSION_NAME_LIMIT).contains(&name.len())
    {
        let what = if name.is_empty() { "empty" } else { "too long" };
        return invalid(
            format!("the session's name is {what}"),
            "use any text of 1 to 1,024 bytes",
        );
    }
    for (name, value) in &request.env {
        let before_value = name.split(|&byte| byte == b'=').next().unwrap_or_default();
        let shown = printable(&String::from_utf8_lossy(before_value));
        if name.is_empty() || name.contains(&b'=') || name.contains(&0) {
            let hint = "a name is not empty, and holds neither `=` nor NUL";
            return invalid(format!("the variable `{shown}` has a bad name"), hint);
        }
        let limit = ARGUMENT_LIMIT.saturating_sub(name.len() + 1);
        passable(&format_args!("the variable `{shown}`"), value, limit)?;
    }
    request.directory.iter().try_for_each(|it| passable(&"the directory", it, ARGUMENT_LIMIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(argv: &[&[u8]], env: &[(&str, &str)]) -> Option<String> {
        let mut request =
            wire::Command::new(Program::Argv(argv.iter().map(|it| it.to_vec()).collect()));
        request.env = env.iter().map(|(name, value)| (bytes(name), bytes(value))).collect();
        check(&request).err().map(|error| error.to_string())
    }

    #[test]
    fn arguments_that_no_process_can_take_are_refused() {
        assert_eq!(refusal(&[], &[]).unwrap(), "the command is empty");
        assert_eq!(refusal(&[b""], &[]).unwrap(), "the command is empty");
        assert_eq!(refusal(&[b"echo", b"a\0"], &[]).unwrap(), "an argument holds a NUL byte");
        let long = vec![b'x'; ARGUMENT_LIMIT];
        assert_eq!(refusal(&[b"echo", &long], &[]).unwrap(), "an argument is over 128 KiB");
        assert_eq!(refusal(&[b"echo", b"", b"\xff", &long[1..]], &[]), None);
    }

    #[test]
    fn a_bad_variable_is_named_without_its_value() {
        let of = |name, value| refusal(&[b"env"], &[(name, value)]);
        assert_eq!(of("KEY=secret", "").unwrap(), "the variable `KEY` has a bad name");
        assert_eq!(of("", "secret").unwrap(), "the variable `` has a bad name");
        assert_eq!(of("KEY", "secret\0").unwrap(), "the variable `KEY` holds a NUL byte");
        assert_eq!(of("odd.name", "a=b\n"), None);
    }
}
