//! How much memory a process uses, given its `/proc/PID/status`.
//!
//! Pages of its program and libraries are left out: they are shared, and how many of them are
//! mapped depends on the state of the page cache.

/// Without this variable glibc maps 64 MiB for each thread, which spoils [`peak_kib`]'s second bound.
pub const ONE_ARENA: [(&str, &str); 1] = [("MALLOC_ARENA_MAX", "1")];

/// A figure in KiB. A process that has exited has none.
fn figure(status: &str, name: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    line.trim_end_matches("kB").trim().parse().ok()
}

pub fn current_kib(status: &str) -> Option<u64> {
    figure(status, "RssAnon")
}

/// The lower of two bounds on the most that it has had. The resident one is too high once the kernel
/// has reclaimed pages of the program; the mapped one is not.
pub fn peak_kib(status: &str) -> Option<u64> {
    let kib = |name| figure(status, name);
    let resident = kib("VmHWM")?.saturating_sub(kib("RssFile")?);
    let mapped = kib("VmPeak")? - kib("VmSize")? + kib("VmData")? + kib("VmStk")?;
    Some(resident.min(mapped))
}

pub fn status_of(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap()
}
