//! Notes, which are files in the store. Clients with different data directories can share a store.

use std::fs;

use async_trait::async_trait;

use super::Embedded;
use super::failure::AtPath;
use super::store::{if_present, write_once};
use crate::base::error::Result;
use crate::engine::Notes;

#[async_trait]
impl Notes for Embedded {
    async fn read_note(&self, name: &str) -> Result<Option<String>> {
        let path = self.store.part("notes").join(name);
        if_present(fs::read_to_string(&path)).at("read", &path)
    }

    async fn add_note(&self, name: &str, text: &str) -> Result<()> {
        let (path, text) = (self.store.part("notes").join(name), text.to_owned());
        self.work(move |store| store.prepare().and(write_once(&path, text.as_bytes(), 0o600))).await
    }

    async fn remove_note(&self, name: &str) -> Result<()> {
        let path = self.store.part("notes").join(name);
        if_present(fs::remove_file(&path)).at("delete", &path).map(drop)
    }
}
