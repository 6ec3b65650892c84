//! Turns the linked module into the files that users deploy.

mod exports;
mod image;

pub use exports::without_unused_callbacks;
pub use image::oci_archive;
