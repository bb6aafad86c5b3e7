//! The guest's own memory, and the kernel's kills for lack of the sandbox's.

use std::env;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A variable that is the guest's alone, and not the image's.
pub const NO_THREAD_CACHE: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");

/// Starts this program again with glibc's cache of small blocks off, which only a variable can do.
/// After a burst, those blocks would pin half a megabyte of scattered pages.
pub fn restart_without_thread_cache() {
    let (variable, value) = NO_THREAD_CACHE;
    let mut args = env::args_os();
    if cfg!(target_env = "gnu") && env::var_os(variable).is_none() {
        let name = args.next().unwrap_or_default();
        let _ = Command::new("/proc/self/exe").arg0(name).args(args).env(variable, value).exec();
    }
    // It would be `exe` otherwise.
    let _ = rustix::thread::set_name(c"guest");
}

/// Keeps freed buffers for reuse. By default, each chunk of output would be mapped and faulted in.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: both only set a threshold.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Returns free memory to the system.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only releases memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The control group's count of processes killed for lack of memory.
pub struct OomKills(Option<File>);

impl OomKills {
    pub fn find() -> Self {
        let version_2 = "/sys/fs/cgroup/memory.events";
        let version_1 = "/sys/fs/cgroup/memory/memory.oom_control";
        Self(File::open(version_2).or_else(|_| File::open(version_1)).ok())
    }

    /// The count so far, or zero where there is none. It costs one system call.
    pub fn count(&self) -> u64 {
        let mut text = [0; 256];
        let length = self.0.as_ref().and_then(|file| file.read_at(&mut text, 0).ok());
        parse_count(&text[..length.unwrap_or(0)]).unwrap_or(0)
    }
}

fn parse_count(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.lines().find_map(|it| it.strip_prefix("oom_kill "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_found_in_both_versions_of_the_file() {
        assert_eq!(parse_count(b"oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"), Some(3));
        assert_eq!(parse_count(b"max 9\noom 5\noom_kill 4\noom_group_kill 0\n"), Some(4));
    }
}
