//! Commands: starting one, and seeing it to its end.

mod defaults;
mod home;
mod launch;
mod running;
mod stdio;

pub use defaults::{Defaults, Environment};
pub use launch::{Frame, Launch, Launcher};
pub use running::Running;
pub use stdio::{Input, Output, Stdio};
