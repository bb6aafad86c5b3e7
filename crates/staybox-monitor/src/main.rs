//! The monitor as a program of its own, for this crate's tests. The library embeds another build.

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    return staybox_monitor::main();
    #[cfg(not(target_os = "linux"))]
    std::process::ExitCode::FAILURE
}
