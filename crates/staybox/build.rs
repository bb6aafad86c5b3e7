//! Builds the guest as a small static Linux binary, for the library to embed.
//!
//! The guest is an ordinary library crate. This script wraps it in a package of its own under
//! `OUT_DIR`, because the guest needs another target, profile and linkage than its host.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed=STAYBOX_PREBUILT_GUEST");
    let guest = match env::var_os("STAYBOX_PREBUILT_GUEST") {
        Some(prebuilt) => {
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            PathBuf::from(prebuilt)
        }
        None => build_guest(&out.join("wrapper"))?,
    };
    let bytes = fs::read(&guest).map_err(|error| format!("{}: {error}", guest.display()))?;
    fs::write(out.join("guest"), &bytes)?;
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hasher::write(&mut hasher, &bytes);
    println!("cargo::rustc-env=STAYBOX_GUEST_ID={:016x}", std::hash::Hasher::finish(&hasher));
    if env::var_os("CARGO_FEATURE_KUBERNETES").is_some() {
        build_loader(&out.join("loader"))?;
    }
    Ok(())
}

/// The loader brings the guest into a pod. It has no dependencies, so `rustc` is enough.
fn build_loader(output: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=loader");
    let target = guest_target()?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["loader/main.rs", "--edition=2024", "--target", &target])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["-Ctarget-feature=+crt-static", "-Crelocation-model=static", "-o"])
        .arg(output);
    if target.ends_with("musl") {
        rustc.args(["-Clinker=rust-lld", "-Clink-self-contained=no"]);
    } else {
        rustc.arg("-Clink-arg=-nostartfiles");
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    }
    if !rustc.status()?.success() {
        return Err(format!(
            "cannot build the pod loader for {target}: run `rustup target add {target}`, \
             or turn off the `kubernetes` feature"
        )
        .into());
    }
    Ok(())
}

fn build_guest(wrapper: &Path) -> Result<PathBuf> {
    let sources = PathBuf::from(env::var("DEP_STAYBOX_GUEST_DIR")?);
    // The guest's build script is re-run, and this one with it, when any of its files changes.
    let protocol = sources.with_file_name("staybox-protocol");
    if protocol.exists() {
        println!("cargo::rerun-if-changed={}", protocol.display());
    }
    write_wrapper(wrapper, &sources)?;

    let target = guest_target()?;
    let target_dir = wrapper.join("target");
    let mut flags = vec!["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];
    if target.ends_with("musl") {
        // Rust's own linker, so that a Mac needs no cross toolchain.
        flags.push("-Clinker=rust-lld");
    }
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--profile=guest", "--quiet", "--target", &target])
        .current_dir(wrapper)
        // Sharing either directory with the outer build would deadlock on its lock.
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err(format!(
            "cannot build the guest for {target}: run `rustup target add {target}`, \
             or set STAYBOX_PREBUILT_GUEST to a guest built elsewhere"
        )
        .into());
    }
    Ok(target_dir.join(target).join("guest/guest"))
}

fn write_wrapper(wrapper: &Path, sources: &Path) -> Result<()> {
    fs::create_dir_all(wrapper.join("src"))?;
    let manifest = format!(
        r#"[workspace]

[package]
name = "guest"
edition = "2024"

[dependencies]
staybox-guest = {{ path = {sources:?} }}

# Its own name, so that the user's settings for release builds do not override it.
[profile.guest]
inherits = "release"
opt-level = "s"
lto = true
codegen-units = 1
panic = "abort"
strip = true
"#
    );
    fs::write(wrapper.join("Cargo.toml"), manifest)?;
    let main = "fn main() -> std::process::ExitCode { staybox_guest::main() }\n";
    fs::write(wrapper.join("src/main.rs"), main)?;
    // The outer build's versions: they are already downloaded, so this works offline too.
    let places = wrapper.ancestors().skip(1).chain(sources.ancestors());
    if let Some(lockfile) = places.map(|dir| dir.join("Cargo.lock")).find(|path| path.exists()) {
        fs::write(wrapper.join("Cargo.lock"), fs::read(lockfile)?)?;
    }
    Ok(())
}

/// musl where it is installed or there is no choice, else the host's own glibc.
fn guest_target() -> Result<String> {
    let host_target = env::var("TARGET")?;
    let musl = format!("{}-unknown-linux-musl", env::var("CARGO_CFG_TARGET_ARCH")?);
    let libraries = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", &musl])
        .output()?;
    let installed = Path::new(String::from_utf8(libraries.stdout)?.trim()).exists();
    Ok(if installed || !host_target.contains("-linux-") { musl } else { host_target })
}
