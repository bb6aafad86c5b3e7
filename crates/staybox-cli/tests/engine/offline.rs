//! What needs no engine.

mod cp;
mod no_engine;
