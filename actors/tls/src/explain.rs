//! Says what went wrong in a handshake, and what mends it.

use std::{error::Error, io};

use rustls::{AlertDescription as Alert, CertificateError, InvalidMessage, pki_types::UnixTime};

/// What the failure of TLS behind `error` means, if there is one. It looks through the causes, such as reqwest's.
pub fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    cause(error).map(describe)
}

pub fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let next = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), next).find_map(|error| error.downcast_ref())
}

/// A failure of TLS in our words, with the original as its source.
#[derive(Debug, thiserror::Error)]
#[error("{}", describe(.0))]
struct Explained(#[source] rustls::Error);

pub fn explained(error: io::Error) -> io::Error {
    match cause(&error) {
        Some(cause) => io::Error::new(error.kind(), Explained(cause.clone())),
        None => error,
    }
}

pub fn is_not_tls(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType))
}

fn describe(error: &rustls::Error) -> String {
    use rustls::Error::*;
    let text = match error {
        InvalidCertificate(fault) => return format!("the peer's TLS certificate {}", certificate_fault(fault)),
        _ if is_not_tls(error) => "the peer does not speak TLS: turn it on there, or off here",
        NoCertificatesPresented => "the peer has presented no TLS certificate, and one is required",
        AlertReceived(Alert::CertificateRequired) => {
            "the peer requires a TLS client certificate: give one with --tls_cert_file and --tls_key_file, or \
             LIBPROCESS_SSL_CERT_FILE and LIBPROCESS_SSL_KEY_FILE"
        }
        AlertReceived(Alert::UnknownCA | Alert::DecryptError) => {
            "the peer does not trust the authority that signed our TLS certificate"
        }
        AlertReceived(Alert::CertificateExpired) => "the peer finds our TLS certificate expired, or not valid yet",
        AlertReceived(Alert::BadCertificate | Alert::CertificateUnknown | Alert::UnsupportedCertificate) => {
            "the peer has refused our TLS certificate: check the names and the extended key usage in it"
        }
        AlertReceived(Alert::ProtocolVersion) => "the peer speaks none of our versions of TLS",
        AlertReceived(Alert::HandshakeFailure) => {
            "the peer has ended the TLS handshake: it may require a client certificate, or other ciphers"
        }
        PeerIncompatible(why) => return format!("the peer shares no version of TLS or no cipher with us ({why:?})"),
        other => return format!("TLS has failed: {other}"),
    };
    text.into()
}

/// Completes "the certificate".
pub fn certificate_fault(fault: &CertificateError) -> String {
    use CertificateError::*;
    match fault {
        UnknownIssuer | BadSignature => {
            "is not signed by a trusted authority: name its authority in --tls_ca_file or LIBPROCESS_SSL_CA_FILE".into()
        }
        ExpiredContext { not_after, .. } => format!("expired on {}", date(*not_after)),
        NotValidYetContext { not_before, .. } => format!("is not valid before {}: check the clocks", date(*not_before)),
        NotValidForNameContext { expected, presented } if presented.is_empty() => format!(
            "is not for {}: it has no subject alternative name, and the common name does not count",
            expected.to_str()
        ),
        NotValidForNameContext { expected, presented } => {
            let names: Vec<_> = presented.iter().take(8).map(|name| bare(name).escape_debug().to_string()).collect();
            format!("is not for {}, but for {}", expected.to_str(), names.join(", "))
        }
        InvalidPurposeContext { required, .. } => format!("lacks the extended key usage for {required}"),
        BadEncoding => "is not well formed".into(),
        _ if webpki_fault(fault) == Some(&webpki::Error::UnsupportedCertVersion) => {
            "is of X.509 version 1: issue one with a subject alternative name".into()
        }
        other => format!("is not valid: {other}"),
    }
}

pub fn webpki_fault(fault: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = fault else { return None };
    other.0.downcast_ref()
}

/// The name in `DnsName("a")` or `IpAddress(1.2.3.4)`.
fn bare(name: &str) -> &str {
    name.split_once('(').map_or(name, |(_, rest)| rest.trim_matches(['"', ')']))
}

fn date(moment: UnixTime) -> String {
    match time::OffsetDateTime::from_unix_timestamp(moment.as_secs().cast_signed()) {
        Ok(moment) => format!("{} at {:02}:{:02} UTC", moment.date(), moment.hour(), moment.minute()),
        Err(_) => format!("second {} of Unix time", moment.as_secs()),
    }
}
