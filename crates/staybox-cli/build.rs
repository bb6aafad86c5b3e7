//! Links the command so that it starts quickly: a warm `run` is little more than its start.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const QUICK_START: [&str; 2] = [
    // At a fixed address there are no pointers to adjust, which would copy a hundred pages.
    "-no-pie",
    // The unwinder is all that is needed of one more shared library.
    "-Wl,--whole-archive,-lgcc_eh,--no-whole-archive",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_dynamic = !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_dynamic && variable("TARGET").ends_with("-linux-gnu") {
        for argument in QUICK_START.into_iter().filter(|argument| linker_takes(argument)) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// Links an empty program as the real one will be linked.
fn linker_takes(argument: &str) -> bool {
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .current_dir(&out)
        .args(["probe.rs", "--target", &variable("TARGET"), &format!("-Clink-arg={argument}")])
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    std::fs::write(out.join("probe.rs"), "fn main() {}").is_ok()
        && rustc.output().is_ok_and(|output| output.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
