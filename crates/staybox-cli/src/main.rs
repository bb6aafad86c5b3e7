//! The `staybox` command.

#![cfg_attr(all(target_os = "linux", target_env = "gnu"), no_main)]

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() -> std::process::ExitCode {
    staybox_cli::main(std::env::args_os()).into()
}

/// Each of these spares a start about 0.15 ms, which is a twentieth of a warm `run`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    const PANICKED: u8 = 101;

    /// Rust's own entry point without its report of a stack overflow, for which glibc would parse
    /// `/proc/self/maps`.
    // SAFETY: with `no_main`, nothing else has this name.
    #[unsafe(no_mangle)]
    extern "C" fn main() -> libc::c_int {
        // SAFETY: no other thread runs yet, and nothing owns a descriptor.
        unsafe {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            // The number of a closed stream must not go to a socket.
            for _ in (0..3).filter(|&stream| libc::fcntl(stream, libc::F_GETFD) == -1) {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
            }
        }
        let status = std::panic::catch_unwind(|| staybox_cli::main(std::env::args_os()));
        std::process::exit(status.unwrap_or(PANICKED).into())
    }

    /// The progress bar calls this, and nothing else of `libm.so`, which is then not loaded.
    // SAFETY: it has the signature and the meaning of C's function of that name.
    #[unsafe(no_mangle)]
    extern "C" fn pow(base: f64, exponent: f64) -> f64 {
        libm::pow(base, exponent)
    }
}
