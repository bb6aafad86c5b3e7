//! What holds on every engine. These tests reach an engine only through `support`.
