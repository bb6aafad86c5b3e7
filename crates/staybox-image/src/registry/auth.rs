//! Answers a registry's challenge: with a password, or with a token from the server that it names.

use base64::Engine as _;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;

use super::{Registry, refusal};
use crate::error::{Error, Result};
use crate::manifest;

/// What `docker login` stored. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub enum Credentials {
    /// A user's name and password.
    Password(String, String),
    /// An OAuth refresh token.
    IdentityToken(String),
}

impl Registry {
    /// The value of `Authorization` to try next, if there is anything to try.
    pub(super) fn log_in(&self, challenge: &str) -> Result<Option<String>> {
        let basic = match &self.credentials {
            Some(Credentials::Password(user, password)) => {
                let pair = format!("{user}:{password}");
                Some(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
            }
            _ => None,
        };
        let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(basic);
        }
        let realm = parameter(parameters, "realm").unwrap_or_default();
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(parameter(parameters, "service").map(|service| ("service", service)));
        form.append_pair("scope", &format!("repository:{}:pull", self.repository));
        let response = if let Some(Credentials::IdentityToken(token)) = &self.credentials {
            let grant = [("grant_type", "refresh_token"), ("client_id", "staybox")];
            form.extend_pairs(grant).append_pair("refresh_token", token);
            let request = Request::post(self.trusted(realm)?)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            self.client.send(request, form.finish())?
        } else {
            let joint = if realm.contains('?') { '&' } else { '?' };
            let request = Request::get(self.trusted(&format!("{realm}{joint}{}", form.finish()))?);
            let request =
                basic.into_iter().fold(request, |it, basic| it.header(AUTHORIZATION, basic));
            self.client.send(request, String::new())?
        };
        if !response.status.is_success() {
            return Err(refusal(response));
        }
        let reply: Value = manifest::parse(&manifest::read(response, "the token")?, "the token")?;
        let token = ["token", "access_token"].iter().find_map(|key| reply[key].as_str());
        let token = token.ok_or_else(|| Error::invalid("the registry's login gave no token"))?;
        Ok(Some(format!("Bearer {token}")))
    }
}

/// One of `name="value", other=value`. A quoted value may hold commas.
fn parameter<'a>(mut list: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = list.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
        list = rest;
    }
}
