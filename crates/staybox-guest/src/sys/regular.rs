//! Files that the guest opens for itself, and that the sandbox could swap for a FIFO or a device.
//! Waiting on one of those would stop the guest's only thread.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use staybox_protocol::tree::not_a_file;

const LARGEST_READ: u64 = 64 << 20;

pub fn open(path: &Path) -> io::Result<File> {
    open_with(File::options().read(true), path)
}

pub fn create(path: &Path) -> io::Result<File> {
    open_with(File::options().write(true).create(true).truncate(true), path)
}

/// Adds whole lines to a file, which may be missing, or lack its last newline.
pub fn append_lines(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = open_with(File::options().read(true).append(true).create(true), path)?;
    let is_in_mid_line = read(&file)?.last().is_some_and(|&byte| byte != b'\n');
    file.write_all(&[&b"\n"[..usize::from(is_in_mid_line)], lines].concat())
}

pub fn read(file: &File) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    if length > LARGEST_READ {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn open_with(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_a_file()) }
}
