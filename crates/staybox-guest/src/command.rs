//! Commands: starting one, and seeing it to its end.

mod account;
mod defaults;
mod home;
mod launch;
mod login;
mod not_found;
mod places;
mod profile;
mod running;
mod stdio;

pub use defaults::{Defaults, Environment};
pub use launch::{Frame, Launch, Launcher};
pub use not_found::{NOT_FOUND, Search};
pub use profile::Logins;
pub use running::Running;
pub use stdio::{Input, Output, Stdio, open_terminal};
