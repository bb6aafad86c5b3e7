//! What a C library would supply: the entry point, a few system calls, and the memory functions
//! that the compiler calls.

use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_char};
use core::mem::ManuallyDrop;

/// A system call's number on x86-64, and on AArch64.
struct Call(usize, usize);

const READ: Call = Call(0, 63);
const WRITE: Call = Call(1, 64);
const CLOSE: Call = Call(3, 57);
const NANOSLEEP: Call = Call(35, 101);
const GETPID: Call = Call(39, 172);
const SENDFILE: Call = Call(40, 71);
const EXECVE: Call = Call(59, 221);
const GETUID: Call = Call(102, 174);
const GETGID: Call = Call(104, 176);
const GETGROUPS: Call = Call(115, 158);
const EXIT_GROUP: Call = Call(231, 94);
const OPENAT: Call = Call(257, 56);

const AT_FDCWD: usize = -100_isize as usize;
const O_RDONLY: usize = 0;
const O_WRONLY_CREAT_TRUNC: usize = 0o1101;

#[cfg(target_arch = "x86_64")]
global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
global_asm!(".globl _start", "_start:", "mov x0, sp", "bl {}", sym start);

unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: the kernel leaves the count of arguments on top of the stack, then the arguments,
    // then the environment, each list ending in a null.
    let (arguments, environment) = unsafe { (stack.add(1), stack.add(*stack + 2)) };
    crate::main(Strings(arguments.cast()), Strings(environment.cast()))
}

/// # Safety
/// Each argument that the call takes for a pointer must be valid for what the call does.
unsafe fn call(Call(x86_64, aarch64): Call, [a, b, c, d]: [usize; 4]) -> Option<usize> {
    let number = if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 };
    let result: isize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, options(nostack));
    }
    usize::try_from(result).ok()
}

/// The arguments or the environment, as the kernel laid them out.
#[derive(Clone, Copy)]
pub struct Strings(*const *const c_char);

impl Strings {
    pub fn as_ptr(self) -> *const *const c_char {
        self.0
    }

    pub fn iter<'a>(self) -> impl Iterator<Item = &'a CStr> {
        let mut next = self.0;
        // SAFETY: the list holds C strings that last as long as the process, up to a null that
        // this never steps past.
        core::iter::from_fn(move || unsafe {
            let string = CStr::from_ptr((*next).as_ref().map(|_| *next)?);
            next = next.add(1);
            Some(string)
        })
    }
}

pub struct File(usize);

pub static STDERR: ManuallyDrop<File> = ManuallyDrop::new(File(2));

impl File {
    fn open(directory: usize, path: &CStr, flags: usize, mode: usize) -> Option<Self> {
        // SAFETY: the path is a C string.
        unsafe { call(OPENAT, [directory, path.as_ptr() as usize, flags, mode]) }.map(Self)
    }

    /// Returns whether all of it was written.
    pub fn write(&self, bytes: &[u8]) -> bool {
        // SAFETY: the pointer and the length are one slice's.
        let count = unsafe { call(WRITE, [self.0, bytes.as_ptr() as usize, bytes.len(), 0]) };
        count == Some(bytes.len())
    }

    pub fn fill(&self, buffer: &mut [u8]) -> Option<usize> {
        // SAFETY: the pointer and the length are one slice's.
        unsafe { call(READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len(), 0]) }
    }

    pub fn append(&self, source: &Self) -> Option<()> {
        // SAFETY: the only pointer, to an offset, may be null.
        while unsafe { call(SENDFILE, [self.0, source.0, 0, 1 << 30]) }? > 0 {}
        Some(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer.
        unsafe { call(CLOSE, [self.0, 0, 0, 0]) };
    }
}

pub struct Directory(File);

impl Directory {
    pub fn open(path: &CStr) -> Option<Self> {
        File::open(AT_FDCWD, path, O_RDONLY, 0).map(Self)
    }

    pub fn read(&self, path: &CStr) -> Option<File> {
        File::open(self.0.0, path, O_RDONLY, 0)
    }

    pub fn create(&self, path: &CStr, mode: usize) -> Option<File> {
        File::open(self.0.0, path, O_WRONLY_CREAT_TRUNC, mode)
    }
}

/// The user and the group.
pub fn ids() -> (u32, u32) {
    // SAFETY: neither takes a pointer.
    let [user, group] = [GETUID, GETGID].map(|it| unsafe { call(it, [0; 4]) }.unwrap_or(0));
    (user as u32, group as u32)
}

pub fn has_groups_besides(primary: u32) -> bool {
    let mut only = primary;
    // SAFETY: there is room for the one group that is asked for. With more, the call fails.
    unsafe { call(GETGROUPS, [1, (&raw mut only) as usize, 0, 0]) }.is_none() || only != primary
}

pub fn is_first_process() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { call(GETPID, [0; 4]) == Some(1) }
}

pub fn nap() {
    let seconds_and_nanoseconds = [0_i64, 20_000_000];
    // SAFETY: that is the layout of a `timespec`.
    unsafe { call(NANOSLEEP, [seconds_and_nanoseconds.as_ptr() as usize, 0, 0, 0]) };
}

/// Returns only if it fails.
pub fn execute(program: &CStr, arguments: *const *const c_char, environment: Strings) {
    let pointers = [program.as_ptr() as usize, arguments as usize, environment.0 as usize, 0];
    // SAFETY: the kernel only reads through these, and refuses a bad one.
    unsafe { call(EXECVE, pointers) };
}

pub fn exit(code: usize) -> ! {
    loop {
        // SAFETY: it takes no pointer.
        unsafe { call(EXIT_GROUP, [code, 0, 0, 0]) };
    }
}

// `no_builtins` keeps the compiler from turning these loops into calls to themselves.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    // SAFETY: by C's contract, both hold `count` bytes.
    (0..count).for_each(|at| unsafe { *to.add(at) = *from.add(at) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, count: usize) -> *mut u8 {
    // SAFETY: by C's contract, it holds `count` bytes.
    (0..count).for_each(|at| unsafe { *to.add(at) = byte as u8 });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, count: usize) -> i32 {
    // SAFETY: by C's contract, both hold `count` bytes.
    let difference = |at| unsafe { i32::from(*left.add(at)) - i32::from(*right.add(at)) };
    (0..count).map(difference).find(|&it| it != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, count: usize) -> i32 {
    // SAFETY: the contract is the same.
    unsafe { memcmp(left, right, count) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(string: *const u8) -> usize {
    // SAFETY: by C's contract, a zero ends it.
    (0..).take_while(|&at| unsafe { *string.add(at) } != 0).count()
}
