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
mod machine;
mod managing;
mod mcp;
mod mcp_jobs;
mod misbehaving_guest;
mod private_engine;
mod private_registry;
mod reading;
mod remembering;
mod replacing;
mod stopping;
mod sweeps;
mod switches;
