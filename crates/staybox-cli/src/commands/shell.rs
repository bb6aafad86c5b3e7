//! `staybox shell`

use std::io::IsTerminal;
use std::path::PathBuf;

use staybox::Command;

use crate::attach::{self, Attachment};
use crate::failure::Outcome;
use crate::options::SandboxOptions;

const EXAMPLES: &str = "\
Examples:
  staybox shell --task fix-login       Look around in an agent's sandbox
  staybox shell --here                 A sandbox for this repository
  staybox shell -u root                As another user

Leaving the shell does not stop the sandbox.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Start in this directory [default: /workspace]
    #[arg(short, long, value_name = "DIR")]
    workdir: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    let sandbox = args.sandbox.builder_to_use().open().await?;
    // A timeout in the settings is meant for commands. One given here is meant for this shell.
    let timeout = args.sandbox.timeout.as_deref().map(staybox::parse_duration).transpose()?;
    let shell = sandbox.interactive_shell().timeout(timeout.filter(|it| !it.is_zero()));
    let shell = args.workdir.iter().fold(shell, Command::directory);
    let how = Attachment { stdin: true, terminal: std::io::stdin().is_terminal(), json: false };
    attach::run(&sandbox, shell, how).await
}
