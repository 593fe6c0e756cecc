//! Decides whether a peer's certificate is good.
//!
//! The decision is rustls's, with one addition. `openssl req -x509` marks a self-signed certificate as an authority,
//! which rustls does not accept from a peer. It is accepted here if the very same certificate is a trusted one.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ParsedCertificate, WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use crate::{explain::webpki_fault, provider};

#[derive(Debug)]
pub struct Trust {
    /// Those that the settings name.
    pub named: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// Trusts the named authorities, or the system's if there are none.
    pub fn new(named: Vec<CertificateDer<'static>>) -> Arc<Self> {
        if named.is_empty() { Self::with_system(named) } else { Self::of(named, Vec::new()) }
    }

    /// Trusts both.
    pub fn with_system(named: Vec<CertificateDer<'static>>) -> Arc<Self> {
        Self::of(named, rustls_native_certs::load_native_certs().certs)
    }

    fn of(named: Vec<CertificateDer<'static>>, others: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(named.iter().cloned().chain(others));
        Arc::new(Self { named, roots: roots.into(), algorithms: provider().signature_verification_algorithms })
    }

    /// The verifier of clients. Certificates of public authorities are for anybody to have, so it needs named ones.
    pub fn of_clients(self: &Arc<Self>) -> Option<Arc<dyn ClientCertVerifier>> {
        let usual = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider()).build().ok();
        Some(Arc::new(Clients { usual: usual.filter(|_| !self.named.is_empty())?, trust: self.clone() }))
    }

    /// The dates are checked before this fault is found, so an expired certificate is not excused.
    fn excuse(&self, certificate: &CertificateDer<'_>, error: Error) -> Result<(), Error> {
        match &error {
            Error::InvalidCertificate(fault) if webpki_fault(fault) == Some(&webpki::Error::CaUsedAsEndEntity) => {
                let is_named = self.named.iter().any(|named| named[..] == certificate[..]);
                if is_named { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
            }
            _ => Err(error),
        }
    }
}

/// The methods that both kinds of verifier have: the proof that the peer holds the key.
macro_rules! check_signatures {
    ($($field:ident).+) => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signed, &self.$($field).+)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signed, &self.$($field).+)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.$($field).+.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)
            .or_else(|error| self.excuse(certificate, error))?;
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    check_signatures!(algorithms);
}

#[derive(Debug)]
struct Clients {
    usual: Arc<dyn ClientCertVerifier>,
    trust: Arc<Trust>,
}

impl ClientCertVerifier for Clients {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.usual.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.usual
            .verify_client_cert(certificate, intermediates, now)
            .or_else(|error| self.trust.excuse(certificate, error).map(|()| ClientCertVerified::assertion()))
    }

    check_signatures!(trust.algorithms);
}
