//! The first program of a pod: it puts the guest together, and becomes it.
//!
//! A ConfigMap holds 1 MiB, which a static guest exceeds, and the image may have nothing to join
//! files with. This does it in a few kilobytes, by having no C library. It also finds out what
//! the Kubernetes API does not tell about an image: its `USER`, and whether it sets `HOME`.
//!
//! `build.rs` compiles this with `rustc` alone.

#![no_std]
#![no_main]
#![no_builtins]

mod linux;
mod paths;

use core::ffi::{CStr, c_char};
use core::ptr;

use linux::{Directory, Strings};

const GUEST: &CStr = c"/.staybox/guest";
const USER_NOTE: &CStr = c"user";
const MAX_ARGUMENTS: usize = 32;

fn main(arguments: Strings, environment: Strings) -> ! {
    match arguments.iter().nth(1) {
        Some(verb) if verb == paths::NOTE_USER => note_user(),
        Some(verb) if verb == c"serve" || verb == c"vault-host" => become_guest(arguments, environment),
        // A client ran `/proc/1/exe` while that was still the loader.
        _ if !linux::is_first_process() => {
            linux::nap();
            linux::execute(c"/proc/1/exe", arguments.as_ptr(), environment);
            fail("cannot run the guest")
        }
        _ => fail("unknown arguments"),
    }
}

/// Runs as the image's user, and writes the guest's argument that names it.
fn note_user() -> ! {
    let (user, group) = linux::ids();
    let Some(note) = Directory::open(paths::NOTES).and_then(|it| it.create(USER_NOTE, 0o644))
    else {
        fail("cannot note the image's user")
    };
    let mut digits = [0; 10];
    let mut written = note.write(b"--user=") && note.write(decimal(user, &mut digits));
    // Naming the group would cost the user its other groups.
    if !linux::has_groups_besides(group) {
        written &= note.write(b":") && note.write(decimal(group, &mut digits));
    }
    if written { linux::exit(0) } else { fail("cannot note the image's user") }
}

fn become_guest(arguments: Strings, environment: Strings) -> ! {
    if join_parts().is_none() {
        fail("cannot write the guest to /.staybox/guest");
    }
    let mut note = [0; 32];
    let user = noted_user(&mut note);
    let home = image_sets_home(environment).then_some(c"--image-sets-home");
    let all = [GUEST].into_iter().chain(arguments.iter().skip(1)).chain(user).chain(home);

    let mut pointers = [ptr::null::<c_char>(); MAX_ARGUMENTS + 1];
    for (pointer, argument) in pointers.iter_mut().take(MAX_ARGUMENTS).zip(all) {
        *pointer = argument.as_ptr();
    }
    linux::execute(GUEST, pointers.as_ptr(), environment);
    fail("cannot run the guest")
}

fn join_parts() -> Option<()> {
    let parts = Directory::open(paths::PARTS)?;
    let guest = parts.create(GUEST, 0o755)?;
    for letter in b'a'..=b'z' {
        let Some(part) = parts.read(CStr::from_bytes_with_nul(&[letter, 0]).ok()?) else { break };
        guest.append(&part)?;
    }
    Some(())
}

/// There is no note if the settings name a user. Root needs no argument.
fn noted_user(buffer: &mut [u8; 32]) -> Option<&CStr> {
    Directory::open(paths::NOTES)?.read(USER_NOTE)?.fill(buffer)?;
    CStr::from_bytes_until_nul(buffer).ok().filter(|&it| it != c"--user=0:0" && it != c"--user=0")
}

/// Where the image sets none, the runtime gives root one of these.
fn image_sets_home(environment: Strings) -> bool {
    let home = environment.iter().find_map(|entry| entry.to_bytes().strip_prefix(b"HOME="));
    !matches!(home, None | Some(b"" | b"/" | b"/root"))
}

fn decimal(mut number: u32, digits: &mut [u8; 10]) -> &[u8] {
    let length = number.checked_ilog10().unwrap_or(0) as usize + 1;
    for digit in digits[..length].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    &digits[..length]
}

/// The kubelet copies the message into the pod's status, from where it reaches the user.
fn fail(message: &str) -> ! {
    for text in ["staybox loader: ", message, "\n"] {
        linux::STDERR.write(text.as_bytes());
    }
    linux::exit(1)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    fail("internal error")
}
