//! What needs Docker itself, or is too slow to run on every engine.

mod adoption;
mod commands;
mod drift;
mod failed_opens;
mod private_engine;
mod sweeps;
