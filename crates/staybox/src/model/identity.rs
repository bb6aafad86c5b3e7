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
    hex::encode(&hasher.finalize()[..bytes])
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

/// Twelve hex digits that no other process comes up with.
pub(crate) fn random_suffix() -> String {
    use std::hash::{BuildHasher, RandomState};
    // A forked child has its parent's random state, so the process id goes in too.
    let unique = (std::process::id(), std::time::SystemTime::now());
    format!("{:012x}", RandomState::new().hash_one(unique) >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(owner: &str, profile: &str, task: &str) -> String {
        Identity { owner: owner.into(), profile: profile.into(), task: task.into() }
            .container_name()
    }

    #[test]
    fn a_name_never_changes_between_releases() {
        assert_eq!(
            name("ada", "default", "Fix login!"),
            "staybox-default-fix-login-a459ee3f190868"
        );
    }

    #[test]
    fn names_that_look_alike_are_distinct_and_valid_everywhere() {
        let long = "x".repeat(MAX_NAME_BYTES - 1);
        let tasks = [
            "a/b",
            "a_b",
            "a b",
            "a:b",
            "A-B",
            "🦀",
            "-",
            &format!("{long}1"),
            &format!("{long}2"),
        ];
        let mut names: Vec<_> = tasks.iter().map(|task| name("me", &long, task)).collect();
        names.extend([name("a", "bc", "d"), name("ab", "c", "d"), name("you", &long, "a/b")]);
        for name in &names {
            assert!(crate::model::instance::aside_name(name, jiff::Timestamp::now()).len() <= 63);
            assert!(name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-')));
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1);
        }
    }

    #[test]
    fn label_values_are_sanitised() {
        assert_eq!(label_value("a/b é.x-_"), "a_b__.x-_");
        assert_eq!(label_value(&"y".repeat(64)), "y".repeat(63));
        assert_eq!(label_value(""), "unknown");
    }
}
