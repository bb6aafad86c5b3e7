//! The guest binary that `build.rs` made.

pub(crate) static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

/// Sixteen hex digits that change with the binary.
#[cfg(feature = "kubernetes")]
pub(crate) const ID: &str = env!("STAYBOX_GUEST_ID");

#[cfg(test)]
mod tests {
    use super::BINARY;

    /// A little-endian field of the ELF file.
    fn field(offset: usize, bytes: usize) -> usize {
        BINARY[offset..][..bytes].iter().rev().fold(0, |value, byte| value << 8 | *byte as usize)
    }

    #[test]
    fn the_guest_is_small_and_needs_no_loader() {
        const LOAD: usize = 1;
        const INTERPRETER: usize = 3;
        assert!(BINARY.starts_with(b"\x7fELF\x02\x01"), "not a 64-bit little-endian ELF file");
        let (table, entry_size, entries) = (field(0x20, 8), field(0x36, 2), field(0x38, 2));
        let segments: Vec<_> = (0..entries).map(|n| field(table + n * entry_size, 4)).collect();
        assert!(segments.contains(&LOAD) && !segments.contains(&INTERPRETER), "{segments:?}");
        // All of it may be mapped, and with its heap an idle guest is to stay under 2 MiB.
        assert!(BINARY.len() < 1800 << 10, "{} bytes", BINARY.len());
    }
}
