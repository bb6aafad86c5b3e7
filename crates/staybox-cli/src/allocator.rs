//! The C library's allocator, as it suits a program that relays bytes.

/// Keeps freed buffers for reuse. By default the heap would shrink whenever output had drained,
/// and be faulted in again for the next of it.
pub(crate) fn keep_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: both only set a threshold.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}
