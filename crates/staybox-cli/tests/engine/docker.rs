//! What needs Docker itself.

mod adoption;
#[cfg(target_os = "linux")]
mod boundary;
mod client_settings;
mod compatibility;
mod discovery;
mod extras;
mod platforms;
mod private_engine;
mod private_registry;
mod security_modules;
mod sweeps;
