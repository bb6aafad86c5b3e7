//! Which system calls a sandbox may make: those that both Docker 20.10 and its later versions
//! allow, with the same errors.
//!
//! A call that is newer than these lists fails with `ENOSYS`, and libraries fall back. Since no
//! number is ever reused, that leaves a closed set, of which the lists name the refused part.
//! A call by another architecture's convention, as from a 32-bit program, kills the process.

use std::collections::BTreeMap;
use std::io;

#[allow(clippy::wildcard_imports, reason = "it names some ninety system calls")]
use libc::*;
use rustix::thread::CapabilitySet as Capability;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::api::Ids;
use crate::program::sys;

/// The calls from here on have one number on every architecture.
const FIRST_COMMON: u32 = 424;
/// `futex_waitv`, from Linux 5.16.
const LAST_REVIEWED: u32 = 449;

#[rustfmt::skip]
const REFUSED: &[c_long] = &[
    // Keyrings belong to no namespace.
    SYS_add_key, SYS_keyctl, SYS_request_key,
    SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup,
    SYS_kexec_load, SYS_migrate_pages, SYS_move_pages, SYS_nfsservctl, SYS_pivot_root,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_swapoff, SYS_swapon, SYS_userfaultfd,
    // A socket's peer yields a pidfd, so with `SYS_PTRACE` these would reach the monitor.
    SYS_pidfd_getfd, SYS_process_madvise,
];

/// Refused unless the user has added that capability.
#[rustfmt::skip]
const GUARDED: &[(Capability, &[c_long])] = &[
    (Capability::SYS_ADMIN, &[
        SYS_fanotify_init, SYS_fsconfig, SYS_fsmount, SYS_fsopen, SYS_fspick, SYS_lookup_dcookie,
        SYS_mount, SYS_mount_setattr, SYS_move_mount, SYS_name_to_handle_at, SYS_open_tree,
        SYS_quotactl, SYS_quotactl_fd, SYS_setdomainname, SYS_sethostname, SYS_setns,
        SYS_umount2, SYS_unshare,
    ]),
    (Capability::BPF, &[SYS_bpf]),
    (Capability::DAC_READ_SEARCH, &[SYS_open_by_handle_at]),
    (Capability::PERFMON, &[SYS_perf_event_open]),
    (Capability::SYSLOG, &[SYS_syslog]),
    (Capability::SYS_BOOT, &[SYS_reboot]),
    (Capability::SYS_CHROOT, &[SYS_chroot]),
    (Capability::SYS_MODULE, &[SYS_delete_module, SYS_finit_module, SYS_init_module]),
    (Capability::SYS_NICE, &[SYS_get_mempolicy, SYS_mbind, SYS_set_mempolicy]),
    (Capability::SYS_PACCT, &[SYS_acct]),
    (Capability::SYS_PTRACE, &[SYS_kcmp, SYS_process_vm_readv, SYS_process_vm_writev]),
    (Capability::SYS_TIME, &[SYS_clock_settime, SYS_settimeofday]),
    (Capability::SYS_TTY_CONFIG, &[SYS_vhangup]),
];

/// With one id, these succeed and do nothing.
#[rustfmt::skip]
const FAKED: &[c_long] = &[
    SYS_fchown, SYS_fchownat, SYS_setgid, SYS_setgroups, SYS_setregid, SYS_setresgid,
    SYS_setresuid, SYS_setreuid, SYS_setuid,
];

#[cfg(target_arch = "x86_64")]
mod arch {
    use libc::*;

    /// `rseq`.
    pub const LAST_OWN: u32 = 334;
    #[rustfmt::skip]
    pub const REFUSED: &[c_long] = &[
        SYS__sysctl, SYS_ioperm, SYS_iopl, SYS_kexec_file_load, SYS_sysfs, SYS_uselib, SYS_ustat,
        // Numbers whose calls were removed, or never written.
        174, 177, 178, 181, 182, 183, 184, 185, 236,
    ];
    pub const FAKED: &[c_long] = &[SYS_chown, SYS_lchown];
}

#[cfg(not(target_arch = "x86_64"))]
mod arch {
    /// `rseq`, in the table that newer architectures share.
    pub const LAST_OWN: u32 = 293;
    pub const REFUSED: &[libc::c_long] = &[];
    pub const FAKED: &[libc::c_long] = &[];
}

#[rustfmt::skip]
const NEW_NAMESPACES: [c_int; 7] = [
    CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER,
    CLONE_NEWUTS,
];
/// The first reaches a virtual machine's host, and the second the kernel's ciphers.
const REFUSED_SOCKETS: [c_int; 2] = [AF_VSOCK, AF_ALG];
/// Linux or its 32-bit self, with or without an old version number; and the query.
const PERSONALITIES: [u64; 5] = [0, 0x8, 0x2_0000, 0x2_0008, 0xffff_ffff];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// Of several filters the kernel obeys the strictest, and among errors the latest.
pub fn install(kept: Capability, ids: Ids) -> io::Result<()> {
    let is_admin = kept.contains(Capability::SYS_ADMIN);
    sys::add_filter(&unreviewed(is_admin))?;
    sys::add_filter(&refused(kept).and_then(|it| failing(it, EPERM)).map_err(io::Error::other)?)?;
    if ids == Ids::Single {
        let faked = FAKED.iter().chain(arch::FAKED).map(|&call| (call, Vec::new())).collect();
        sys::add_filter(&failing(faked, 0).map_err(io::Error::other)?)?;
    }
    Ok(())
}

fn refused(kept: Capability) -> Result<Rules, BackendError> {
    let guarded = GUARDED.iter().filter(|it| !kept.contains(it.0)).flat_map(|it| it.1);
    let calls = REFUSED.iter().chain(arch::REFUSED).chain(guarded);
    let mut rules: Rules = calls.map(|&call| (call, Vec::new())).collect();

    let first = |length, test, value| SeccompCondition::new(0, length, test, value);
    // Only the low half of the argument, as the kernel ignores the rest.
    let rule = |test, value| SeccompRule::new(vec![first(SeccompCmpArgLen::Dword, test, value)?]);
    let families = REFUSED_SOCKETS.map(|family| rule(SeccompCmpOp::Eq, family as u64));
    rules.insert(SYS_socket, families.into_iter().collect::<Result<_, _>>()?);
    let unusual =
        PERSONALITIES.map(|usual| first(SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, usual));
    let unusual = SeccompRule::new(unusual.into_iter().collect::<Result<_, _>>()?)?;
    rules.insert(SYS_personality, vec![unusual]);
    if !kept.contains(Capability::SYS_ADMIN) {
        let flags = NEW_NAMESPACES.map(|it| rule(SeccompCmpOp::MaskedEq(it as u64), it as u64));
        rules.insert(SYS_clone, flags.into_iter().collect::<Result<_, _>>()?);
    }
    Ok(rules)
}

fn failing(rules: Rules, errno: c_int) -> Result<BpfProgram, BackendError> {
    let (action, arch) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(rules, SeccompAction::Allow, action, arch)?.try_into()
}

/// `ENOSYS` for newer numbers, x32's among them, and for `clone3`, whose flags no filter can see.
/// `EPERM` for the gap in the numbers. `seccompiler` has no ranges, so this one is written out.
fn unreviewed(is_admin: bool) -> BpfProgram {
    // `jt` and `jf` count the instructions to skip.
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let hidden = if is_admin { u32::MAX } else { SYS_clone3 as u32 };
    vec![
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0),
        step(BPF_JMP | BPF_JGT | BPF_K, LAST_REVIEWED, 1, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, hidden, 0, 1),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0, 0),
        step(BPF_JMP | BPF_JGT | BPF_K, arch::LAST_OWN, 0, 2),
        step(BPF_JMP | BPF_JGE | BPF_K, FIRST_COMMON, 1, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM as u32, 0, 0),
        step(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0),
    ]
}
