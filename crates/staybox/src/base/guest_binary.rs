//! The guest binaries that `build.rs` made.
//!
//! A sandbox gets the guest of its engine's machine, whatever its image is for. The guest is static,
//! so it needs nothing of the image, and only the image's own programs are then emulated.

use crate::base::error::{Error, ErrorKind, Result, printable};

/// The guest for this program's own architecture.
pub(crate) static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

pub(crate) struct Guest {
    /// In Rust's words, such as `x86_64`.
    pub architecture: &'static str,
    pub binary: &'static [u8],
    /// Sixteen hex digits that change with the binary.
    pub id: &'static str,
    /// The program that brings it into a pod.
    #[cfg(feature = "kubernetes")]
    pub loader: &'static [u8],
}

/// The second is empty if the toolchain could not build it.
static GUESTS: [Guest; 2] = [
    Guest {
        architecture: std::env::consts::ARCH,
        binary: BINARY,
        id: env!("STAYBOX_GUEST_ID"),
        #[cfg(feature = "kubernetes")]
        loader: include_bytes!(concat!(env!("OUT_DIR"), "/loader")),
    },
    Guest {
        architecture: if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" },
        binary: include_bytes!(concat!(env!("OUT_DIR"), "/other-guest")),
        id: env!("STAYBOX_OTHER_GUEST_ID"),
        #[cfg(feature = "kubernetes")]
        loader: include_bytes!(concat!(env!("OUT_DIR"), "/other-loader")),
    },
];

/// The guests that this build has, its own architecture's first.
pub(crate) fn carried() -> impl Iterator<Item = &'static Guest> {
    GUESTS.iter().filter(|guest| !guest.binary.is_empty())
}

/// The guest for a machine of this architecture, in Rust's words.
pub(crate) fn for_machine(architecture: &str) -> Result<&'static Guest> {
    let is_for_it = |guest: &&Guest| guest.architecture == architecture;
    carried().find(is_for_it).ok_or_else(|| {
        let name = printable(architecture);
        let hint = match GUESTS.iter().find(is_for_it) {
            Some(_) => format!(
                "run `rustup target add {name}-unknown-linux-musl`, and build or install staybox again"
            ),
            None => format!("use a staybox that was built for {name}"),
        };
        let message = format!("the engine runs on {name}, and this build has no guest for that");
        Error::new(ErrorKind::Unsupported, message).with_hint(hint)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A little-endian field of an ELF file.
    fn field(guest: &Guest, offset: usize, bytes: usize) -> usize {
        let bytes = guest.binary[offset..][..bytes].iter();
        bytes.rev().fold(0, |value, byte| value << 8 | *byte as usize)
    }

    #[test]
    fn the_guest_is_small_and_needs_no_loader() {
        const LOAD: usize = 1;
        const INTERPRETER: usize = 3;
        for guest in carried() {
            let (binary, field) = (guest.binary, |offset, bytes| field(guest, offset, bytes));
            assert!(binary.starts_with(b"\x7fELF\x02\x01"), "not a 64-bit little-endian ELF file");
            let (table, entry_size, entries) = (field(0x20, 8), field(0x36, 2), field(0x38, 2));
            let segments: Vec<_> = (0..entries).map(|n| field(table + n * entry_size, 4)).collect();
            assert!(segments.contains(&LOAD) && !segments.contains(&INTERPRETER), "{segments:?}");
            // All of it may be mapped, and with its heap an idle guest is to stay under 2 MiB.
            assert!(binary.len() < 1800 << 10, "{} bytes", binary.len());
        }
    }

    #[test]
    fn a_machine_gets_its_own_guest_or_is_told_how_to_get_one() {
        for (architecture, elf_machine) in [("x86_64", 62), ("aarch64", 183)] {
            match for_machine(architecture) {
                Ok(guest) => assert_eq!(field(guest, 0x12, 2), elf_machine),
                Err(error) => {
                    assert_ne!(architecture, std::env::consts::ARCH);
                    let fix = format!("rustup target add {architecture}-unknown-linux-musl");
                    assert!(error.hint().unwrap().contains(&fix), "{error:#}");
                }
            }
        }
        assert!(for_machine("s390x").is_err_and(|it| it.kind() == ErrorKind::Unsupported));
    }
}
