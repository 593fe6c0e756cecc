//! A certificate authority, and the certificates that it signs.

use std::net::IpAddr;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose as Use, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

/// The longest that macOS and iOS accept of a server's certificate, less the day before now.
pub const LIFETIME: Duration = Duration::days(824);
const AUTHORITY_LIFETIME: Duration = Duration::days(3650);
/// For machines whose clocks are behind.
const HEAD_START: Duration = Duration::days(1);

/// Both in PEM.
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pub own: Pair,
    issuer: Issuer<'static, KeyPair>,
    now: OffsetDateTime,
}

impl Authority {
    /// `mark` tells it from others in a browser's list.
    pub fn new(mark: &str, now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        let mut params = params(&format!("Mesolith CA {mark}"), &[], now, AUTHORITY_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        let own = Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { own, issuer: Issuer::new(params, key), now })
    }

    /// A client's certificate, which also serves `hosts` if there are any.
    pub fn sign(&self, name: &str, hosts: &[String]) -> Result<Pair, rcgen::Error> {
        let mut params = params(&format!("Mesolith {name}"), hosts, self.now, LIFETIME)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![Use::ClientAuth];
        params.extended_key_usages.extend((!hosts.is_empty()).then_some(Use::ServerAuth));
        let key = new_key()?;
        Ok(Pair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn params(
    name: &str,
    hosts: &[String],
    now: OffsetDateTime,
    life: Duration,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (now - HEAD_START, now + life);
    Ok(params)
}

/// Not rcgen's default of P-384, whose handshakes are far slower: after a restart a master has one with every agent.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Checks a name or an address for a certificate, and gives its usual spelling.
pub fn host(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return if ip.is_unspecified() { Err("nobody can connect to that") } else { Ok(ip.to_string()) };
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    // A wildcard needs two labels after it.
    let exact = name.strip_prefix("*.").filter(|rest| rest.contains('.')).unwrap_or(&name);
    match rustls::pki_types::DnsName::try_from(exact) {
        Ok(_) => Ok(name),
        Err(_) => Err("expected a host name, an IP address, or *.DOMAIN with a dot in DOMAIN; without a port"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_names_wildcards_and_addresses() {
        for (text, usual) in
            [(" Node-1.Example. ", "node-1.example"), ("*.a.example", "*.a.example"), ("[0::1]", "::1"), ("m", "m")]
        {
            assert_eq!(host(text).as_deref(), Ok(usual));
        }
        for bad in ["", "a:5050", "https://a", "*", "*.com", "a.*.b", "a b", "é.example", "10.0.0.256", "0.0.0.0"] {
            assert!(host(bad).is_err(), "{bad}");
        }
    }
}
