//! The image that Istio and Envoy Gateway load: one gzipped layer that holds `plugin.wasm`.
//!
//! It records no time, owner or machine, so the same module always gives the same digest.

use std::io;

use serde_json::{Value, json};

use crate::VERSION;
use crate::archive::{Archive, gzip, sha256};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// The image as a tar of an OCI layout, which skopeo calls `oci-archive`.
pub fn oci_archive(module: &[u8]) -> io::Result<Vec<u8>> {
    let mut files = Archive::new();
    files.add("plugin.wasm", module)?;
    let files = files.finish()?;

    let mut layout = Archive::new();
    let layer = add_blob(&mut layout, LAYER_TYPE, &gzip(&files)?)?;
    let config = json!({
        "architecture": "wasm",
        "os": "wasip1",
        "config": {},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&files))]},
    });
    let config = add_blob(&mut layout, CONFIG_TYPE, config.to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": config,
        "layers": [layer],
        "annotations": {
            "org.opencontainers.image.title": "spillway",
            "org.opencontainers.image.version": VERSION,
            "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
        },
    });
    let mut manifest = add_blob(&mut layout, MANIFEST_TYPE, manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    layout.add("index.json", index.to_string().as_bytes())?;
    layout.add("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    layout.finish()
}

/// Returns the blob's descriptor.
fn add_blob(layout: &mut Archive, media_type: &str, content: &[u8]) -> io::Result<Value> {
    let hash = sha256(content);
    layout.add(&format!("blobs/sha256/{hash}"), content)?;
    Ok(json!({
        "mediaType": media_type,
        "digest": format!("sha256:{hash}"),
        "size": content.len(),
    }))
}
