//! Runs programs, and never waits for one for ever.

use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process};

use super::patience;

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// Negative if a signal ended the program itself.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Stdout exactly.
    pub bytes: Vec<u8>,
}

/// Ways to run a [`Command`].
pub trait Run {
    /// Starts it, with all three streams piped.
    fn start(&mut self) -> Running;

    /// Runs it to its end, with an empty stdin.
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        self.start().finish()
    }

    /// Runs it to its end, with this on its stdin.
    #[track_caller]
    fn outcome_given(&mut self, input: impl Into<Vec<u8>>) -> Outcome {
        let (mut running, input) = (self.start(), input.into());
        let mut stdin = running.stdin.take().unwrap();
        std::thread::spawn(move || stdin.write_all(&input));
        running.finish()
    }

    /// It must succeed. Gives its stdout, without the white space at the end.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let outcome = self.outcome();
        assert_eq!(outcome.code, 0, "{outcome:#?}");
        outcome.stdout.trim_end().to_owned()
    }

    /// It must succeed, and print JSON.
    #[track_caller]
    fn json(&mut self) -> serde_json::Value {
        let text = self.succeeds();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// It must fail as staybox itself does, with 125. Gives its stderr.
    #[track_caller]
    fn refuses(&mut self) -> String {
        let outcome = self.outcome();
        assert_eq!(outcome.code, 125, "{outcome:#?}");
        outcome.stderr
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Running {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = self.get_program().to_owned();
        Running(Some(self.spawn().unwrap_or_else(|why| panic!("cannot run {program:?}: {why}"))))
    }
}

/// A child that is killed if it is dropped.
pub struct Running(Option<Child>);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self), signal).unwrap();
    }

    /// The next line of its stdout, without the newline. What follows is left unread.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut stdout = self.stdout.take().unwrap();
        let (line, stdout) = in_time(Pid::from_child(self), move || {
            let (mut line, mut byte) = (Vec::new(), [0]);
            while std::io::Read::read_exact(&mut stdout, &mut byte).is_ok() && byte != *b"\n" {
                line.extend(byte);
            }
            (line, stdout)
        });
        self.stdout = Some(stdout);
        String::from_utf8_lossy(&line).into_owned()
    }

    /// Closes its stdin, and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let child = self.0.take().unwrap();
        let output = in_time(Pid::from_child(&child), || child.wait_with_output()).unwrap();
        Outcome {
            code: output.status.code().unwrap_or_else(|| -output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            bytes: output.stdout,
        }
    }
}

#[track_caller]
fn in_time<T: Send + 'static>(child: Pid, wait: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(wait()));
    let Ok(result) = receiver.recv_timeout(patience()) else {
        let _ = kill_process(child, Signal::KILL);
        panic!("the program hangs");
    };
    result
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        self.0.as_ref().unwrap()
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
