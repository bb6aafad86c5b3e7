//! Commands, before and while they run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use staybox::{Controller, Event};

use crate::convert::{Failure, Outcome, Output, Seconds, within};
use crate::job::Job;
use crate::operation::Operation;
use crate::runtime::{Local, lock};
use crate::sandbox::Sandbox;
use crate::slot::Slot;
use crate::streams::{Sink, Writer};

#[derive(FromPyObject)]
enum Program {
    Script(OsString),
    Argv(Vec<PathBuf>),
}

/// It can be started once.
#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Command(Local<Mutex<Option<staybox::Command>>>);

impl Command {
    fn take(&self) -> Outcome<staybox::Command> {
        lock(self.0.get()?).take().ok_or(Failure::Closed)
    }
}

#[pymethods]
impl Command {
    #[new]
    #[pyo3(signature = (
        sandbox, program, *, stdin=None, pipe_stdin=false, cwd=None, env=Vec::new(), user=None,
        timeout=None, session=None, merge_stderr=false, terminal=None, output_limit=None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn new(
        sandbox: &Sandbox,
        program: Option<Program>,
        stdin: Option<PyBackedBytes>,
        pipe_stdin: bool,
        cwd: Option<PathBuf>,
        env: Vec<(OsString, OsString)>,
        user: Option<&str>,
        timeout: Option<Seconds>,
        session: Option<&str>,
        merge_stderr: bool,
        terminal: Option<(u16, u16)>,
        output_limit: Option<usize>,
    ) -> PyResult<Self> {
        let sandbox = sandbox.get()?;
        let mut command = match program {
            Some(Program::Script(script)) => sandbox.shell(script),
            Some(Program::Argv(argv)) => sandbox.command(argv),
            None => sandbox.interactive_shell(),
        };
        command = env.into_iter().fold(command, |it, (name, value)| it.env(name, value));
        command = stdin.iter().fold(command, |it, bytes| it.stdin(&**bytes));
        command = cwd.into_iter().fold(command, staybox::Command::directory);
        command = user.into_iter().fold(command, staybox::Command::user);
        command = timeout.into_iter().fold(command, |it, limit| it.timeout(limit.finite()));
        command = session.into_iter().fold(command, staybox::Command::session);
        command = terminal.into_iter().fold(command, |it, size| it.terminal(size.0, size.1));
        command = output_limit.into_iter().fold(command, staybox::Command::output_limit);
        if pipe_stdin {
            command = command.piped_stdin();
        }
        if merge_stderr {
            command = command.merge_stderr();
        }
        Ok(Self(Local::new(Mutex::new(Some(command)))))
    }

    fn output(&self) -> PyResult<Operation> {
        let command = self.take()?;
        Operation::start(async { Ok(Output::from(command.output().await?)) })
    }

    fn spawn(&self) -> PyResult<Operation> {
        let command = self.take()?;
        Operation::start(async {
            let mut child = command.spawn().await?;
            let stdin = child.take_stdin().map(|stdin| Sink::new(Writer::Stdin(stdin)));
            let controller = Local::new(child.controller());
            let reading = Reading { streamed: Some(child), collected: None };
            Ok((Child { reading: Slot::new(reading), controller }, stdin))
        })
    }

    fn start_job(&self) -> PyResult<Operation> {
        let command = self.take()?;
        Operation::start(async { Ok(Job::new(command.start_job().await?)) })
    }
}

/// Output is streamed until the first wait, and collected from then on.
struct Reading {
    streamed: Option<staybox::Child>,
    collected: Option<Shared<BoxFuture<'static, staybox::Result<staybox::Output>>>>,
}

#[pyclass(frozen, module = "staybox._native")]
pub(crate) struct Child {
    reading: Slot<Reading>,
    controller: Local<Controller>,
}

#[pymethods]
impl Child {
    /// The next output and its stream's name, or `None` at the end. A timeout loses nothing.
    fn next(&self, timeout: Option<Seconds>) -> PyResult<Operation> {
        let next = self.reading.with(|mut reading| async move {
            let Some(child) = &mut reading.streamed else { return Ok(None) };
            Ok(match child.next().await? {
                Event::Stdout(bytes) => Some(("stdout", bytes)),
                Event::Stderr(bytes) => Some(("stderr", bytes)),
                Event::Exit(_) => None,
            })
        })?;
        Operation::start(within(timeout, next))
    }

    /// Its end, and the output that was not streamed. A timeout loses nothing.
    fn wait(&self, timeout: Option<Seconds>) -> PyResult<Operation> {
        let collected = self.reading.with(|mut reading| async move {
            if let Some(child) = reading.streamed.take() {
                reading.collected = Some(child.output().boxed().shared());
            }
            reading.collected.clone().ok_or(Failure::Closed)
        })?;
        Operation::start(within(timeout, async { Ok(Output::from(collected.await?.await?)) }))
    }

    fn terminate(&self, signal: i32) -> PyResult<()> {
        self.controller.get()?.terminate(signal);
        Ok(())
    }

    /// In a forked child it does nothing, as that child's way out of a `with` block must.
    fn kill(&self) {
        self.controller.get().into_iter().for_each(Controller::kill);
    }

    fn resize(&self, rows: u16, columns: u16) -> PyResult<()> {
        self.controller.get()?.resize(rows, columns);
        Ok(())
    }

    fn close(&self) -> PyResult<Operation> {
        self.kill();
        self.reading.close()
    }
}
