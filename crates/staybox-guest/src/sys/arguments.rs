//! The guest's own command line, as `ps` and `pkill -f` see it.

/// Blanks all but the program's name, or `pkill -9 -f serve` would hit this process.
pub fn hide() {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let lengths: Vec<_> = std::env::args_os().map(|arg| arg.len() + 1).collect();
    if let [name, rest @ ..] = lengths.as_slice() {
        // SAFETY: the C library points this at the first argument. The kernel laid the others out
        // right after it, on the stack, and nothing holds a reference to them.
        unsafe { program_invocation_name.add(*name).write_bytes(0, rest.iter().sum()) };
    }
}
