//! The `staybox` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(staybox_cli::main(std::env::args_os()))
}

/// The progress bar calls this, and nothing else of glibc's `libm`, which every start would load.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
// SAFETY: it has the signature and the meaning of C's function of that name.
#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}
