//! PID 1 of a staybox sandbox.

/// Runs the guest.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
