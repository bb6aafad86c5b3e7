//! Platforms, as images name them: `linux/ARCHITECTURE[/VARIANT]`.

/// Each architecture's name in images, and in Rust and `uname`.
const ARCHITECTURES: [(&str, &str); 8] = [
    ("amd64", "x86_64"),
    ("arm64", "aarch64"),
    ("arm", "arm"),
    ("386", "i386"),
    ("loong64", "loongarch64"),
    ("ppc64le", "powerpc64"),
    ("riscv64", "riscv64"),
    ("s390x", "s390x"),
];

/// The one spelling of a platform. As for `docker`, the system may be left out.
pub(crate) fn normalize(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let mut parts = text.strip_prefix("linux/").unwrap_or(&text).split('/');
    let name = image_name(parts.next()?);
    ARCHITECTURES.iter().find(|(known, _)| *known == name)?;
    match (name, parts.next(), parts.next()) {
        // These variants are the architecture's default.
        (_, None, _) | ("arm64", Some("v8"), None) | ("amd64", Some("v1"), None) => {
            Some(format!("linux/{name}"))
        }
        (_, Some(variant), None) if variant.strip_prefix('v')?.parse::<f32>().is_ok() => {
            Some(format!("linux/{name}/{variant}"))
        }
        _ => None,
    }
}

/// A platform's architecture, as images name it.
pub(crate) fn architecture(platform: &str) -> &str {
    platform.split('/').nth(1).unwrap_or(platform)
}

/// An architecture as images name it, such as `amd64`.
pub(crate) fn image_name(architecture: &str) -> &str {
    ARCHITECTURES.iter().find(|(_, rust)| *rust == architecture).map_or(architecture, |it| it.0)
}

/// An architecture as Rust names it, such as `x86_64`.
pub(crate) fn rust_name(architecture: &str) -> &str {
    ARCHITECTURES.iter().find(|(image, _)| *image == architecture).map_or(architecture, |it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_has_one_spelling() {
        for (spelling, spellings) in [
            ("linux/amd64", ["amd64", "linux/x86_64", " Linux/AMD64/v1 "]),
            ("linux/arm64", ["aarch64", "linux/arm64", "linux/arm64/v8"]),
            ("linux/arm/v7", ["arm/v7", "linux/arm/v7", "linux/ARM/V7"]),
        ] {
            assert_eq!(spellings.map(|it| normalize(it).unwrap()), [spelling; 3]);
        }
        for bad in ["", "linux", "darwin/arm64", "linux/amd46", "arm/7&", "arm/v7/x", "amd64,arm64"]
        {
            assert_eq!(normalize(bad), None, "{bad}");
        }
    }
}
