//! The `staybox` command.

fn main() {}
