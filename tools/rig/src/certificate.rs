//! Certificates for TLS in tests.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, SanType};

/// A certificate and its key, as one PEM text. `alternative_names` is like `DNS:a,URI:b,IP:::1`.
pub fn self_signed(common_name: &str, alternative_names: &str) -> String {
    let sign = || {
        let mut certificate = CertificateParams::default();
        certificate
            .distinguished_name
            .push(DnType::CommonName, common_name);
        // Its peer trusts it as its own issuer.
        certificate.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        for name in alternative_names.split(',') {
            certificate
                .subject_alt_names
                .push(match name.split_once(':') {
                    Some(("DNS", host)) => SanType::DnsName(host.try_into()?),
                    Some(("URI", uri)) => SanType::URI(uri.try_into()?),
                    Some(("IP", address)) => SanType::IpAddress(address.parse()?),
                    _ => anyhow::bail!("{name} begins with none of DNS:, URI: and IP:"),
                });
        }
        // Envoy offers no other curve by default.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(key.serialize_pem() + &certificate.self_signed(&key)?.pem())
    };
    sign().expect("a certificate")
}
