//! No layer of an image writes outside the store.

#![no_main]

mod surroundings;

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use staybox_image::{Owner, Store, UserNamespace, native_architecture};
use tar::{Builder, EntryType, Header};

struct Namespace;

impl UserNamespace for Namespace {
    fn has_many_ids(&self) -> bool {
        false
    }

    fn set_owners(&self, _: &Path, _: &[Owner]) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        std::fs::remove_dir_all(path)
    }
}

/// Entries stand between bars: a type flag, a name, a tab, and the content or the link's target.
/// Raw bytes would never get past the headers' checksums.
fn layer(entries: &[u8]) -> Vec<u8> {
    let mut tar = Builder::new(Vec::new());
    for (&flag, rest) in entries.split(|&byte| byte == b'|').filter_map(<[u8]>::split_first) {
        let mut fields = rest.splitn(2, |&byte| byte == b'\t');
        let [name, data] = [(); 2].map(|()| fields.next().unwrap_or_default());
        let (kind, mut header) = (EntryType::new(flag), Header::new_gnu());
        let old = header.as_old_mut();
        old.name.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        old.linkname.iter_mut().zip(data).for_each(|(to, from)| *to = *from);
        let content = if kind.is_symlink() || kind.is_hard_link() { b"" } else { data };
        header.set_entry_type(kind);
        header.set_mode(u32::from(data.first().unwrap_or(&0).reverse_bits()) << 4);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap()
}

fn image(layer: &[u8]) -> Vec<u8> {
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(layer)));
    let rootfs = json!({ "type": "layers", "diff_ids": [digest] });
    let config = json!({ "os": "linux", "architecture": native_architecture(), "rootfs": rootfs });
    let manifest = json!([{ "Config": "config", "Layers": ["layer"] }]);
    let [config, manifest] = [config, manifest].map(|it| it.to_string().into_bytes());
    let mut tar = Builder::new(Vec::new());
    for (name, content) in [("layer", layer), ("config", &config), ("manifest.json", &manifest)] {
        let mut header = Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, content).unwrap();
    }
    tar.into_inner().unwrap()
}

libfuzzer_sys::fuzz_target!(|entries: &[u8]| {
    surroundings::stay_untouched(|directory| {
        let store = Store::new(directory, Arc::new(Namespace));
        let loaded = store.load(&*image(&layer(entries)));
        assert!(loaded.is_ok() || !entries.is_empty(), "{loaded:?}");
    });
});
