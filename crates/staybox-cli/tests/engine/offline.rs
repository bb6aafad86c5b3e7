//! What needs no engine.
