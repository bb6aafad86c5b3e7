//! Looks names up as the host's own programs do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use dns_lookup::{AddrInfoHints, LookupErrorKind, getaddrinfo};
use tokio::sync::{OnceCell, Semaphore, oneshot};
use tokio::time::timeout;

use crate::host::HostName;

/// Each takes a thread, because the C library blocks.
const MAX_LOOKUPS: usize = 16;
const MAX_CACHED: usize = 1024;
const MAX_ADDRESSES_PER_FAMILY: usize = 4;
const FRESH_FOR: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(15);
/// Where everything goes through a proxy, the host's resolver may never answer.
const DEADLINE_WITH_PROXY: Duration = Duration::from_secs(2);

/// Shared by all who ask at once, as the queries for A and AAAA do.
type Lookup = Rc<OnceCell<Vec<IpAddr>>>;

pub struct Resolver {
    threads: Arc<Semaphore>,
    cache: RefCell<HashMap<HostName, (Instant, Lookup)>>,
}

impl Resolver {
    pub fn new() -> Self {
        Self { threads: Arc::new(Semaphore::new(MAX_LOOKUPS)), cache: RefCell::default() }
    }

    /// The name's addresses, best first. None if it has none, or if a proxy must find them.
    pub async fn resolve(&self, name: &HostName, has_proxy: bool) -> io::Result<Vec<IpAddr>> {
        if name.is_host_alias() {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let ask = || async {
            let deadline = if has_proxy { DEADLINE_WITH_PROXY } else { DEADLINE };
            let found = timeout(deadline, self.ask_the_system(name.clone())).await;
            let found = found.unwrap_or_else(|elapsed| Err(elapsed.into()));
            if has_proxy { Ok(found.unwrap_or_default()) } else { found }
        };
        self.lookup(name).get_or_try_init(ask).await.cloned()
    }

    fn lookup(&self, name: &HostName) -> Lookup {
        let mut cache = self.cache.borrow_mut();
        if let Some((_, lookup)) = cache.get(name).filter(|(since, _)| since.elapsed() < FRESH_FOR)
        {
            return lookup.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let lookup = Lookup::default();
        cache.insert(name.clone(), (Instant::now(), lookup.clone()));
        lookup
    }

    async fn ask_the_system(&self, name: HostName) -> io::Result<Vec<IpAddr>> {
        let permit = self.threads.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (sender, receiver) = oneshot::channel();
        // The thread holds the permit, since it goes on after a deadline.
        thread::Builder::new().spawn(move || {
            let _ = sender.send(addresses(&name));
            drop(permit);
        })?;
        receiver.await.map_err(io::Error::other)?
    }
}

fn addresses(name: &HostName) -> io::Result<Vec<IpAddr>> {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    load_no_modules();
    let hints = AddrInfoHints { socktype: libc::SOCK_STREAM, ..AddrInfoHints::default() };
    let found = match getaddrinfo(Some(name.as_str()), None, Some(hints)) {
        Ok(found) => found.flatten().map(|info| info.sockaddr.ip()),
        Err(error) if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) => {
            return Ok(Vec::new());
        }
        Err(error) => return Err(error.into()),
    };
    let mut kept: Vec<IpAddr> = Vec::new();
    for address in found {
        let of_its_family = kept.iter().filter(|other| other.is_ipv4() == address.is_ipv4());
        if of_its_family.count() < MAX_ADDRESSES_PER_FAMILY {
            kept.push(address);
        }
    }
    Ok(kept)
}

/// A static glibc would load the modules that nsswitch.conf names, which can crash it.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn load_no_modules() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        // SAFETY: both are C strings that live for ever, and every lookup waits for this call.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    });
}
