//! Where the guest lives in a sandbox and how it is started.
//!
//! Containers record these paths and arguments when they are created, and a later guest is then
//! started with them. They are as fixed as the wire format.

use crate::message::IdlePolicy;

/// The guest, where the host uploaded it into the container's own file system.
pub const UPLOADED_GUEST: &str = "/.staybox/guest";
/// The read-only mount through which a local host shares the guest and the handoff socket.
pub const HOST_MOUNT: &str = "/.staybox/host";
/// The guest's file name in [`HOST_MOUNT`].
pub const MOUNTED_GUEST_NAME: &str = "guest";
/// The socket in [`HOST_MOUNT`] from which the guest fetches the link's listening descriptor.
pub const HANDOFF_NAME: &str = "handoff.sock";
/// The socket in [`HOST_MOUNT`] through which the guest sends sockets to its gateway.
pub const GATEWAY_HANDOFF_NAME: &str = "gateway.sock";
/// The image's certificate authorities, and the gateway's. No snapshot holds `/dev`.
pub const CERTIFICATES: &str = "/dev/staybox-certificates.pem";
/// Sessions and job logs. It lasts through sleep, and goes with the container.
pub const STATE_DIR: &str = "/.staybox/state";
/// Where the bridge reaches the guest. `/dev` is a fresh, root-owned tmpfs on every start.
pub const BRIDGE_SOCKET: &str = "/dev/staybox.sock";
/// The default working directory.
pub const WORKSPACE: &str = "/workspace";
/// As [`ServeArgs::workdir`], the image's `WORKDIR`. The engine must start the guest there, or put
/// the path in this word's place.
pub const IMAGE_WORKDIR: &str = "image";

/// The first argument of a guest that relays its stdio to [`BRIDGE_SOCKET`].
pub const BRIDGE: &str = "bridge";
/// The first argument of a guest that serves.
pub const SERVE: &str = "serve";

/// How many seconds processes get to end when a sandbox stops: as many as `docker stop` gives.
pub const GRACE_SECONDS: u64 = 10;
/// How many seconds a guest is given to stop: that grace, and time to kill what is left.
pub const STOP_SECONDS: u64 = GRACE_SECONDS + 3;

/// What the sandbox is to the guest that serves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// It outlives its clients, and sleeps when idle.
    #[default]
    Persistent,
    /// It ends with its owner's connection.
    Ephemeral,
    /// Another tool made it, so the guest is a daemon in it rather than PID 1.
    Adopted,
}

/// The arguments that follow [`SERVE`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServeArgs {
    /// What the sandbox is to the guest.
    pub mode: Mode,
    /// The policy that holds until a client brings its own.
    pub idle: IdlePolicy,
    /// How long processes get to end. The engine must allow the guest a little more.
    pub grace_seconds: Option<u64>,
    /// The default user of commands, as `NAME|UID[:GROUP|GID]`. Root if absent.
    pub user: Option<String>,
    /// Whether `HOME` comes from the image, rather than from the runtime's view of root.
    pub image_sets_home: bool,
    /// Whether the workspace is staybox's own volume, which the guest may give to the user.
    pub owns_workspace: bool,
    /// Whether `/etc/hosts` is the container's own, which the guest may add to.
    pub owns_hosts: bool,
    /// Where commands start: an absolute path, or [`IMAGE_WORKDIR`]. [`WORKSPACE`] if absent.
    pub workdir: Option<String>,
    /// Whether a plain user may become root.
    pub sudo: bool,
    /// A script to run as a job.
    pub on_start: Option<String>,
    /// The highest id that the task's earlier containers gave a job, which that one must not have.
    pub last_job_id: u64,
    /// Whether that script gets a login shell's variables.
    pub login: bool,
    /// Whether idleness alone must not stop it, as its runtime drops its files at a stop.
    pub stays_awake: bool,
    /// Whether its network is a gateway, which the start script then waits for.
    pub awaits_gateway: bool,
}

impl ServeArgs {
    /// The arguments, [`SERVE`] included.
    pub fn to_args(&self) -> Vec<String> {
        let mut args = vec![
            SERVE.to_owned(),
            format!("--lifetime={}", self.idle.lifetime_seconds),
            format!("--max-unattended={}", self.idle.max_unattended_seconds),
        ];
        args.extend(self.grace_seconds.map(|seconds| format!("--grace={seconds}")));
        args.extend((self.last_job_id > 0).then(|| format!("--last-job={}", self.last_job_id)));
        let values =
            [("--user", &self.user), ("--workdir", &self.workdir), ("--on-start", &self.on_start)];
        args.extend(
            values.iter().filter_map(|(name, it)| Some(format!("{name}={}", it.as_ref()?))),
        );
        let switches = [
            ("--ephemeral", self.mode == Mode::Ephemeral),
            ("--adopted", self.mode == Mode::Adopted),
            ("--image-sets-home", self.image_sets_home),
            ("--owns-workspace", self.owns_workspace),
            ("--owns-hosts", self.owns_hosts),
            ("--sudo", self.sudo),
            ("--login", self.login),
            ("--stays-awake", self.stays_awake),
            ("--awaits-gateway", self.awaits_gateway),
        ];
        args.extend(switches.iter().filter(|(_, on)| *on).map(|(name, _)| (*name).to_owned()));
        args
    }

    /// Reads the arguments after [`SERVE`]. Unknown ones are skipped: a newer host wrote them.
    pub fn parse<'a>(args: impl IntoIterator<Item = &'a str>) -> Self {
        let mut parsed = Self::default();
        for arg in args {
            match arg.split_once('=').unwrap_or((arg, "")) {
                ("--lifetime", n) => parsed.idle.lifetime_seconds = n.parse().unwrap_or(0),
                ("--max-unattended", n) => {
                    parsed.idle.max_unattended_seconds = n.parse().unwrap_or(0);
                }
                ("--grace", n) => parsed.grace_seconds = n.parse().ok(),
                ("--user", user) => parsed.user = Some(user.to_owned()),
                ("--ephemeral", _) => parsed.mode = Mode::Ephemeral,
                ("--adopted", _) => parsed.mode = Mode::Adopted,
                ("--image-sets-home", _) => parsed.image_sets_home = true,
                ("--owns-workspace", _) => parsed.owns_workspace = true,
                ("--owns-hosts", _) => parsed.owns_hosts = true,
                ("--workdir", path) => parsed.workdir = Some(path.to_owned()),
                ("--sudo", _) => parsed.sudo = true,
                ("--on-start", script) => parsed.on_start = Some(script.to_owned()),
                ("--last-job", n) => parsed.last_job_id = n.parse().unwrap_or(0),
                ("--login", _) => parsed.login = true,
                ("--stays-awake", _) => parsed.stays_awake = true,
                ("--awaits-gateway", _) => parsed.awaits_gateway = true,
                _ => {}
            }
        }
        parsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_keep_their_released_spelling() {
        let args = ServeArgs {
            mode: Mode::Ephemeral,
            idle: IdlePolicy { lifetime_seconds: 300, max_unattended_seconds: 7 },
            user: Some("1000:a=b".into()),
            image_sets_home: true,
            owns_workspace: true,
            ..ServeArgs::default()
        };
        let line = "serve --lifetime=300 --max-unattended=7 --user=1000:a=b --ephemeral \
                    --image-sets-home --owns-workspace";
        assert_eq!(args.to_args().join(" "), line);
        assert_eq!(ServeArgs::parse(line.split(' ').skip(1).chain(["--from-the-future"])), args);
    }

    #[test]
    fn a_script_is_one_argument_whatever_it_holds() {
        let args = ServeArgs {
            owns_hosts: true,
            workdir: Some("/a b".into()),
            on_start: Some("A=b c\n--sudo".into()),
            login: true,
            ..ServeArgs::default()
        };
        let words = args.to_args();
        let expected = ["--workdir=/a b", "--on-start=A=b c\n--sudo", "--owns-hosts", "--login"];
        assert_eq!(words[3..], expected);
        assert_eq!(ServeArgs::parse(words.iter().map(String::as_str)), args);
    }
}
