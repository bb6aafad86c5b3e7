//! A socket can be reached even through a read-only mount. So a client proves that it is the
//! socket's owner, with a file beside that which it has opened for writing.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{OFlags, Stat, fcntl_getfl, fstat, stat};

pub fn is_proof(descriptors: &[OwnedFd], file: &Path) -> bool {
    let [proof] = descriptors else { return false };
    fcntl_getfl(proof).is_ok_and(|flags| flags.contains(OFlags::WRONLY))
        && fstat(proof).is_ok_and(|it| stat(file).map(identity) == Ok(identity(it)))
}

pub fn identity(file: Stat) -> (u64, u64) {
    (file.st_dev, file.st_ino)
}
