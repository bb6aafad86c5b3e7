//! How often the sandbox's control group has enforced its limits.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// One of the control group's counts of events.
pub struct Counter {
    file: Option<File>,
    key: &'static str,
}

impl Counter {
    /// Of processes killed for lack of memory.
    pub fn oom_kills() -> Self {
        Self::find("memory.events", "memory/memory.oom_control", "oom_kill ")
    }

    /// Of forks refused at the limit of processes.
    pub fn refused_forks() -> Self {
        Self::find("pids.events", "pids/pids.events", "max ")
    }

    fn find(version_2: &str, version_1: &str, key: &'static str) -> Self {
        let open = |name| File::open(Path::new("/sys/fs/cgroup").join(name));
        Self { file: open(version_2).or_else(|_| open(version_1)).ok(), key }
    }

    /// The count so far, or zero where there is none. It costs one system call.
    pub fn count(&self) -> u64 {
        let mut text = [0; 256];
        let length = self.file.as_ref().and_then(|file| file.read_at(&mut text, 0).ok());
        parse_count(&text[..length.unwrap_or(0)], self.key).unwrap_or(0)
    }
}

fn parse_count(text: &[u8], key: &str) -> Option<u64> {
    str::from_utf8(text).ok()?.lines().find_map(|it| it.strip_prefix(key))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_found_in_both_versions_of_the_file() {
        let kills = |text| parse_count(text, Counter::oom_kills().key);
        assert_eq!(kills(b"oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"), Some(3));
        assert_eq!(kills(b"max 9\noom 5\noom_kill 4\noom_group_kill 0\n"), Some(4));
    }
}
