//! Certificates for TLS in tests.

use std::process::Command;

use crate::run;

/// A certificate and its key, as one PEM text. `alternative_names` is like `DNS:a,URI:b`.
pub fn self_signed(common_name: &str, alternative_names: &str) -> String {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - \
         -subj /CN={common_name} -addext subjectAltName={alternative_names}"
    );
    run(Command::new("openssl").args(arguments.split_whitespace())).expect("a certificate")
}
