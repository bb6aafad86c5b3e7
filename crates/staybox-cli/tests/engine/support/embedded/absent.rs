//! Stands in for the embedded engine's store where there is no such engine.

pub enum Store {}

impl Store {
    pub fn at(_: &str) -> Option<Self> {
        None
    }

    pub fn containers(&self, _: &str) -> Vec<super::Seen> {
        match *self {}
    }

    pub fn workspaces(&self, _: &str) -> Vec<String> {
        match *self {}
    }

    pub fn inspect(&self, _: &str) -> serde_json::Value {
        match *self {}
    }

    pub fn freeze(&self, _: &str) -> Box<dyn Send> {
        match *self {}
    }

    pub fn stop(&self, _: &str) {}

    pub fn kill(&self, _: &str) {}

    pub fn remove(&self, _: &str) {}

    pub fn remove_workspace(&self, _: &str) {}
}
