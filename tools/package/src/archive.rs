//! Tar files that record no time, owner or machine, so the same content gives the same bytes.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

pub struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn add(&mut self, path: &str, content: &[u8]) -> io::Result<()> {
        self.add_with_mode(path, content, 0o644)
    }

    pub fn add_with_mode(&mut self, path: &str, content: &[u8], mode: u32) -> io::Result<()> {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        self.0.append_data(&mut header, path, content)
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.0.into_inner()
    }
}

pub fn gzip(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    encoder.finish()
}

pub fn sha256(content: &[u8]) -> String {
    format!("{:x}", Sha256::digest(content))
}
