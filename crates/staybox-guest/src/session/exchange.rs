//! How a session's state reaches a shell, and comes back.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, fchown};

use crate::sys::socket;
use crate::sys::users::User;

/// The most that a shell may list of itself.
const LARGEST_LISTING: u64 = 4 << 20;

/// The file that the guest and one shell share. A descriptor would not do: scripts close and
/// redirect them, and their children inherit them.
pub struct Exchange {
    pub path: String,
    pub file: File,
}

impl Exchange {
    pub fn create(user: &User) -> io::Result<Self> {
        thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
        // The socket is on a tmpfs, so no secret reaches a disk.
        let path = format!("{}.{}", socket::path(), COUNT.replace(COUNT.get() + 1));
        let _ = fs::remove_file(&path);
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let exchange = Self { path, file };
        if !user.is_the_guests() {
            fchown(&exchange.file, Some(user.uid), Some(user.gid))?;
        }
        Ok(exchange)
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let length = self.file.metadata()?.len();
        if length > LARGEST_LISTING {
            return Err(io::Error::other("its variables and functions would take over 4 MiB"));
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
