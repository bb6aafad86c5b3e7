//! No tree that a sandbox sends to `cp` writes outside its destination.

#![no_main]

mod surroundings;

use staybox_protocol::tree::{Destination, Trust, Unpacker};

libfuzzer_sys::fuzz_target!(|batch: &[u8]| {
    surroundings::stay_untouched(|directory| {
        // The second finds the first one's files and symlinks in its way.
        for batch in batch.splitn(2, |&byte| byte == b'|') {
            let destination =
                Destination::Directory(std::fs::File::open(directory).unwrap().into());
            let mut unpacker = Unpacker::new(destination, Some(b"a"), Trust::Sandbox);
            _ = unpacker.feed(batch).and_then(|()| unpacker.finish());
        }
    });
});
