//! A file that gets its name only once it is whole.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::entry::{not_a_file, temporary_name};

/// A file that is being written, and goes unless it is published.
///
/// Where the file system allows, it has no name meanwhile, so that not even a process that is
/// killed leaves it behind. Elsewhere it has a temporary one.
pub struct Draft {
    /// Open for reading and writing.
    pub file: File,
    directory: OwnedFd,
    temporary: Option<Vec<u8>>,
}

impl Draft {
    /// An empty file in this directory.
    pub fn new(directory: OwnedFd, mode: Mode) -> rustix::io::Result<Self> {
        match unnamed::create(&directory, mode) {
            Some(file) => Ok(Self { file, directory, temporary: None }),
            None => Self::named(directory, mode),
        }
    }

    fn named(directory: OwnedFd, mode: Mode) -> rustix::io::Result<Self> {
        let name = temporary_name();
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&directory, &name, flags, mode)?.into();
        Ok(Self { file, directory, temporary: Some(name) })
    }

    /// The directory that it is in.
    pub fn directory(&self) -> &OwnedFd {
        &self.directory
    }

    /// Gives it this name, in one step. A file or a link that has the name is replaced without
    /// being opened, so neither a symbolic nor a hard link is written through.
    pub fn publish(&mut self, name: &[u8]) -> io::Result<()> {
        let temporary = match &self.temporary {
            Some(temporary) => temporary,
            None => match unnamed::link(&self.file, &self.directory, name) {
                // Only a rename can replace, and only what has a name can be renamed.
                Err(Errno::EXIST) => {
                    let temporary = temporary_name();
                    unnamed::link(&self.file, &self.directory, &temporary)?;
                    self.temporary.insert(temporary)
                }
                linked => return Ok(linked?),
            },
        };
        check_replaceable(&self.directory, name)?;
        fs::renameat(&self.directory, temporary, &self.directory, name)?;
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = fs::unlinkat(&self.directory, temporary, AtFlags::empty());
        }
    }
}

/// Fails unless the name is free, or is that of a file or a link.
pub fn check_replaceable(directory: impl AsFd, name: &[u8]) -> io::Result<()> {
    let found = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW);
    match found.map(|it| FileType::from_raw_mode(it.st_mode)) {
        Err(Errno::NOENT) | Ok(FileType::RegularFile | FileType::Symlink) => Ok(()),
        Ok(FileType::Directory) => {
            Err(io::Error::new(io::ErrorKind::IsADirectory, "a file cannot replace a directory"))
        }
        Ok(_) => Err(not_a_file()),
        Err(cause) => Err(cause.into()),
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;
    use std::path::Path;
    use std::sync::LazyLock;

    use super::*;

    /// A process without privileges can name such a file only by its link here.
    const DESCRIPTORS: &str = "/proc/self/fd";

    pub fn create(directory: &OwnedFd, mode: Mode) -> Option<File> {
        static CAN_LINK: LazyLock<bool> = LazyLock::new(|| Path::new(DESCRIPTORS).exists());
        let flags = OFlags::RDWR | OFlags::TMPFILE | OFlags::CLOEXEC;
        CAN_LINK.then(|| fs::openat(directory, ".", flags, mode).ok())?.map(File::from)
    }

    pub fn link(file: &File, directory: &OwnedFd, name: &[u8]) -> rustix::io::Result<()> {
        let path = format!("{DESCRIPTORS}/{}", file.as_raw_fd());
        fs::linkat(fs::CWD, path, directory, name, AtFlags::SYMLINK_FOLLOW)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_: &OwnedFd, _: Mode) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &OwnedFd, _: &[u8]) -> rustix::io::Result<()> {
        Err(Errno::NOTSUP)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn with_a_name_or_without_it_replaces_only_files_and_leaves_nothing() {
        for create in [Draft::new, Draft::named] {
            let folder = tempfile::tempdir().unwrap();
            let draft = |text: &str| {
                let directory = File::open(folder.path()).unwrap().into();
                let mut draft = create(directory, Mode::RUSR | Mode::WUSR).unwrap();
                draft.file.write_all(text.as_bytes()).unwrap();
                draft
            };
            let (abandoned, mut slow) = (draft("abandoned"), draft("slow"));
            draft("quick").publish(b"file").unwrap();
            drop(abandoned);
            assert_eq!(std::fs::read(folder.path().join("file")).unwrap(), b"quick");
            slow.publish(b"file").unwrap();
            assert_eq!(std::fs::read(folder.path().join("file")).unwrap(), b"slow");

            UnixListener::bind(folder.path().join("socket")).unwrap();
            let refusal = draft("").publish(b"socket").unwrap_err();
            assert_eq!(refusal.to_string(), "it is not a regular file");
            assert_eq!(folder.path().read_dir().unwrap().count(), 2);
        }
    }
}
