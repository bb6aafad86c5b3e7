//! What needs no engine.

mod no_engine;
