//! Puts the real values in place of the placeholders in a request's headers. Pure.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{AUTHORIZATION, HOST, HeaderValue};
use hyper::{Method, Request};

use crate::rule::Secret;

/// The most placeholders of one secret that a request may hold, so that it cannot swell.
const MAX_USES: usize = 8;

/// The error says why the request must not be sent, and holds no value.
pub fn put_in<'a, B>(
    request: &mut Request<B>,
    secrets: impl Iterator<Item = &'a Secret>,
    values: &BTreeMap<String, String>,
) -> Result<(), String> {
    // Its answer is the request itself.
    if request.method() == Method::TRACE {
        return Ok(());
    }
    for secret in secrets {
        let (name, placeholder, mut uses) = (&secret.name, secret.placeholder(), 0);
        for (header, value) in request.headers_mut().iter_mut().filter(|(it, _)| *it != HOST) {
            let Ok(text) = value.to_str() else { continue };
            let credentials = basic_credentials(text).filter(|_| header == AUTHORIZATION);
            let text = credentials.as_deref().unwrap_or(text);
            if !text.contains(&placeholder) {
                continue;
            }
            uses += text.matches(&placeholder).count();
            if uses > MAX_USES {
                return Err(format!("its request holds {name} more than {MAX_USES} times"));
            }
            let real = values.get(name).ok_or_else(|| format!("no caller has had {name} set"))?;
            let mut text = text.replace(&placeholder, real);
            if credentials.is_some() {
                text = format!("Basic {}", BASE64_STANDARD.encode(text));
            }
            *value = HeaderValue::from_str(&text)
                .map_err(|_| format!("{name} cannot be in a header"))?;
        }
    }
    Ok(())
}

fn basic_credentials(value: &str) -> Option<String> {
    let (_, encoded) = value.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "staybox-secret-A-placeholder";

    fn sent(method: &str, secret: &str, value: &str) -> Result<String, String> {
        let request = Request::builder().method(method).header(AUTHORIZATION, value);
        let (mut request, secret) = (request.body(()).unwrap(), Secret::parse(secret).unwrap());
        put_in(&mut request, [secret].iter(), &[("A".into(), "real".into())].into())?;
        Ok(request.headers()[AUTHORIZATION].to_str().unwrap().into())
    }

    #[test]
    fn a_placeholder_is_replaced_in_the_open_and_in_basic_authentication() {
        let basic = |text: &str| format!("Basic {}", BASE64_STANDARD.encode(text));
        assert_eq!(sent("GET", "A@a.test", &format!("Bearer {A}")).unwrap(), "Bearer real");
        assert_eq!(sent("GET", "A@a.test", &basic(&format!("me:{A}"))).unwrap(), basic("me:real"));
        assert_eq!(sent("GET", "A@a.test", &format!("Basic {A}")).unwrap(), "Basic real");
    }

    #[test]
    fn it_stays_for_another_secrets_server_and_where_it_would_be_echoed() {
        assert_eq!(sent("GET", "B@b.test", A).unwrap(), A);
        assert_eq!(sent("TRACE", "A@a.test", A).unwrap(), A);
    }

    #[test]
    fn a_request_that_cannot_be_completed_is_not_sent() {
        let missing = sent("GET", "B@a.test", "staybox-secret-B-placeholder");
        assert_eq!(missing.unwrap_err(), "no caller has had B set");
        assert!(sent("GET", "A@a.test", &A.repeat(MAX_USES + 1)).is_err());
    }
}
