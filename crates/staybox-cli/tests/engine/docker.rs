//! What needs Docker itself, or is too slow to run on every engine.

mod adoption;
mod broken_copies;
mod commands;
mod compatibility;
mod discovery;
mod drift;
mod extras;
mod failed_opens;
mod files;
mod killed_helpers;
mod managing;
mod mcp;
mod misbehaving_guest;
mod private_engine;
mod private_registry;
mod remembering;
mod replacing;
mod stopping;
mod sweeps;
mod switches;
