//! Shell sessions: each command is a new shell that begins as the last one ended.
//!
//! The shell finds code that restores the session in a file on a tmpfs. As it exits, it lists its
//! variables, aliases and functions into the same file, with builtins alone. The guest reads that
//! list, takes the secrets out, and stores what differs from a plain command's environment.

mod listing;
mod script;
mod secrets;
mod state;
mod store;

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use staybox_protocol::layout::WORKSPACE;
use staybox_protocol::{Failure, Program, Reply, Sender};

use self::listing::Listing;
use self::script::Dialect;
use self::secrets::Secrets;
use self::state::{Circumstances, State};
use self::store::Slot;
use crate::command::Launch;
use crate::failure::{failure, reason};
use crate::listen;
use crate::users::User;

/// The most that a shell may list of itself.
const LARGEST_LISTING: u64 = 4 << 20;

/// One command's stay in a session. Dropping it leaves the session as it was.
pub struct Visit {
    slot: Slot,
    state: State,
    circumstances: Circumstances,
    /// Where a command starts if the session has no directory.
    first_directory: PathBuf,
    /// Absent unless the command is a script.
    exchange: Option<Exchange>,
}

impl Visit {
    /// Sets a launch up to start from its session, if it names one.
    pub async fn begin(launch: &mut Launch, sender: &Sender) -> Result<Option<Self>, Failure> {
        let Some(session) = launch.command.session.take() else { return Ok(None) };
        let first = OsStr::from_bytes(session.first_directory.as_deref().unwrap_or_default());
        let is_script = matches!(launch.command.program, Program::Script(_));
        let is_bash = is_script && launch.shell().name == "bash";
        let mut notices = Vec::new();
        let slot = Slot::new(launch.user.uid, session.name);
        let state = slot.load().unwrap_or_else(|error| {
            notices.push(format!("the session begins anew: {}", reason(&error)));
            State::default()
        });
        let mut visit = Self {
            slot,
            state,
            circumstances: Circumstances {
                dialect: if is_bash { Dialect::Bash } else { Dialect::Sh },
                environment: launch.env.clone(),
                secrets: Secrets::new(&launch.command.env, |it| it.exists()),
            },
            first_directory: Path::new(WORKSPACE).join(first).components().collect(),
            exchange: None,
        };
        if launch.command.directory.is_none() {
            notices.extend(visit.leave_lost_directory(&launch.user)?);
            launch.directory = visit.directory();
        }
        visit.equip(launch).map_err(|error| failure("cannot restore the session", error))?;
        for notice in notices {
            let _ = sender.reply(Reply::Notice(notice)).await;
        }
        Ok(Some(visit))
    }

    /// Saves what the shell left, now that it has exited, and tells the host the directory.
    pub async fn end(mut self, sender: &Sender) {
        if let Err(error) = self.save() {
            let notice = format!("the session stays as it was: {}", reason(&error));
            let _ = sender.reply(Reply::Notice(notice)).await;
        }
        let directory = self.directory().as_os_str().as_bytes().to_vec();
        let _ = sender.reply(Reply::Directory(directory)).await;
    }

    fn directory(&self) -> PathBuf {
        let own = self.state.directory.as_deref().map(|it| OsStr::from_bytes(it).into());
        own.unwrap_or_else(|| self.first_directory.clone())
    }

    /// Moves to the workspace if the session's directory cannot be entered, and says so.
    fn leave_lost_directory(&mut self, user: &User) -> Result<Option<String>, Failure> {
        let directory = self.directory();
        if directory == Path::new(WORKSPACE) {
            return Ok(None);
        }
        // Looking up `.` in it takes the same rights as entering it.
        let Err(error) = user.with_file_rights(|| fs::metadata(directory.join(".")))? else {
            return Ok(None);
        };
        self.state.directory = Some(WORKSPACE.into());
        let _ = self.slot.save(&self.state);
        Ok(Some(format!(
            "the session cannot return to {} ({}), and goes on in {WORKSPACE}",
            directory.display(),
            reason(&error)
        )))
    }

    fn equip(&mut self, launch: &mut Launch) -> io::Result<()> {
        if !matches!(launch.command.program, Program::Script(_)) {
            self.state.export_into(&mut launch.env, &self.circumstances);
            return Ok(());
        }
        // Not through the shell's environment: a bad LD_PRELOAD must not keep it from starting.
        let exchange = Exchange::create(&launch.user)?;
        let code = script::restore(&self.state, &self.circumstances, &exchange.path);
        exchange.file.write_all_at(&code, 0)?;
        launch.frame = script::frame(self.circumstances.dialect, &exchange.path);
        self.exchange = Some(exchange);
        Ok(())
    }

    fn save(&mut self) -> io::Result<()> {
        let Some(exchange) = self.exchange.take() else { return Ok(()) };
        // A shell that was killed, or replaced by `exec`, has listed nothing.
        let Some(listing) = Listing::parse(&exchange.read()?, &self.circumstances.secrets) else {
            return Ok(());
        };
        let mut next = self.state.after(listing, &self.circumstances);
        if self.state.directory.is_none() {
            next.directory.take_if(|it| it == self.first_directory.as_os_str().as_bytes());
        }
        // So a command that changed nothing does not undo one that ran beside it.
        if next != self.state {
            self.slot.save(&next)?;
            self.state = next;
        }
        Ok(())
    }
}

/// The file that the guest and one shell share. A descriptor would not do: scripts close and
/// redirect them, and their children inherit them.
struct Exchange {
    path: String,
    file: File,
}

impl Exchange {
    fn create(user: &User) -> io::Result<Self> {
        thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
        // The socket is on a tmpfs, so no secret reaches a disk.
        let path = format!("{}.{}", listen::socket_path(), COUNT.replace(COUNT.get() + 1));
        let _ = fs::remove_file(&path);
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let exchange = Self { path, file };
        if !user.is_the_guests() {
            fchown(&exchange.file, Some(user.uid), Some(user.gid))?;
        }
        Ok(exchange)
    }

    fn read(&self) -> io::Result<Vec<u8>> {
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
