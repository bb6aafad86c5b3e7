//! What needs Docker itself, or is too slow to run on every engine.

mod commands;
