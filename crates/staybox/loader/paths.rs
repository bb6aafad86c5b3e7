//! What the loader and the pod's manifest must agree on. Both compile this file.

use core::ffi::CStr;

/// The volume that holds the loader, and the guest in parts named `a`, `b` and so on.
pub const PARTS: &CStr = c"/.staybox/parts";
/// The volume through which the init container tells the sandbox who the image's user is.
pub const NOTES: &CStr = c"/.staybox/notes";
/// The argument that makes the loader write that note, and exit.
pub const NOTE_USER: &CStr = c"note-user";
