//! `staybox run`

use std::ffi::OsString;
use std::path::PathBuf;

use staybox::{Command, Sandbox};

use crate::attach::{self, Attachment};
use crate::failure::Outcome;
use crate::options::SandboxOptions;

const EXAMPLES: &str = "\
Examples:
  staybox run python3 -V                         Exact arguments
  staybox run -c 'pip install flask && ls'       A script
  staybox run -c 'python3 -m http.server &'      The server lives on
  staybox run --session dev -c 'cd src'          The next call in `dev` starts in src
  staybox run --timeout 5m --json -c pytest      The result as one JSON object
  git diff | staybox run patch -p1               Standard input is forwarded
  staybox run -t top                             On a terminal

It exits with the command's own status: 124 after the timeout, 126 or 127 if the command cannot be
launched, 128+N after signal N. If staybox itself fails, it exits with 125.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    invocation: Invocation,
    /// Give the command no standard input
    #[arg(short, long)]
    no_stdin: bool,
    /// Run the command on a terminal
    #[arg(short, long)]
    tty: bool,
    /// Collect the output, and print it with the status as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

// What to run, and where.
#[derive(clap::Args)]
pub(super) struct Invocation {
    /// The program and its exact arguments; staybox's options must come before them
    #[arg(required_unless_present = "script", trailing_var_arg = true)]
    argv: Vec<OsString>,
    /// Run a script in bash, or in sh if the image has no bash
    #[arg(short = 'c', long, conflicts_with = "argv", allow_hyphen_values = true)]
    script: Option<OsString>,
    /// Start in this directory [default: /workspace]
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Keep the directory, exports and functions between calls that give this name
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
}

impl Invocation {
    pub(super) fn command(&self, sandbox: &Sandbox) -> Command {
        let command = match &self.script {
            Some(script) => sandbox.shell(script),
            None => sandbox.command(&self.argv),
        };
        let command = self.workdir.iter().fold(command, Command::directory);
        self.session.iter().fold(command, Command::session)
    }
}

pub(super) async fn run(args: Args) -> Outcome {
    let sandbox = args.sandbox.builder_to_use().open().await?;
    let how = Attachment { stdin: !args.no_stdin, terminal: args.tty, json: args.json };
    attach::run(&sandbox, args.invocation.command(&sandbox), how).await
}
