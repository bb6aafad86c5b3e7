//! A host with only a loopback device, and a sandbox in it.

use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::thread::{UnshareFlags, unshare_unsafe};
use staybox_gateway::{Capture, Policy, RESOLV_CONF};

/// Both are on the host's loopback device.
pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(11, 0, 0, 1);
pub const PRIVATE: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

const HOSTS: &str = "11.0.0.1 public.test\n10.0.0.1 private.test\n127.0.0.1 loopback.test
10.0.0.1 mixed.test\n11.0.0.1 mixed.test\n2a00::1 six.test
2a00::1 dual.test\n11.0.0.1 dual.test\n";
const INSIDE: &str = "STAYBOX_TEST_IN_NAMESPACE";
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the calling test again as the root of new namespaces, where it runs `test`.
pub fn on_a_host(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        shell("ip link set lo up; ip address add 11.0.0.1 dev lo; ip address add 10.0.0.1 dev lo");
        shell("ip address add 2a00::1 dev lo nodad; mount -t tmpfs tmpfs /dev/shm");
        replace("/etc/hosts", HOSTS);
        replace("/etc/nsswitch.conf", "hosts: files\n");
        return test();
    }
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs([(INSIDE, "1"), ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"), ("RESOLV_MULTI", "on")])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Runs `test` on a thread whose only network is a gateway with this policy.
pub fn in_a_sandbox(policy: Policy, test: impl FnOnce() + Send) {
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            // SAFETY: the table of descriptors stays shared.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWNS) }.unwrap();
            sender.send(Capture::install().unwrap().into_fds()).unwrap();
            replace("/etc/hosts", "");
            replace("/etc/nsswitch.conf", "hosts: dns\n");
            replace("/etc/resolv.conf", RESOLV_CONF);
            test();
        });
        staybox_gateway::spawn(Capture::from_fds(receiver.recv().unwrap()), policy).unwrap();
    });
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

pub fn replace(path: &str, text: &str) {
    // Nothing can be mounted on a file that has been deleted, so these go with the tmpfs.
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().keep().unwrap().1;
    fs::write(&file, text).unwrap();
    shell(&format!("mount --bind {} {path}", file.display()));
}

/// Serves each connection on a thread of its own.
pub fn serve(address: &str, handle: impl Fn(TcpStream) + Copy + Send + 'static) {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || handle(socket));
        }
    });
}

/// The address that the C library finds. In a process of its own, as it keeps state.
pub fn resolve(name: &str) -> Option<Ipv4Addr> {
    let output = Command::new("getent").args(["ahosts", name]).output().unwrap();
    Some(String::from_utf8(output.stdout).unwrap().split_whitespace().next()?.parse().unwrap())
}

pub fn connect(address: Ipv4Addr, port: u16) -> io::Result<TcpStream> {
    let socket = TcpStream::connect((address, port))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}

/// All that the server there says.
pub fn hear(address: Ipv4Addr, port: u16) -> Result<String, io::ErrorKind> {
    connect(address, port).and_then(read_all).map_err(|error| error.kind())
}

pub fn read_all(mut socket: impl Read) -> io::Result<String> {
    let mut text = String::new();
    socket.read_to_string(&mut text).map(|_| text)
}
