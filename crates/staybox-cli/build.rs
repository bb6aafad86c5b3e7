//! Links the command so that it starts quickly: a warm `run` is little more than its start.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=startup.ld");
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    let mut arguments = Vec::new();
    if variable("TARGET").ends_with("-linux-gnu") && !is_static {
        // At a fixed address there are no pointers to adjust, which would copy some 75 pages.
        arguments.push("-no-pie".to_owned());
        // The unwinder is all that is needed of one more shared library.
        arguments.push("-Wl,--whole-archive,-lgcc_eh,--no-whole-archive".to_owned());
    }
    // Only lld knows that option. GNU ld would take many minutes over the script's patterns.
    if variable("PROFILE") == "release" && linker_takes("-Wl,--no-warn-symbol-ordering") {
        // With the functions of a warm `run` side by side, far fewer pages are mapped.
        arguments.push(format!("-T{}/startup.ld", variable("CARGO_MANIFEST_DIR")));
    }
    for argument in arguments.iter().filter(|argument| linker_takes(argument)) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// Links an empty program as the real one will be linked. Not every linker takes every argument.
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
