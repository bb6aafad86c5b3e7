//! Asks this machine's SELinux policy what a container may do with a mount.
//!
//! A mount that it denies is made all the same, and every use of it then fails with no word of why.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::spec::{Mount, Spec};

const SELINUXFS: &str = "/sys/fs/selinux";
/// A container's label. The engine picks other categories for each.
const CONTAINER: &str = "system_u:system_r:container_t:s0:c0,c1";

/// Whether the policy's denials take effect.
pub(super) fn is_enforcing() -> bool {
    fs::read(Path::new(SELINUXFS).join("enforce")).is_ok_and(|it| it == b"1")
}

/// Whether an engine that labels its containers would label this one.
pub(super) fn confines(spec: &Spec) -> bool {
    let is_label = |option: &String| option.starts_with("label");
    !spec.extras.privileged && !spec.extras.security_options.iter().any(is_label)
}

/// Fails on the first mount that a container could not use as it is meant to.
pub(super) fn check_mounts(spec: &Spec) -> Result<()> {
    let mut asked = spec.mounts.iter().filter(|it| it.is_host_path() && !it.incidental);
    asked.try_for_each(|mount| denial(mount).map_or(Ok(()), Err))
}

fn denial(mount: &Mount) -> Option<Error> {
    let mut label = [0; 512];
    let length = rustix::fs::getxattr(&mount.source, "security.selinux", &mut label).ok()?;
    let label = str::from_utf8(&label[..length]).ok()?.trim_end_matches('\0');
    let metadata = fs::metadata(&mount.source).ok().filter(|it| it.is_dir() || it.is_file())?;
    let class = if metadata.is_dir() { "dir" } else { "file" };
    let needed = if mount.read_only { &["read"][..] } else { &["read", "write"] };
    let denied = needed.iter().find(|it| is_allowed(label, class, it) == Some(false))?;

    let source = printable(&mount.source);
    let error = Error::new(ErrorKind::PermissionDenied, format!("cannot mount {source}"));
    Some(error.caused_by(format!("SELinux lets no container {denied} what is labelled {label}")).with_hint(
        format!(
            "`chcon -R -t container_file_t '{}'` opens it to containers, and `restorecon -RF` undoes \
             that; or copy files in with `staybox cp`",
            source.replace('\'', r"'\''")
        ),
    ))
}

/// `None` if the policy cannot be asked, or knows no such container.
fn is_allowed(label: &str, class: &str, permission: &str) -> Option<bool> {
    const PERMISSIVE_DOMAIN: u32 = 1;
    let number = |path: &str| -> Option<u32> {
        fs::read_to_string(format!("{SELINUXFS}/class/{class}/{path}")).ok()?.trim().parse().ok()
    };
    let bit = 1_u32.checked_shl(number(&format!("perms/{permission}"))?.checked_sub(1)?)?;
    let access = Path::new(SELINUXFS).join("access");
    let mut access = fs::File::options().read(true).write(true).open(access).ok()?;
    access.write_all(format!("{CONTAINER} {label} {}", number("index")?).as_bytes()).ok()?;
    let mut answer = String::new();
    access.read_to_string(&mut answer).ok()?;
    // The permissions that are allowed come first, and the flags sixth.
    let field = |n| u32::from_str_radix(answer.split(' ').nth(n)?.trim(), 16).ok();
    Some(field(0)? & bit != 0 || field(5)? & PERMISSIVE_DOMAIN != 0)
}
