//! The user's terminal, while a command in the sandbox has one.

use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

/// Rows and columns, or the customary ones if there is no terminal to ask.
pub(super) fn size() -> (u16, u16) {
    let sizes = [stdout(), stdin(), stderr()].into_iter().flat_map(tcgetwinsize);
    sizes.map(|it| (it.ws_row, it.ws_col)).find(|it| it.0 > 0 && it.1 > 0).unwrap_or((24, 80))
}

/// Dropping it restores the terminal's modes.
pub(super) struct Terminal {
    original: Option<Termios>,
    resized: Signal,
    continued: Signal,
    quit: Signal,
}

impl Terminal {
    /// With `raw`, every key goes to the sandbox as it is typed, Ctrl-C and Ctrl-Z included.
    pub(super) fn enter(raw: bool) -> Result<Self, Failure> {
        let catch = |kind| {
            signal(kind).map_err(|error| Failure::new("cannot catch signals").caused_by(error))
        };
        let terminal = Self {
            resized: catch(SignalKind::window_change())?,
            continued: catch(SignalKind::from_raw(rustix::process::Signal::CONT.as_raw()))?,
            // Its default action would leave the terminal raw.
            quit: catch(SignalKind::quit())?,
            original: tcgetattr(stdin()).ok().filter(|_| raw),
        };
        terminal
            .make_raw()
            .map_err(|error| Failure::new("cannot set up the terminal").caused_by(error))?;
        Ok(terminal)
    }

    /// Keeps the command's terminal the same size. Returns a signal that asks to quit at once.
    pub(super) async fn follow(&mut self, resize: impl AsyncFn(u16, u16)) -> i32 {
        loop {
            // First for a change that came while the command was starting.
            let (rows, columns) = size();
            resize(rows, columns).await;
            tokio::select! {
                _ = self.resized.recv() => {}
                // The user's shell has had the terminal meanwhile.
                _ = self.continued.recv() => drop(self.make_raw()),
                _ = self.quit.recv() => return SignalKind::quit().as_raw_value(),
            }
        }
    }

    fn make_raw(&self) -> rustix::io::Result<()> {
        let Some(mut modes) = self.original.clone() else { return Ok(()) };
        modes.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &modes)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some(original) = &self.original {
            // It fails only for a terminal that has hung up.
            let _ = tcsetattr(stdin(), OptionalActions::Now, original);
        }
    }
}
