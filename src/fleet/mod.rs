//! What makes many proxies act as one.

pub mod quota;
