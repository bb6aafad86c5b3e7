mod connection;
mod failures;
mod lifecycle;
mod pod;
mod snapshots;
