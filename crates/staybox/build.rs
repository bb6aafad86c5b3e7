//! Builds the guest as a small static Linux binary, for the library to embed: one for the library's
//! own architecture, and one for the other of x86-64 and Arm where the toolchain has the target.
//! On Linux it builds the embedded engine's monitor too.
//!
//! Each is an ordinary library crate. This script wraps it in a package of its own under
//! `OUT_DIR`, because it needs another target, profile and linkage than its host.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let wrapper = out.join("wrapper");
    let own = Target::own()?;
    let prebuilt = GUEST.prebuilt();
    let guest = prebuilt.clone().map_or_else(|| GUEST.build(&wrapper, &own), Ok)?;
    embed(&guest, &out.join("guest"), "STAYBOX_GUEST_ID")?;
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        let monitor = MONITOR.prebuilt().map_or_else(|| MONITOR.build(&wrapper, &own), Ok)?;
        embed(&monitor, &out.join("monitor"), "STAYBOX_MONITOR_ID")?;
    }
    build_loader(&out.join("loader"), &own)?;

    // Empty files stand for a guest that this toolchain cannot build.
    let (guest, loader) = (out.join("other-guest"), out.join("other-loader"));
    fs::write(&guest, "")?;
    fs::write(&loader, "")?;
    let mut built = guest.clone();
    if let Some(other) = Target::other()?.filter(|_| prebuilt.is_none()) {
        match build_loader(&loader, &other).and_then(|()| GUEST.build(&wrapper, &other)) {
            Ok(path) => built = path,
            // A cross linker may be there without its C library, and for another project's sake.
            Err(error) if !other.is_musl() => println!("cargo::warning={error}"),
            Err(error) => return Err(error),
        }
    }
    embed(&built, &guest, "STAYBOX_OTHER_GUEST_ID")
}

/// Puts a program where the library includes it from, and its hash in `variable`.
fn embed(program: &Path, place: &Path, variable: &str) -> Result<()> {
    let bytes = fs::read(program).map_err(|error| format!("{}: {error}", program.display()))?;
    fs::write(place, &bytes)?;
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hasher::write(&mut hasher, &bytes);
    println!("cargo::rustc-env={variable}={:016x}", std::hash::Hasher::finish(&hasher));
    Ok(())
}

/// The loader brings the guest into a pod. It has no dependencies, so `rustc` is enough.
fn build_loader(output: &Path, target: &Target) -> Result<()> {
    if env::var_os("CARGO_FEATURE_KUBERNETES").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=loader");
    let triple = &target.triple;
    let status = Command::new(env::var("RUSTC")?)
        .args(["loader/main.rs", "--edition=2024", "--target", triple])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(target.static_flags())
        .arg(if target.is_musl() { "-Clink-self-contained=no" } else { "-Clink-arg=-nostartfiles" })
        .arg("-o")
        .arg(output)
        .status()?;
    if !status.success() {
        return Err(format!(
            "cannot build the pod loader for {triple}: run `rustup target add {triple}`, \
             or turn off the `kubernetes` feature"
        )
        .into());
    }
    Ok(())
}

/// A program that the library carries. Its crate is `staybox-NAME`.
struct Program {
    name: &'static str,
    /// The crates beside it that it is made from too.
    parts: &'static [&'static str],
    /// The crates that only it has, which a debug build leaves unoptimised.
    own_crates: &'static [&'static str],
    /// Those that mostly wait for the kernel, and are built as small as can be.
    small_crates: &'static [&'static str],
}

const GUEST: Program = Program {
    name: "guest",
    parts: &["staybox-protocol", "staybox-vault"],
    own_crates: &[],
    small_crates: &["staybox-guest"],
};
const MONITOR: Program = Program {
    name: "monitor",
    parts: &["staybox-protocol", "staybox-gateway", "staybox-vault"],
    own_crates: &[
        "monitor",
        "staybox-monitor",
        "staybox-gateway",
        "hyper",
        "hyper-util",
        "http",
        "rustls",
        "rcgen",
        "time",
    ],
    small_crates: &[],
};

impl Program {
    fn variable(&self) -> String {
        format!("STAYBOX_PREBUILT_{}", self.name.to_uppercase())
    }

    fn prebuilt(&self) -> Option<PathBuf> {
        println!("cargo::rerun-if-env-changed={}", self.variable());
        let path = PathBuf::from(env::var_os(self.variable())?);
        println!("cargo::rerun-if-changed={}", path.display());
        Some(path)
    }

    /// All programs have one profile and one target directory, so that they share dependencies.
    fn build(&self, wrappers: &Path, target: &Target) -> Result<PathBuf> {
        let (name, triple) = (self.name, &target.triple);
        let sources = PathBuf::from(env::var(format!("DEP_STAYBOX_{}_DIR", name.to_uppercase()))?);
        // Its own build script is re-run, and this one with it, when any of its files changes.
        for part in self.parts.iter().map(|it| sources.with_file_name(it)).filter(|it| it.exists())
        {
            println!("cargo::rerun-if-changed={}", part.display());
        }
        let (wrapper, target_dir) = (wrappers.join(name), wrappers.join("target"));
        self.write_wrapper(&wrapper, &sources)?;

        let flags = [target.static_flags(), target.shrinking_flags(wrappers)?].concat();
        let status = Command::new(env::var("CARGO")?)
            .args(["build", "--profile=guest", "--quiet", "--target", triple])
            // The outer build has judged the compiler, or was told not to.
            .arg("--ignore-rust-version")
            .current_dir(wrapper)
            // Sharing either directory with the outer build would deadlock on its lock.
            .env("CARGO_TARGET_DIR", &target_dir)
            .env("CARGO_BUILD_BUILD_DIR", &target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .envs(target.c_compiler()?)
            .status()?;
        if !status.success() {
            return Err(format!(
                "cannot build the {name} for {triple}: run `rustup target add {triple}`, \
                 or set {} to a {name} built elsewhere",
                self.variable()
            )
            .into());
        }
        Ok(target_dir.join(triple).join("guest").join(name))
    }

    fn write_wrapper(&self, wrapper: &Path, sources: &Path) -> Result<()> {
        let name = self.name;
        fs::create_dir_all(wrapper.join("src"))?;
        let mut manifest = format!(
            r#"[workspace]

[package]
name = "{name}"
edition = "2024"

[dependencies]
staybox-{name} = {{ path = {sources:?} }}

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
        for package in self.small_crates {
            manifest += &format!("package.{package}.opt-level = 'z'\n");
        }
        if env::var("PROFILE")? == "debug" {
            for package in self.own_crates {
                manifest += &format!("package.{package}.opt-level = 0\n");
            }
        }
        fs::write(wrapper.join("Cargo.toml"), manifest)?;
        let main = format!("fn main() -> std::process::ExitCode {{ staybox_{name}::main() }}\n");
        fs::write(wrapper.join("src/main.rs"), main)?;
        // The outer build's versions: they are already downloaded, so this works offline too.
        let places = wrapper.ancestors().skip(2).chain(sources.ancestors());
        if let Some(lock) = places.map(|dir| dir.join("Cargo.lock")).find(|path| path.exists()) {
            fs::write(wrapper.join("Cargo.lock"), fs::read(lock)?)?;
        }
        Ok(())
    }
}

/// A Linux target, and what links for it.
struct Target {
    triple: String,
    linker: Option<String>,
}

impl Target {
    /// For the library's architecture: musl where it is installed or there is no choice, else the
    /// library's own glibc.
    fn own() -> Result<Self> {
        let (musl, triple) = (Self::musl(&env::var("CARGO_CFG_TARGET_ARCH")?), env::var("TARGET")?);
        if musl.is_installed()? || !triple.contains("-linux-") || triple == musl.triple {
            return Ok(musl);
        }
        Ok(Self { triple, linker: env::var("RUSTC_LINKER").ok() })
    }

    /// For the other one of x86-64 and Arm, if this toolchain can build for it.
    fn other() -> Result<Option<Self>> {
        // rustup rewrites this list when a target is added.
        let components = print(&["sysroot"])?.join("lib/rustlib/components");
        if components.exists() {
            println!("cargo::rerun-if-changed={}", components.display());
        }
        let is_x86 = env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64";
        let architecture = if is_x86 { "aarch64" } else { "x86_64" };
        let musl = Self::musl(architecture);
        if musl.is_installed()? {
            return Ok(Some(musl));
        }
        let linker = format!("{architecture}-linux-gnu-gcc");
        let links = Command::new(&linker).arg("--version").output().is_ok();
        let gnu =
            Self { triple: format!("{architecture}-unknown-linux-gnu"), linker: Some(linker) };
        Ok((links && gnu.is_installed()?).then_some(gnu))
    }

    /// Rust's own linker serves, so that a Mac needs no cross toolchain.
    fn musl(architecture: &str) -> Self {
        let triple = format!("{architecture}-unknown-linux-musl");
        Self { triple, linker: Some("rust-lld".to_owned()) }
    }

    fn is_musl(&self) -> bool {
        self.triple.ends_with("musl")
    }

    fn is_installed(&self) -> Result<bool> {
        let libraries = print(&["target-libdir", "--target", &self.triple])?;
        Ok(libraries.exists())
    }

    /// The variable that names a compiler for the C in the monitor's TLS, unless the user has. That
    /// needs nothing of a C library, so the machine's own serves for musl too.
    fn c_compiler(&self) -> Result<Option<(String, &'static str)>> {
        let variable = format!("CC_{}", self.triple.replace('-', "_"));
        let is_chosen = [&*variable, "TARGET_CC", "CC"].iter().any(|it| env::var_os(it).is_some());
        let is_native = env::var("HOST")? == env::var("TARGET")?;
        Ok((is_native && !is_chosen).then_some((variable, "cc")))
    }

    fn static_flags(&self) -> Vec<String> {
        let linkage = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];
        let linker = self.linker.iter().map(|linker| format!("-Clinker={linker}"));
        linkage.into_iter().map(str::to_owned).chain(linker).collect()
    }

    /// glibc doubles a small program. A panic aborts, so the unwind tables can go, a tenth of it.
    fn shrinking_flags(&self, scratch: &Path) -> Result<Vec<String>> {
        // Only Rust's own lld takes these, and it is the default for this target alone.
        let lld = print(&["target-libdir"])?.with_file_name("bin").join("gcc-ld");
        if self.triple != "x86_64-unknown-linux-gnu" || self.linker.is_some() || !lld.exists() {
            return Ok(Vec::new());
        }
        let script = scratch.join("shrink.ld");
        fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;")?;
        let arguments = [&format!("-T{}", script.display()), "-Wl,--no-eh-frame-hdr,--icf=safe"];
        Ok(arguments.map(|argument| format!("-Clink-arg={argument}")).into())
    }
}

/// A path that `rustc --print` tells.
fn print(question: &[&str]) -> Result<PathBuf> {
    let answer = Command::new(env::var("RUSTC")?).arg("--print").args(question).output()?;
    Ok(String::from_utf8(answer.stdout)?.trim().into())
}
