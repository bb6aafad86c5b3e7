//! A session, from the start of one command to its end.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use staybox_protocol::{Failure, Program, Reply, Sender};

use super::exchange::Exchange;
use super::listing::Listing;
use super::script;
use super::secrets::Secrets;
use super::shell::Dialect;
use super::state::{Context, State};
use super::store::Slot;
use crate::command::Launch;
use crate::sys::failure::{failure, reason};
use crate::sys::users::User;

/// A session that one command has open. Dropping it leaves the session as it was.
pub struct OpenSession {
    slot: Slot,
    state: State,
    context: Context,
    /// Where a command starts if the session has no directory.
    first_directory: PathBuf,
    /// Absent unless the command is a script.
    exchange: Option<Exchange>,
}

impl OpenSession {
    /// Sets a launch up to start from its session, if it names one.
    pub async fn open(launch: &mut Launch, sender: &Sender) -> Result<Option<Self>, Failure> {
        let Some(session) = launch.command.session.take() else { return Ok(None) };
        let first = OsStr::from_bytes(session.first_directory.as_deref().unwrap_or_default());
        let workdir = &launch.launcher.defaults.workdir;
        let is_script = matches!(launch.command.program, Program::Script(_));
        let is_bash = is_script && launch.shell().name == "bash";
        let mut notices = Vec::new();
        let slot = Slot::new(launch.user.uid, session.name);
        let state = slot.load().unwrap_or_else(|error| {
            notices.push(format!("the session begins anew: {}", reason(&error)));
            State::default()
        });
        let mut opened = Self {
            slot,
            state,
            context: Context {
                dialect: if is_bash { Dialect::Bash } else { Dialect::Sh },
                environment: launch.env.clone(),
                secrets: Secrets::new(&launch.command.env, |it| it.exists()),
            },
            first_directory: workdir.join(first).components().collect(),
            exchange: None,
        };
        if launch.command.directory.is_none() {
            notices.extend(opened.leave_lost_directory(&launch.user, workdir)?);
            launch.directory = opened.directory();
        }
        opened.equip(launch).map_err(|error| failure("cannot restore the session", error))?;
        for notice in notices {
            let _ = sender.reply(Reply::Notice(notice)).await;
        }
        Ok(Some(opened))
    }

    /// Saves what the shell left, now that it has exited, and tells the host the directory.
    pub async fn close(mut self, sender: &Sender) {
        if let Err(error) = self.save() {
            let notice = format!("the session stays as it was: {}", reason(&error));
            let _ = sender.reply(Reply::Notice(notice)).await;
        }
        let directory = self.directory().as_os_str().as_bytes().to_vec();
        let _ = sender.reply(Reply::Directory(directory)).await;
    }

    /// Saves what the shell left, unless another command has changed the session meanwhile.
    pub fn close_unless_overtaken(mut self) {
        if self.slot.load().is_ok_and(|stored| stored == self.state) {
            let _ = self.save();
        }
    }

    fn directory(&self) -> PathBuf {
        let own = self.state.directory.as_deref().map(|it| OsStr::from_bytes(it).into());
        own.unwrap_or_else(|| self.first_directory.clone())
    }

    /// Moves to `workdir` if the session's directory cannot be entered, and says so.
    fn leave_lost_directory(
        &mut self,
        user: &User,
        workdir: &Path,
    ) -> Result<Option<String>, Failure> {
        let directory = self.directory();
        if directory == workdir {
            return Ok(None);
        }
        // Looking up `.` in it takes the same rights as entering it.
        let Err(error) = user.with_file_rights(|| fs::metadata(directory.join(".")))? else {
            return Ok(None);
        };
        self.state.directory = Some(workdir.as_os_str().as_bytes().to_vec());
        let _ = self.slot.save(&self.state);
        Ok(Some(format!(
            "the session cannot return to {} ({}), and goes on in {}",
            directory.display(),
            reason(&error),
            workdir.display()
        )))
    }

    fn equip(&mut self, launch: &mut Launch) -> io::Result<()> {
        if !matches!(launch.command.program, Program::Script(_)) {
            self.state.export_into(&mut launch.env, &self.context);
            return Ok(());
        }
        // Not through the shell's environment: a bad LD_PRELOAD must not keep it from starting.
        let exchange = Exchange::create(&launch.user)?;
        let code = script::restore(&self.state, &self.context, &exchange.path);
        exchange.file.write_all_at(&code, 0)?;
        launch.frame = script::frame(self.context.dialect, &exchange.path);
        self.exchange = Some(exchange);
        Ok(())
    }

    fn save(&mut self) -> io::Result<()> {
        let Some(exchange) = self.exchange.take() else { return Ok(()) };
        // A shell that was killed, or replaced by `exec`, has listed nothing.
        let Some(listing) = Listing::parse(&exchange.read()?, &self.context.secrets) else {
            return Ok(());
        };
        let mut next = self.state.after(listing, &self.context);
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
