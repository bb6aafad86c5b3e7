//! The promises hold whatever several clients do at once, and wherever one fails or dies.
//!
//! `PROPTEST_CASES=20000 cargo test promises` tries harder.

mod client;
mod promises;
