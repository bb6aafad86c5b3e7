//! What needs Docker itself, or is too slow to run on every engine.

mod adoption;
#[cfg(target_os = "linux")]
mod boundary;
mod broken_copies;
mod client_settings;
mod commands;
mod compatibility;
mod discovery;
mod doctor;
mod drift;
mod extras;
mod failed_opens;
mod files;
mod git;
mod killed_helpers;
mod machine;
mod managing;
mod mcp;
mod mcp_jobs;
mod misbehaving_guest;
mod mounts;
mod platforms;
mod private_engine;
mod private_registry;
mod projects;
mod reading;
mod remembering;
mod replacing;
mod security_modules;
mod shortages;
mod stopping;
mod sweeps;
mod switches;
