//! `staybox completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::Command;
use crate::failure::{Outcome, SUCCESS};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  source <(staybox completions bash)
  staybox completions zsh > ~/.zfunc/_staybox
  staybox completions fish > ~/.config/fish/completions/staybox.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub(super) fn run(args: &Args) -> Outcome {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "staybox", &mut script);
    output::bytes(&script)?;
    Ok(SUCCESS)
}
