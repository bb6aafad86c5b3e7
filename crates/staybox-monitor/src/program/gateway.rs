//! A monitor that is only the gateway of a sandbox with rules. It ends with that sandbox's guest.

use std::fs::{self, File};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::stat;
use rustix::process::{DumpableBehavior, set_dumpable_behavior, setsid};
use staybox_gateway::{Policy, Rules, Service, Way};
use staybox_protocol::layout::GATEWAY_HANDOFF_NAME;

use super::proof::{identity, is_proof};
use super::sys;
use crate::api::failure::Context;
use crate::api::gateway::{Request, SOCKET};
use crate::api::{Failure, FailureKind, Gateway, GatewayOrder, Refreshed, Result, Served, wire};

/// How long a client may take to send its request, or to take its answer.
const CLIENT_DEADLINE: Duration = Duration::from_secs(2);

pub struct Running {
    service: Service,
    listener: UnixListener,
    directory: PathBuf,
    /// Without the values.
    served: Served,
}

/// A socket's file. If another has taken its place or it is gone, no client can change our rules.
#[derive(Clone)]
struct Place(PathBuf, (u64, u64));

impl Place {
    fn is_ours(&self) -> bool {
        stat(&self.0).map(identity) == Ok(self.1)
    }
}

/// Leaves the client's process behind, and starts. Also gives the secrets that have no value.
pub fn start(client: &UnixStream) -> Result<(Running, Vec<String>)> {
    let lost = || Failure::new(FailureKind::Other, "the gateway's order is lost");
    let (order, mut descriptors) = wire::receive(client, "the client")?.ok_or_else(lost)?;
    let GatewayOrder { mut served, directory, shared, is_framed, is_redirected } = order;
    let socket = descriptors.pop().ok_or_else(lost)?;
    // SAFETY: the process has one thread so far.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).context("start the gateway"),
        0 => {}
        _ => sys::exit(0),
    }
    setsid().context("start a session")?;

    let (listener, place) = listen(&directory, SOCKET).context("make the gateway's socket")?;
    // Without one, the guest relays.
    let (handoff, handoff_place) =
        shared.and_then(|it| listen(&it, GATEWAY_HANDOFF_NAME).ok()).unzip();
    // No core file may hold a secret. This closes `/proc/self`, so it comes after the sockets.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("forbid core files")?;
    let places = Vec::from_iter(handoff_place.into_iter().chain([place.clone()]));
    let end = move || {
        places.iter().filter(|it| it.is_ours()).for_each(|it| _ = fs::remove_file(&it.0));
        sys::exit(0)
    };
    let way = Way { socket, is_framed, handoff, is_redirected };
    let service = Service::start(way, move || place.is_ours(), end).context("reach the guest")?;
    let values = std::mem::take(&mut served.values);
    service.set_policy(policy(&served.rules)?, values).context("set up the sandbox's network")?;
    let missing = service.refresh([].into()).context("reach the gateway")?;
    Ok((Running { service, listener, directory, served }, missing))
}

fn listen(directory: &Path, name: &str) -> io::Result<(UnixListener, Place)> {
    let (opened, path) = (File::open(directory)?, directory.join(name));
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(wire::path_of(&opened).join(name))?;
    let file = identity(stat(&path)?);
    Ok((listener, Place(path, file)))
}

fn policy(rules: &Rules) -> Result<Policy> {
    Policy::parse(rules).map_err(|bad| {
        Failure::new(FailureKind::Invalid, "the gateway cannot read a rule").with_hint(bad.0)
    })
}

impl Running {
    /// Returns when it is asked to quit.
    pub fn serve(mut self) {
        loop {
            let Ok((client, _)) = self.listener.accept() else {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            };
            let _ = client.set_read_timeout(Some(CLIENT_DEADLINE));
            let _ = client.set_write_timeout(Some(CLIENT_DEADLINE));
            let Ok(Some((request, proof))) = wire::receive(&client, "the client") else { continue };
            let _ = match request {
                _ if !is_proof(&proof, &self.directory.join(Gateway::PROOF)) => continue,
                Request::Refresh { served, changes_rules } => {
                    wire::send(&client, &self.refresh(served, changes_rules), &[])
                }
                Request::Records { container, since } => {
                    let records =
                        (container == self.served.container).then(|| self.service.records(since));
                    wire::send(&client, &records.transpose().context("read the log"), &[])
                }
                Request::Quit => return,
            };
        }
    }

    fn refresh(&mut self, served: Served, changes_rules: bool) -> Result<Refreshed> {
        let Served { container, boot, rules, values } = served;
        if (&container, boot) != (&self.served.container, self.served.boot) {
            return Ok(Refreshed::Absent);
        }
        if rules != self.served.rules {
            if !changes_rules {
                return Ok(Refreshed::OtherRules);
            }
            let policy = policy(&rules)?;
            // They are in force even if the guest then fails to hear of them.
            self.served.rules = rules;
            self.service
                .set_policy(policy, values.clone())
                .context("tell the sandbox of its rules")?;
        }
        self.service.refresh(values).map(Refreshed::Agreed).context("reach the gateway")
    }
}
