//! Knows gVisor among an engine's runtimes, whatever it is called there.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The runtimes that the engine has, as its `/info` tells them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Runtimes {
    pub default_runtime: String,
    runtimes: Option<BTreeMap<String, Runtime>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Runtime {
    path: String,
    /// The name of a containerd shim, for a runtime that has no path.
    runtime_type: String,
    runtime_args: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gvisor {
    /// By default it writes the root file system to a layer of its own, which a stop ends.
    pub keeps_files: bool,
}

/// What a sandbox without `keeps_files` is told.
pub(super) const DROPS_FILES: &str =
    "gVisor drops all files outside /workspace and mounts at a stop";
pub(super) const KEEP_FILES: &str =
    "add \"--overlay2=none\" to the runtime's `runtimeArgs` in Docker's daemon.json";

impl Runtimes {
    /// `name` is a container's runtime, or absent for the engine's default.
    pub fn gvisor(&self, name: Option<&str>) -> Option<Gvisor> {
        // Podman calls every container's `oci`.
        let name = name.filter(|it| !["", "oci"].contains(it)).unwrap_or(&self.default_runtime);
        let Some(runtime) = self.runtimes.as_ref().and_then(|all| all.get(name)) else {
            // Docker also takes the name of a shim that it was not told of.
            return name.contains("runsc").then_some(Gvisor { keeps_files: false });
        };
        let program = runtime.path.rsplit('/').next().unwrap_or_default();
        // A flag's value may be the next argument.
        let arguments = runtime.runtime_args.as_deref().unwrap_or_default().join("=");
        [name, program, &runtime.runtime_type]
            .iter()
            .any(|it| it.contains("runsc"))
            .then(|| Gvisor { keeps_files: arguments.contains("-overlay2=none") })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gvisor_is_known_under_any_name() {
        let runtimes: Runtimes = serde_json::from_value(json!({
            "DefaultRuntime": "safe",
            "Runtimes": {
                "runc": { "path": "/opt/runsc-tools/runc", "runtimeArgs": null },
                "safe": { "path": "/usr/bin/runsc" },
                "shim": { "runtimeType": "io.containerd.runsc.v1" },
                "lasting": { "path": "runsc", "runtimeArgs": ["--overlay2", "none"] },
            },
        }))
        .unwrap();
        let keeps_files = |name| runtimes.gvisor(name).map(|it| it.keeps_files);
        for name in [None, Some("oci"), Some("shim"), Some("io.containerd.runsc.v1")] {
            assert_eq!(keeps_files(name), Some(false), "{name:?}");
        }
        assert_eq!(keeps_files(Some("lasting")), Some(true));
        assert_eq!([Some("runc"), Some("kata")].map(keeps_files), [None; 2]);
    }
}
