//! Whatever a peer sends, either end of a connection comes to an end.

#![no_main]

use staybox_protocol::{Request, guest_end, host_end};
use tokio::io::sink;

libfuzzer_sys::fuzz_target!(|heard: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let (opener, driver) = host_end(heard, sink());
        let streams = [(); 2].map(|()| opener.open(&Request::Status).unwrap());
        driver.await;
        for mut stream in streams {
            while stream.inbox.next().await.is_some() {}
        }

        let (mut acceptor, driver) = guest_end(heard, sink());
        driver.await;
        while acceptor.next().await.is_some() {}
    });
});
