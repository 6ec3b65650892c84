//! What makes many proxies act as one.

pub mod etcd;
pub mod quota;
