//! The `proxies` of Docker's `config.json`, which `docker run` gives to every container.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::discovery::{self, Env};
use crate::base::error::Result;

const VARIABLES: [(&str, &str); 5] = [
    ("httpProxy", "HTTP_PROXY"),
    ("httpsProxy", "HTTPS_PROXY"),
    ("ftpProxy", "FTP_PROXY"),
    ("allProxy", "ALL_PROXY"),
    ("noProxy", "NO_PROXY"),
];

/// Each as `NAME=VALUE`, for the engine at this address. A value may hold a password.
pub(super) fn variables(address: &str, env: Env) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Config {
        /// Untyped, as a complaint about a type would quote the value.
        proxies: Option<Value>,
    }

    let config = discovery::read::<Config>(&discovery::config_directory(env).join("config.json"))?;
    let Some(Value::Object(by_engine)) = config.and_then(|it| it.proxies) else {
        return Ok(Vec::new());
    };
    let is_this_engine = |url: &str| {
        url.contains("://")
            && discovery::discover(Some(url), env).is_ok_and(|(it, _)| it.address() == address)
    };
    let own = by_engine.iter().find(|(url, _)| is_this_engine(url)).map(|(_, entry)| entry);
    let entry = own.or(by_engine.get("default")).and_then(Value::as_object);
    // Go reads a key in any case.
    let entry: BTreeMap<_, _> =
        entry.into_iter().flatten().map(|(key, value)| (key.to_lowercase(), value)).collect();
    let set = VARIABLES.into_iter().filter_map(|(key, name)| {
        let value = entry.get(&key.to_lowercase())?.as_str().filter(|it| !it.is_empty())?;
        Some([format!("{name}={value}"), format!("{}={value}", name.to_lowercase())])
    });
    Ok(set.flatten().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_engines_own_entry_replaces_the_default() {
        let directory = tempfile::tempdir().unwrap();
        let config = json!({ "proxies": {
            "default": { "httpProxy": "http://usual", "noProxy": "", "ftpProxy": null },
            "tcp://far": { "HTTPSProxy": "http://other" },
        } });
        std::fs::write(directory.path().join("config.json"), config.to_string()).unwrap();
        let env = |name: &str| (name == "DOCKER_CONFIG").then(|| directory.path().into());
        let of = |address| variables(address, &env).unwrap();
        assert_eq!(of("unix:///near"), ["HTTP_PROXY=http://usual", "http_proxy=http://usual"]);
        assert_eq!(of("tcp://far:2375"), ["HTTPS_PROXY=http://other", "https_proxy=http://other"]);
    }
}
