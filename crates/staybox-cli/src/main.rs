//! The `staybox` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(staybox_cli::main(std::env::args_os()))
}
