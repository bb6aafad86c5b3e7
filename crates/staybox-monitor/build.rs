//! Tells the library's build script where the monitor's sources are.

fn main() {
    println!("cargo::metadata=dir={}", env!("CARGO_MANIFEST_DIR"));
}
