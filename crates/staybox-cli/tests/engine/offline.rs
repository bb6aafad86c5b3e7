//! What needs no engine.

mod config;
mod cp;
mod no_engine;
