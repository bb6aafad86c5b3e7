//! What needs Docker itself, or is too slow to run on every engine.

mod adoption;
#[cfg(target_os = "linux")]
mod boundary;
mod commands;
mod compatibility;
mod discovery;
mod drift;
mod extras;
mod failed_opens;
mod files;
mod managing;
mod mcp;
mod misbehaving_guest;
mod private_engine;
mod private_registry;
mod sweeps;
mod switches;
