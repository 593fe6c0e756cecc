//! Certificates for tests and benchmarks, made on the spot. Everything here panics on failure.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use rcgen;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Settings;

/// An authority that keeps its files in a folder.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    file: PathBuf,
}

impl Authority {
    /// Writes its certificate to `NAME.pem` in `folder`.
    pub fn new(folder: &Path, name: &str) -> Self {
        let mut facts = CertificateParams::default();
        facts.distinguished_name.push(DnType::CommonName, name);
        facts.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        facts.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        let issuer =
            CertifiedIssuer::self_signed(facts, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
                .unwrap();
        let file = folder.join(format!("{name}.pem"));
        fs::write(&file, issuer.pem()).unwrap();
        Self { issuer, file }
    }

    /// The settings of a client that trusts it and has no certificate.
    pub fn trusted(&self) -> Settings {
        Settings { ca_file: Some(self.file.clone()), ..Settings::default() }
    }

    /// Writes `NAME.pem` and `NAME.key` for `localhost` and `127.0.0.1`, and returns the settings of their holder.
    pub fn issue(&self, name: &str) -> Settings {
        self.issue_with(name, |_| {})
    }

    /// Like [`issue`](Self::issue), after `change` has had its way with the certificate.
    pub fn issue_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Settings {
        let mut facts = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        facts.distinguished_name.push(DnType::CommonName, name);
        facts.use_authority_key_identifier_extension = true;
        change(&mut facts);
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let [cert_file, key_file] = ["pem", "key"].map(|ending| self.file.with_file_name(format!("{name}.{ending}")));
        fs::write(&cert_file, facts.signed_by(&key, &self.issuer).unwrap().pem()).unwrap();
        fs::write(&key_file, key.serialize_pem()).unwrap();
        Settings { cert_file: Some(cert_file), key_file: Some(key_file), ..self.trusted() }
    }
}

/// The flags that give a daemon the files of `settings`.
pub fn flags(settings: &Settings) -> Vec<String> {
    let files = [("cert", &settings.cert_file), ("key", &settings.key_file), ("ca", &settings.ca_file)];
    let flag = |(kind, path): (&str, &Option<PathBuf>)| Some(format!("--tls_{kind}_file={}", path.as_ref()?.display()));
    files.into_iter().filter_map(flag).collect()
}
