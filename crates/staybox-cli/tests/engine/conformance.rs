//! What holds on every engine. These tests reach an engine only through `support`.

mod commands;
mod process_trees;
mod terminal;
mod users;
