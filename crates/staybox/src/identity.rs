//! Whose sandbox it is, and the names that follow from that.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The longest owner, profile or task name, in bytes.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// The exact names. One persistent sandbox exists for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub owner: String,
    pub profile: String,
    pub task: String,
}

impl Identity {
    /// The persistent container's name, which its workspace shares. With a suffix of up to 17
    /// characters it is still a valid name on every engine.
    pub fn container_name(&self) -> String {
        let hash = short_hash(&[&self.owner, &self.profile, &self.task], 7);
        format!("staybox-{}-{}-{hash}", readable(&self.profile, 8), readable(&self.task, 14))
    }
}

/// `bytes` bytes, in hex, of a hash over `parts` and the boundaries between them.
pub(crate) fn short_hash(parts: &[&str], bytes: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// A reminder of `name` that fits in a DNS label.
fn readable(name: &str, length: usize) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    match joined[..joined.len().min(length)].trim_end_matches('-') {
        "" => "x".to_owned(),
        short => short.to_owned(),
    }
}

/// `name` as the value of a label that is used for filtering.
pub(crate) fn label_value(name: &str) -> String {
    let keep = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let value: String = name.chars().map(|c| if keep(c) { c } else { '_' }).take(63).collect();
    if value.is_empty() { "unknown".to_owned() } else { value }
}
