//! Processes, as `/proc` shows them.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

/// What `/proc` counts in, on every architecture that the guest is built for.
pub const TICKS_PER_SECOND: u64 = 100;
const EXITING: u64 = 0x4;
const COMMAND_LIMIT: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub name: String,
    /// False for a zombie, and for a process on its way to being one.
    pub is_alive: bool,
    pub has_terminal: bool,
    pub cpu_ticks: u64,
    /// Since the machine started.
    pub start_ticks: u64,
    pub resident_pages: u64,
}

/// Every process, lowest id first, each read as the iterator reaches it.
pub fn processes() -> io::Result<impl Iterator<Item = Process>> {
    let entries = std::fs::read_dir("/proc")?;
    // With no descriptor left for their files, there would seem to be no processes.
    File::open("/proc/self/stat")?;
    Ok(entries.flatten().filter_map(|it| Process::read(it.file_name().to_str()?.parse().ok()?)))
}

/// The [`Process::start_ticks`] of a process of this age.
pub fn ticks_ago(age: Duration) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes the time to a place of the right type.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    let then = Duration::new(now.tv_sec as u64, now.tv_nsec as u32).saturating_sub(age);
    then.as_millis() as u64 * TICKS_PER_SECOND / 1000
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
        Self::parse(&String::from_utf8_lossy(&stat[..length]))
    }

    fn parse(stat: &str) -> Option<Self> {
        // The name is the process's own choice, and may hold spaces and brackets.
        let (pid, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // Numbered as in proc_pid_stat(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let id = |field: usize| fields.get(field - 3)?.parse::<i32>().ok();
        let main_thread_ended = matches!(fields[0], "Z" | "X") || number(9)? & EXITING != 0;
        Some(Self {
            pid: pid.parse().ok()?,
            parent: id(4)?,
            group: id(5)?,
            session: id(6)?,
            name: name.to_owned(),
            is_alive: !main_thread_ended || number(20)? > 1,
            has_terminal: id(7)? != 0,
            cpu_ticks: number(14)? + number(15)?,
            start_ticks: number(22)?,
            resident_pages: number(24)?,
        })
    }

    /// Its arguments, joined by spaces.
    pub fn command(&self) -> String {
        let bytes = self.file("cmdline");
        String::from_utf8_lossy(&bytes).trim_end_matches('\0').replace('\0', " ")
    }

    /// Its effective user.
    pub fn uid(&self) -> Option<u32> {
        let status = self.file("status");
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
        ids.split_whitespace().nth(1)?.parse().ok()
    }

    fn file(&self, name: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        // A process that has just ended has nothing to say.
        let _ = File::open(format!("/proc/{}/{name}", self.pid))
            .and_then(|file| file.take(COMMAND_LIMIT).read_to_end(&mut bytes));
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(name: &str, state: &str, threads: u32) -> Process {
        let middle = "7 8 9 0 -1 4194304 0 0 0 0 3 4 0 0 20 0";
        Process::parse(&format!("42 ({name}) {state} {middle} {threads} 0 500 0 60 0\n")).unwrap()
    }

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let process = stat("a) Z 1 (b", "S", 1);
        assert_eq!((process.name.as_str(), process.is_alive), ("a) Z 1 (b", true));
        assert_eq!((process.parent, process.group, process.session), (7, 8, 9));
        assert_eq!((process.cpu_ticks, process.start_ticks, process.resident_pages), (7, 500, 60));
    }

    #[test]
    fn a_zombie_is_alive_while_it_has_other_threads() {
        assert!(!stat("a", "Z", 1).is_alive);
        assert!(stat("a", "Z", 2).is_alive);
    }

    #[test]
    fn this_process_is_listed() {
        let own = processes().unwrap().find(|it| it.pid.cast_unsigned() == std::process::id());
        assert_eq!(own.unwrap().uid(), Some(rustix::process::geteuid().as_raw()));
    }
}
