//! What needs no engine.

mod config;
mod cp;
mod layers;
mod mcp;
mod no_engine;
mod self_signed;
mod usage;
