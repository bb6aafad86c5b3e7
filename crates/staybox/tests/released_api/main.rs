//! The Rust interface of the last release, written out. While this compiles, so do the programs
//! that were written against it. Add to it at a release, and never change a line.
#![allow(dead_code, unused_variables)]

mod functions;
mod types;
