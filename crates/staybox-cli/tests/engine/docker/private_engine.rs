//! Tests that stop or restart an engine, and so have one of their own. They need root.

mod discovery;
mod restart;
