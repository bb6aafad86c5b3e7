//! Shell sessions: each command is a new shell that begins as the last one ended.
//!
//! The shell finds code that restores the session in a file on a tmpfs. As it exits, it lists its
//! variables, aliases and functions into the same file, with builtins alone. The guest reads that
//! list, takes the secrets out, and stores what differs from a plain command's environment.

mod exchange;
mod hash;
mod listing;
mod open;
mod script;
mod secrets;
mod shell;
mod state;
mod store;

pub use open::OpenSession;
