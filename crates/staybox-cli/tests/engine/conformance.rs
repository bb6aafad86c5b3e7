//! What holds on every engine. These tests reach an engine only through `support`.

mod commands;
mod cp;
mod doctor;
mod engine;
mod files;
mod git;
mod handles;
mod job_input;
mod jobs;
mod login;
mod machine;
mod mcp;
mod mounts;
mod network;
mod opening;
mod ports;
mod process_trees;
mod replacing;
mod secrets;
mod sessions;
mod sleep_and_sweep;
mod snapshots;
mod sudo;
mod terminal;
mod users;
