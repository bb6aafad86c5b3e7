//! Users and groups, read from the image's files: a static binary has no name service.

use std::io;

use rustix::fs::Mode;
use rustix::process::{
    DumpableBehavior, Gid, Uid, getegid, geteuid, getgroups, set_dumpable_behavior, umask,
};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};
use staybox_protocol::{Failure, FailureKind};

use super::failure::failure;
use super::regular;

pub const PASSWD: &str = "/etc/passwd";
pub const GROUP: &str = "/etc/group";
/// The guest's own, and that of users who bring none.
pub const UMASK: u32 = 0o022;

/// Whom a command or a file operation is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// The number, for a user with no entry.
    pub name: String,
    /// As the entry has it, whether or not it exists.
    pub home: Option<String>,
    pub umask: u32,
}

impl User {
    /// Whether the guest has this user's rights as it is.
    pub fn is_the_guests(&self) -> bool {
        (self.uid, self.gid) == (geteuid().as_raw(), getegid().as_raw())
    }

    /// Runs `action` with this user's rights to files. It cannot await, so no other task does.
    pub fn with_file_rights<T>(&self, action: impl FnOnce() -> T) -> Result<T, Failure> {
        let action = || {
            let own = umask(Mode::from_raw_mode(self.umask));
            let outcome = action();
            umask(own);
            outcome
        };
        if self.is_the_guests() {
            return Ok(action());
        }
        let refused = |error| failure(format_args!("cannot act as the user {}", self.name), error);
        let own_groups = getgroups().map_err(refused)?;
        set_thread_groups(&self.group_ids()).map_err(refused)?;
        let outcome = match set_file_ids(self.uid, self.gid) {
            true => Some(action()),
            false => with_effective_ids(self.uid, self.gid, action),
        };
        set_file_ids(geteuid().as_raw(), getegid().as_raw());
        set_thread_groups(&own_groups).map_err(refused)?;
        outcome.ok_or_else(|| refused(rustix::io::Errno::PERM))
    }

    pub fn group_ids(&self) -> Vec<Gid> {
        self.groups.iter().copied().map(Gid::from_raw).collect()
    }

    /// Becomes this user for good. It does not allocate, so `groups` is [`Self::group_ids`].
    pub fn assume(&self, groups: &[Gid]) -> io::Result<()> {
        umask(Mode::from_raw_mode(self.umask));
        if self.is_the_guests() {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        set_thread_groups(groups)?;
        set_thread_res_gid(gid, gid, gid)?;
        Ok(set_thread_res_uid(uid, uid, uid)?)
    }
}

/// Says whether it worked.
fn set_file_ids(uid: u32, gid: u32) -> bool {
    // SAFETY: neither call touches memory. Each returns the id that held before it, so a second
    // call is the only way to learn whether the first took effect.
    let now = unsafe {
        libc::setfsgid(gid);
        libc::setfsuid(uid);
        stay_dumpable();
        (libc::setfsuid(uid), libc::setfsgid(gid))
    };
    now == (uid.cast_signed(), gid.cast_signed())
}

/// For gVisor, which has no ids for files alone. The real and saved ids keep the user's signals away.
fn with_effective_ids<T>(uid: u32, gid: u32, action: impl FnOnce() -> T) -> Option<T> {
    let (own_uid, own_gid) = (geteuid(), getegid());
    let became = set_thread_res_gid(None, Gid::from_raw(gid), None)
        .and_then(|()| set_thread_res_uid(None, Uid::from_raw(uid), None));
    let outcome = became.ok().map(|()| action());
    set_thread_res_uid(None, own_uid, None)
        .and_then(|()| set_thread_res_gid(None, own_gid, None))
        .expect("a process can return to its real ids");
    outcome
}

/// A change of ids makes `/proc/1/exe` unreadable, and that is how the host starts a bridge.
pub fn stay_dumpable() {
    let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
}

/// `/etc/passwd` and `/etc/group`. An image may have neither.
pub struct Accounts {
    passwd: String,
    group: String,
}

struct Account<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
    shell: &'a str,
}

impl Accounts {
    pub fn read() -> Self {
        let read = |path: &str| {
            let bytes = regular::open(path.as_ref()).and_then(|file| regular::read(&file));
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
        };
        Self { passwd: read(PASSWD), group: read(GROUP) }
    }

    /// A user's name, or else the number.
    pub fn name_of(&self, uid: u32) -> String {
        self.users().find(|it| it.uid == uid).map_or_else(|| uid.to_string(), |it| it.name.into())
    }

    pub fn shell_of(&self, uid: u32) -> Option<&str> {
        self.users().find(|it| it.uid == uid).map(|it| it.shell).filter(|it| !it.is_empty())
    }

    pub fn has_uid(&self, uid: u32) -> bool {
        self.users().any(|it| it.uid == uid)
    }

    pub fn has_gid(&self, gid: u32) -> bool {
        self.groups().any(|(_, id, _)| id == gid)
    }

    pub fn has_user_named(&self, name: &str) -> bool {
        self.users().any(|it| it.name == name)
    }

    pub fn has_group_named(&self, name: &str) -> bool {
        self.groups().any(|(own, ..)| own == name)
    }

    fn users(&self) -> impl Iterator<Item = Account<'_>> {
        self.passwd.lines().filter_map(|line| {
            let mut fields = line.split(':');
            let (name, uid, gid) = (fields.next()?, id(fields.nth(1)?)?, id(fields.next()?)?);
            let (home, shell) = (fields.nth(1).unwrap_or(""), fields.next().unwrap_or(""));
            Some(Account { name, uid, gid, home, shell })
        })
    }

    /// Each group's name, id and members.
    fn groups(&self) -> impl Iterator<Item = (&str, u32, &str)> {
        self.group.lines().filter_map(|line| {
            let mut fields = line.split(':');
            Some((fields.next()?, id(fields.nth(1)?)?, fields.next().unwrap_or("")))
        })
    }

    /// Looks up `NAME|UID[:GROUP|GID]`.
    pub fn resolve(&self, text: &str) -> Result<User, Failure> {
        let (user, group) = text.split_once(':').unwrap_or((text, ""));
        let unknown = |what, name| {
            Failure::new(FailureKind::Invalid, format!("the sandbox has no {what} named {name:?}"))
        };
        let number = |name| if name == "root" { Some(0) } else { id(name) };
        let account = match number(user) {
            Some(uid) => self.users().find(|it| it.uid == uid),
            None => self.users().find(|it| it.name == user),
        };
        let account = account.as_ref();
        let uid = account.map(|it| it.uid).or(number(user)).ok_or_else(|| unknown("user", user))?;
        let gid = match group {
            // As engines do, for a user with no entry.
            "" => account.map_or(0, |it| it.gid),
            _ => number(group)
                .or_else(|| Some(self.groups().find(|(name, ..)| *name == group)?.1))
                .ok_or_else(|| unknown("group", group))?,
        };
        let mut groups = vec![gid];
        if let Some(account) = account {
            let joined = self.groups().filter(|it| it.2.split(',').any(|it| it == account.name));
            groups.extend(joined.map(|(_, id, _)| id).filter(|&id| id != gid));
        }
        let name = match account {
            Some(account) => account.name.to_owned(),
            None if uid == 0 => "root".to_owned(),
            None => uid.to_string(),
        };
        let home = account.map(|it| it.home.to_owned()).filter(|it| it.starts_with('/'));
        Ok(User { uid, gid, groups, name, home, umask: UMASK })
    }
}

/// Those of `groups` that the sandbox's user namespace has.
pub fn mapped_groups(groups: &[u32]) -> impl Iterator<Item = u32> {
    let map = (!groups.is_empty()).then(|| std::fs::read_to_string("/proc/self/gid_map").ok());
    let map = map.flatten().unwrap_or_default();
    let numbers = Vec::from_iter(map.split_whitespace().filter_map(|it| it.parse::<u64>().ok()));
    groups.iter().copied().filter(move |&gid| {
        let (ranges, _) = numbers.as_chunks();
        ranges.iter().any(|&[first, _, count]| (first..first + count).contains(&gid.into()))
    })
}

/// The highest number is no id: system calls take it to mean "leave it as it is".
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<(u32, u32, Vec<u32>, String), String> {
        let accounts = Accounts {
            passwd: "# note\nbroken:x\napp:x:1000:100:App:/home/app:/bin/sh\n".into(),
            group: "users:x:100:app\nvideo:x:44:apple\nstaff:x:50:other,app\n".into(),
        };
        let user = accounts.resolve(text).map_err(|it| it.message)?;
        Ok((user.uid, user.gid, user.groups, user.name))
    }

    #[test]
    fn names_and_numbers_find_the_same_user() {
        for text in ["app", "1000", "app:users", "1000:100", "app:"] {
            assert_eq!(resolve(text), Ok((1000, 100, vec![100, 50], "app".into())), "{text}");
        }
    }

    #[test]
    fn root_and_numbers_need_no_entry() {
        assert_eq!(resolve("root"), Ok((0, 0, vec![0], "root".into())));
        assert_eq!(resolve("77"), Ok((77, 0, vec![0], "77".into())));
        assert_eq!(resolve("77:video"), Ok((77, 44, vec![44], "77".into())));
    }

    #[test]
    fn what_is_unknown_never_falls_back_to_root() {
        for text in ["ghost", "", "-1", "4294967295", "4294967296", "broken", "app:ghost"] {
            assert!(resolve(text).unwrap_err().starts_with("the sandbox has no "), "{text}");
        }
    }
}
