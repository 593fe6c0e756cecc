//! Reads certificates and keys from PEM files.

use std::{fmt::Display, fs, io::Read, path::Path, sync::Arc};

use rustls::{
    CertificateError, RootCertStore,
    client::verify_server_cert_signed_by_trust_anchor,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};

use crate::{Error, Settings, explain::certificate_fault, provider};

const LARGEST_FILE: u64 = 4 << 20;

/// A file, and what it is called in errors.
#[derive(Clone, Copy)]
struct File<'a>(&'static str, &'a Path);

impl File<'_> {
    fn error(self, fault: impl Display) -> Error {
        Error(format!("the TLS {} {}: {fault}", self.0, self.1.display()))
    }

    /// Its lines without what editors add: byte order marks, CR, blank lines and spaces at either end.
    fn text(self) -> Result<String, Error> {
        let mut bytes = Vec::new();
        let read = fs::File::open(self.1).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| self.error(format_args!("cannot read it: {error}")))? as u64 > LARGEST_FILE {
            return Err(self.error(format_args!("it is larger than {} MiB", LARGEST_FILE >> 20)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.split(['\n', '\r', '\u{feff}']).map(str::trim).filter(|line| !line.is_empty());
        Ok(lines.flat_map(|line| [line, "\n"]).collect())
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.text()?.as_bytes()).collect();
        // The parser's errors quote the file, which may hold a key as well.
        match found.map_err(|_| self.error("it is cut off or damaged"))? {
            none if none.is_empty() => Err(self.error("it has no PEM section \"BEGIN CERTIFICATE\"")),
            found => Ok(found),
        }
    }

    fn key(self) -> Result<PrivateKeyDer<'static>, Error> {
        let text = self.text()?;
        if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(self.error("a key with a passphrase is not supported: remove it with `openssl pkey`"));
        }
        let fault = match text.contains("PRIVATE KEY-----") {
            true => "it is cut off or damaged",
            false => "it has no PEM section \"BEGIN PRIVATE KEY\"",
        };
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| self.error(fault))
    }
}

/// The own certificate with its key, if the settings name one.
pub fn identity(settings: &Settings) -> Result<Option<Arc<CertifiedKey>>, Error> {
    let cert_file = settings.cert_file.as_deref().map(|path| File("certificate", path));
    let (cert_file, key_file) = match (cert_file, settings.key_file.as_deref().map(|path| File("key", path))) {
        (Some(cert_file), Some(key_file)) => (cert_file, key_file),
        (Some(file), None) => return Err(file.error("it needs its key: --tls_key_file or LIBPROCESS_SSL_KEY_FILE")),
        (None, Some(file)) => {
            return Err(file.error("it needs its certificate: --tls_cert_file or LIBPROCESS_SSL_CERT_FILE"));
        }
        (None, None) => return Ok(None),
    };
    let chain = cert_file.certificates()?;
    check_usable(&chain[0]).map_err(|fault| cert_file.error(format_args!("it {}", certificate_fault(&fault))))?;
    let key = provider().key_provider.load_private_key(key_file.key()?).map_err(|_| {
        key_file.error("expected an RSA key of 2048 to 4096 bits, an ECDSA key on P-256 or P-384, or an Ed25519 key")
    })?;
    let identity = CertifiedKey::new(chain, key);
    let foreign =
        |_| key_file.error(format_args!("it is not that of the first certificate in {}", cert_file.1.display()));
    identity.keys_match().map_err(foreign)?;
    Ok(Some(Arc::new(identity)))
}

/// Finds the faults for which every peer would refuse a certificate, whomever it trusts.
fn check_usable(certificate: &CertificateDer<'_>) -> Result<(), CertificateError> {
    let fault = |error| match error {
        rustls::Error::InvalidCertificate(fault) => fault,
        _ => CertificateError::BadEncoding,
    };
    let parsed = ParsedCertificate::try_from(certificate).map_err(fault)?;
    let (nobody, now) = (RootCertStore::empty(), UnixTime::now());
    match verify_server_cert_signed_by_trust_anchor(&parsed, &nobody, &[], now, &[]).map_err(fault) {
        Err(expired @ CertificateError::ExpiredContext { .. }) => Err(expired),
        _ => Ok(()),
    }
}

/// The certificates of the authorities that the settings name; none if they name none.
pub fn authorities(settings: &Settings) -> Result<Vec<CertificateDer<'static>>, Error> {
    let read = |path: &Path| {
        let file = File("CA file", path);
        let (certificates, mut roots) = (file.certificates()?, RootCertStore::empty());
        match roots.add_parsable_certificates(certificates.iter().cloned()) {
            (0, _) => Err(file.error("none of its certificates is well formed")),
            _ => Ok(certificates),
        }
    };
    let mut found = settings.ca_file.as_deref().map(read).transpose()?.unwrap_or_default();
    if let Some(path) = &settings.ca_dir {
        let folder = File("CA folder", path);
        let entries = fs::read_dir(path).map_err(|error| folder.error(format_args!("cannot read it: {error}")))?;
        // Such a folder also holds revocation lists and notes, and a link to each file.
        let files = entries.filter_map(|entry| Some(entry.ok()?.path())).filter(|path| path.is_file());
        let before = found.len();
        found.extend(files.filter_map(|path| read(&path).ok()).flatten());
        if found.len() == before {
            return Err(folder.error("none of its files holds a PEM certificate"));
        }
    }
    found.sort_by(|one, other| one[..].cmp(other));
    found.dedup();
    Ok(found)
}
