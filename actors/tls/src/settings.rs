//! What to present and whom to trust, and how Mesos's variables say so.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use rustls::{SupportedProtocolVersion, version};

use crate::Error;

const PREFIX: &str = "LIBPROCESS_SSL_";
/// Counts only along with `SSL_ENABLED`, since `SSL_CERT_FILE` means something else to other programs.
const OLD_PREFIX: &str = "SSL_";

const ALWAYS_VERIFIED: &str = "certificates are always verified, by the name or IP address that was dialled";
const TOO_OLD: &str = "only TLS 1.2 and 1.3 are spoken";
const CURVES: &str = "the curves are X25519, P-256 and P-384";
const DEPTH: &str = "a chain may have up to 6 intermediate certificates";
const YES: &[&str] = &["1", "true"];
const NO: &[&str] = &["0", "false"];

/// Variables without effect: the name, the values that ask for what is done anyway, and what that is.
const IGNORED: [(&str, &[&str], &str); 12] = [
    ("VERIFY_CERT", YES, ALWAYS_VERIFIED),
    ("VERIFY_SERVER_CERT", YES, ALWAYS_VERIFIED),
    ("VERIFY_IPADD", YES, ALWAYS_VERIFIED),
    ("HOSTNAME_VALIDATION_SCHEME", &["openssl"], ALWAYS_VERIFIED),
    ("VERIFY_DEPTH", &[], DEPTH),
    ("VERIFICATION_DEPTH", &[], DEPTH),
    ("CIPHERS", &[], "the ciphers are AES-GCM and ChaCha20-Poly1305, with ECDHE"),
    ("ECDH_CURVE", &["auto"], CURVES),
    ("ECDH_CURVES", &["auto"], CURVES),
    ("ENABLE_SSL_V3", NO, TOO_OLD),
    ("ENABLE_TLS_V1_0", NO, TOO_OLD),
    ("ENABLE_TLS_V1_1", NO, TOO_OLD),
];

/// How TLS is spoken. The default suits a client that trusts the system's authorities and has no certificate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The PEM file of the own certificate, followed by its intermediates. A server needs one.
    pub cert_file: Option<PathBuf>,
    /// The PEM file of its private key.
    pub key_file: Option<PathBuf>,
    /// A PEM file of the authorities to trust. Without this and `ca_dir`, a client trusts those of the system.
    pub ca_file: Option<PathBuf>,
    /// A folder of such files.
    pub ca_dir: Option<PathBuf>,
    /// A server admits only clients with a certificate from one of these authorities.
    pub require_client_cert: bool,
    /// A server also admits plain connections, and a client falls back to one if the server speaks no TLS.
    pub support_downgrade: bool,
    /// The versions of the protocol.
    pub versions: Versions,
    /// A line for each variable that was set and has no effect.
    pub warnings: Vec<String>,
}

/// Which versions of TLS are spoken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Versions {
    /// 1.2 and 1.3.
    #[default]
    Both,
    /// 1.2 alone.
    Only12,
    /// 1.3 alone.
    Only13,
}

impl Versions {
    pub(crate) fn list(self) -> &'static [&'static SupportedProtocolVersion] {
        static ALL: [&SupportedProtocolVersion; 2] = [&version::TLS13, &version::TLS12];
        match self {
            Self::Both => &ALL,
            Self::Only13 => &ALL[..1],
            Self::Only12 => &ALL[1..],
        }
    }
}

impl Settings {
    /// Whether `ca_file` or `ca_dir` is set.
    pub fn names_authorities(&self) -> bool {
        self.ca_file.is_some() || self.ca_dir.is_some()
    }

    /// Reads the `LIBPROCESS_SSL_*` variables. `None` unless `LIBPROCESS_SSL_ENABLED` is true.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Self::from_variables(std::env::vars_os())
    }

    /// Like [`from_env`](Self::from_env), for an environment of the caller's.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Option<Self>, Error> {
        let mut given = Given::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        if given.switch("ENABLED")? != Some(true) {
            return Ok(None);
        }
        let versions = match (given.switch("ENABLE_TLS_V1_2")?, given.switch("ENABLE_TLS_V1_3")?) {
            (Some(false), Some(false)) => {
                return Err(Error(format!("{PREFIX}ENABLE_TLS_V1_2 and _V1_3 are both false, and {TOO_OLD}")));
            }
            (Some(false), _) => Versions::Only13,
            (_, Some(false)) => Versions::Only12,
            _ => Versions::Both,
        };
        let required = [given.switch("REQUIRE_CLIENT_CERT")?, given.switch("REQUIRE_CERT")?];
        Ok(Some(Self {
            cert_file: given.path("CERT_FILE"),
            key_file: given.path("KEY_FILE"),
            ca_file: given.path("CA_FILE"),
            ca_dir: given.path("CA_DIR"),
            require_client_cert: required.contains(&Some(true)),
            support_downgrade: given.switch("SUPPORT_DOWNGRADE")? == Some(true),
            versions,
            warnings: given.warnings(),
        }))
    }
}

/// The variables that have not been read yet: their full names and values, by what follows the prefix.
struct Given(BTreeMap<String, (String, OsString)>);

impl Given {
    fn new(mut variables: Vec<(OsString, OsString)>) -> Self {
        // Templates leave variables empty that they have no value for.
        variables.retain(|(_, value)| !value.is_empty());
        let is_old = variables.iter().any(|(name, _)| name == "SSL_ENABLED");
        let mut given = BTreeMap::new();
        for prefix in is_old.then_some(OLD_PREFIX).into_iter().chain([PREFIX]) {
            for (name, value) in variables.iter().filter_map(|(name, value)| Some((name.to_str()?, value))) {
                if let Some(rest) = name.strip_prefix(prefix).filter(|_| name != "SSL_CERT_DIR") {
                    given.insert(rest.to_ascii_uppercase(), (name.to_owned(), value.clone()));
                }
            }
        }
        Self(given)
    }

    fn switch(&mut self, name: &str) -> Result<Option<bool>, Error> {
        let Some((name, value)) = self.0.remove(name) else { return Ok(None) };
        match (is_one_of(&value, YES), is_one_of(&value, NO)) {
            (false, false) => Err(Error(format!("{name}: {value:?}: expected true, false, 1 or 0"))),
            (yes, _) => Ok(Some(yes)),
        }
    }

    fn path(&mut self, name: &str) -> Option<PathBuf> {
        let (_, value) = self.0.remove(name)?;
        let trimmed = value.to_str().map(str::trim).map(|text| text.strip_prefix("file://").unwrap_or(text));
        Some(trimmed.map_or_else(|| value.clone().into(), PathBuf::from))
    }

    fn warnings(self) -> Vec<String> {
        let warning = |(short, (name, value)): (String, (String, OsString))| match IGNORED
            .iter()
            .find(|(known, ..)| *known == short)
        {
            Some((_, harmless, _)) if is_one_of(&value, harmless) => None,
            Some((.., reason)) => Some(format!("{name} has no effect: {reason}")),
            None => Some(format!("{name} has no effect: there is no such setting")),
        };
        self.0.into_iter().filter_map(warning).collect()
    }
}

fn is_one_of(value: &OsString, words: &[&str]) -> bool {
    value.to_str().is_some_and(|text| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word)))
}
