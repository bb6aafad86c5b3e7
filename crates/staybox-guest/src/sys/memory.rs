//! The guest's own memory.

use std::env;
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
