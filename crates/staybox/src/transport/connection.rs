//! One greeted connection to a guest, and the watch that is kept on it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use staybox_protocol::{
    GuestHello, HostHello, Opener, Role, VERSION, WireError, host_end, read_hello, write_hello,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::base::wait::DEADLINE;
use crate::engine::Pipe;

/// How long a guest may take to answer before the engine is asked what has become of it.
pub(crate) const PROMPT: Duration = Duration::from_millis(250);
/// How often a connection is looked at.
const TICK: Duration = Duration::from_secs(5);
/// How long an unused connection is kept, unless the sandbox's lifetime is shorter.
const KEEP_UNUSED: Duration = Duration::from_secs(30);

/// How the host reaches a guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// A socket straight to the guest, which needs a local Linux engine.
    Link,
    /// An exec through the engine.
    Bridge,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Link => "link",
            Self::Bridge => "bridge",
        })
    }
}

/// It ends when it is dropped.
pub(crate) struct Connection {
    pub opener: Opener,
    pub transport: Transport,
    pub boot: u64,
    /// The protocol that the guest speaks: one that an earlier release started may still run.
    pub version: u16,
    pub greeted: Instant,
    usage: Arc<Usage>,
    /// Its sender is dropped once the socket has been.
    driving: watch::Receiver<()>,
}

struct Usage(Mutex<Leases>);

struct Leases {
    held: usize,
    last_returned: Instant,
}

impl Usage {
    fn leases(&self) -> MutexGuard<'_, Leases> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps a connection from being dropped as unused.
pub(crate) struct Lease(Arc<Usage>);

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leases = self.0.leases();
        leases.held -= 1;
        leases.last_returned = Instant::now();
    }
}

impl Connection {
    /// Waits for the guest's hello, and only then answers it.
    pub async fn greet(
        mut pipe: Pipe,
        transport: Transport,
        role: Role,
        limit: Duration,
    ) -> Result<Self, WireError> {
        let handshake = async {
            let hello: GuestHello = read_hello(&mut pipe.reader).await?;
            write_hello(&mut pipe.writer, &HostHello { version: VERSION, role }).await?;
            Ok::<_, WireError>(hello)
        };
        let hello = timeout(limit, handshake).await.map_err(|_| WireError::Silent)??;

        let greeted = Instant::now();
        // The first lease is its maker's, who may be busy with the engine for a long time.
        let usage = Arc::new(Usage(Mutex::new(Leases { held: 1, last_returned: greeted })));
        let (opener, driver) = host_end(pipe.reader, pipe.writer);
        let (still_driving, driving) = watch::channel(());
        let watch = keep_watch(opener.clone(), usage.clone(), role);
        // Spawning copies a future several times over, on the stack.
        let driver = Box::pin(driver);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = driver => {}
                () = watch => {}
            }
            drop(still_driving);
        });
        Ok(Self {
            opener,
            transport,
            boot: hello.boot,
            version: hello.version,
            greeted,
            usage,
            driving,
        })
    }

    /// Gives it to a handle, which may be forgotten. Only from now on is it dropped if unused.
    pub fn hand_over(self) -> Arc<Self> {
        drop(Lease(self.usage.clone()));
        Arc::new(self)
    }

    /// Whoever then finds the connection alive can count on it not to be dropped as unused.
    pub fn lease(&self) -> Lease {
        self.usage.leases().held += 1;
        Lease(self.usage.clone())
    }

    /// Ends it, and waits until its socket is closed.
    pub async fn close(&self) {
        self.opener.end(WireError::Closed);
        // The runtime that drives it may be one that nobody polls any more.
        let _ = timeout(PROMPT, self.driving.clone().changed()).await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.opener.end(WireError::Closed);
    }
}

/// An owner's connection is its sandbox's life, so it is kept for good.
fn keep_unused(role: Role) -> Duration {
    match role {
        Role::Owner => Duration::MAX,
        Role::Observer | Role::Gateway => KEEP_UNUSED,
        Role::User(policy) => [policy.lifetime_seconds, policy.max_unattended_seconds]
            .into_iter()
            .filter(|&seconds| seconds > 0)
            .fold(KEEP_UNUSED, |shortest, seconds| shortest.min(Duration::from_secs(seconds))),
    }
}

/// Ends a connection that nobody uses, so that a forgotten handle lets its sandbox sleep, or
/// one on which a call waits for a guest that has gone silent.
async fn keep_watch(opener: Opener, usage: Arc<Usage>, role: Role) {
    let keep_unused = keep_unused(role);
    let tick = TICK.min(keep_unused / 2);
    // Counted in ticks, so that the time for which this process was suspended is not blamed.
    let mut silence = Duration::ZERO;
    let mut heard = opener.frames_heard();
    loop {
        sleep(tick).await;
        let (open_streams, _) = opener.streams();
        let leases = usage.leases();
        if open_streams + leases.held == 0 && leases.last_returned.elapsed() >= keep_unused {
            return opener.end(WireError::Closed);
        }
        let heard_before = std::mem::replace(&mut heard, opener.frames_heard());
        silence = if open_streams == 0 || heard != heard_before {
            Duration::ZERO
        } else {
            silence + tick
        };
        match role {
            _ if silence < DEADLINE => {}
            // The end of an owner's connection would be the end of its sandbox.
            Role::Owner => opener.abandon_streams(),
            _ => return opener.end(WireError::Silent),
        }
        if silence >= TICK {
            // The pong is noticed as a frame heard.
            drop(opener.ping());
        }
    }
}

#[cfg(test)]
mod tests {
    use staybox_protocol::IdlePolicy;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_outlasts_a_slow_open_but_not_a_forgotten_handle() {
        let (host, mut guest) = tokio::io::duplex(1024);
        write_hello(&mut guest, &GuestHello { version: VERSION, boot: 1 }).await.unwrap();
        let (reader, writer) = tokio::io::split(host);
        let pipe = Pipe { reader: Box::new(reader), writer: Box::new(writer) };
        let role = Role::User(IdlePolicy { lifetime_seconds: 1, max_unattended_seconds: 0 });
        let connection = Connection::greet(pipe, Transport::Link, role, DEADLINE).await.unwrap();
        assert!(timeout(10 * KEEP_UNUSED, connection.opener.ended()).await.is_err());

        let (connection, handed_over) = (connection.hand_over(), Instant::now());
        timeout(KEEP_UNUSED, connection.opener.ended()).await.unwrap();
        assert_eq!(handed_over.elapsed().as_secs(), 1);
    }
}
