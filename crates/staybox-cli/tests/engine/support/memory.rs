//! How much memory a process uses, given its `/proc/PID/status`.
//!
//! Pages of its program and libraries are left out: they are shared, and how many of them are
//! mapped depends on the state of the page cache.

/// A figure in KiB. A process that has exited has none.
fn figure(status: &str, name: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    line.trim_end_matches("kB").trim().parse().ok()
}

pub fn current_kib(status: &str) -> Option<u64> {
    figure(status, "RssAnon")
}

/// The most that it has had.
pub fn peak_kib(status: &str) -> Option<u64> {
    Some(figure(status, "VmHWM")?.saturating_sub(figure(status, "RssFile")?))
}

pub fn status_of(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap()
}
