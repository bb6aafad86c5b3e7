//! What needs an engine on this machine, or is too slow to run on every engine. It runs on Docker
//! and, but for the tests whose names start with `on_docker`, on the embedded engine.

mod broken_copies;
mod commands;
mod doctor;
mod drift;
mod failed_opens;
mod files;
mod git;
mod killed_helpers;
mod machine;
mod managing;
mod manual;
mod mcp;
mod mcp_jobs;
mod misbehaving_guest;
mod mounts;
mod projects;
mod reading;
mod remembering;
mod replacing;
mod shortages;
mod stopping;
mod switches;
