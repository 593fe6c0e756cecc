//! What a driver needs on a closed cluster, and how the environment gives it.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    path::Path,
};

use mesolith_model::{Invalid, quoted};

use crate::{Credential, Detector, Error, Hosts, Tls, TlsSettings};

/// The variable that names the file of a credential.
pub const CREDENTIAL_VARIABLE: &str = "MESOLITH_CREDENTIAL";
/// The variable that lists [`Access::trusted_hosts`].
pub const TRUSTED_HOSTS_VARIABLE: &str = "MESOLITH_TRUSTED_HOSTS";
const LARGEST_FILE: u64 = 64 << 10;

type Variables<'a> = &'a [(OsString, OsString)];

/// Who a driver says it is, and whom it trusts. The default has neither, and suits an open cluster.
///
/// | Variable | Gives |
/// |---|---|
/// | `MESOLITH_CREDENTIAL` | The credential: a file with `{"principal": "a", "secret": "b"}`, or a line `a b` |
/// | `MESOLITH_TRUSTED_HOSTS` | Further [`Hosts`] that may hear it without TLS |
/// | `LIBPROCESS_SSL_ENABLED=1` | TLS, also for an address without `https://` |
/// | `LIBPROCESS_SSL_CA_FILE`, `LIBPROCESS_SSL_CA_DIR` | The authorities to trust, in place of the system's |
/// | `LIBPROCESS_SSL_CERT_FILE`, `LIBPROCESS_SSL_KEY_FILE` | A client certificate |
///
/// ```no_run
/// use mesolith_driver::{Framework, Tls, TlsSettings, read_credential};
///
/// let tls = Tls::new(&TlsSettings { ca_file: Some("keys/ca.pem".into()), ..Default::default() })?;
/// let framework = Framework::new("reports").credential(read_credential("keys/framework.credential")?).tls(tls);
/// # Ok::<(), mesolith_driver::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// It is sent by HTTP basic authentication.
    pub credential: Option<Credential>,
    /// With this, every connection has TLS, and the peer's certificate is verified.
    pub tls: Option<Tls>,
    /// Without TLS, the agents and the leaders behind a redirect that may hear the credential. A scheduler adds the
    /// masters that it was given.
    pub trusted_hosts: Hosts,
}

impl Access {
    /// What the variables give.
    pub fn from_env() -> Result<Self, Error> {
        Self::default().completed(&Vec::from_iter(std::env::vars_os()), false)
    }

    /// Sets the credential.
    #[must_use]
    pub fn credential(self, credential: Credential) -> Self {
        Self { credential: Some(credential), ..self }
    }

    /// Sets TLS.
    #[must_use]
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Takes from `variables` what it lacks. With `needs_tls`, TLS is on whatever `LIBPROCESS_SSL_ENABLED` says.
    pub fn completed(mut self, variables: Variables, needs_tls: bool) -> Result<Self, Error> {
        let file = variables.iter().find(|(name, path)| name == CREDENTIAL_VARIABLE && !path.is_empty());
        if let (None, Some((_, path))) = (&self.credential, file) {
            self.credential = Some(read_credential(path).map_err(|fault| fault.within(CREDENTIAL_VARIABLE))?);
        }
        if let Some((_, list)) = variables.iter().find(|(name, _)| name == TRUSTED_HOSTS_VARIABLE) {
            let listed =
                list.to_string_lossy().parse().map_err(|fault| Invalid(format!("{TRUSTED_HOSTS_VARIABLE}: {fault}")));
            self.trusted_hosts = self.trusted_hosts.and(&listed?);
        }
        if self.tls.is_none() {
            let on = needs_tls.then(|| ("LIBPROCESS_SSL_ENABLED".into(), "1".into()));
            let settings = TlsSettings::from_variables(variables.iter().cloned().chain(on))?;
            self.tls = settings.as_ref().map(Tls::new).transpose()?;
        }
        Ok(self)
    }

    /// What `master` has been given.
    pub fn of(master: &Detector) -> Result<Self, Error> {
        let tls = master.tls().map_err(|fault| Invalid(fault.to_string()))?.cloned();
        Ok(Self { credential: master.credential().cloned(), tls, trusted_hosts: master.trusted_hosts() })
    }

    /// Hands it to `master`. What it lacks stays as it is there, or else comes from `variables`.
    pub fn equip(self, master: Detector, variables: Variables) -> Result<Detector, Error> {
        let tls = if self.tls.is_some() || master.lacks_tls() { self.tls } else { Self::of(&master)?.tls };
        let credential = self.credential.or_else(|| master.credential().cloned());
        let Self { credential, tls, trusted_hosts } =
            Self { credential, tls, ..self }.completed(variables, master.is_tls())?;
        let master = credential.into_iter().fold(master.with_trusted_hosts(&trusted_hosts), Detector::with_credential);
        Ok(tls.into_iter().fold(master, Detector::with_tls))
    }

    /// Whether every connection shows who the peer is.
    pub(crate) fn verifies(&self) -> bool {
        self.tls.as_ref().is_some_and(|own| !own.may_downgrade())
    }

    /// For a peer whose address has `https://`: there is TLS, and no way back to plain text.
    pub(crate) fn over_https_if(self, is_https: bool) -> Result<Self, Error> {
        let tls = match &self.tls {
            _ if !is_https => return Ok(self),
            Some(own) => own.without_downgrade(),
            None => Tls::new(&TlsSettings::default())?,
        };
        Ok(self.tls(tls))
    }

    pub(crate) fn authorization(&self) -> Option<String> {
        self.credential.as_ref().map(Credential::to_basic)
    }

    /// What to do about a 401.
    pub(crate) fn advice(&self) -> String {
        match &self.credential {
            Some(own) => format!("check that it knows the principal {} with this secret", quoted(own.principal())),
            None => format!("name the file of a credential in {CREDENTIAL_VARIABLE}"),
        }
    }
}

/// Reads a file that holds `{"principal": "a", "secret": "b"}` or a line `a b`. The path may begin with `file://`.
pub fn read_credential(path: impl AsRef<OsStr>) -> Result<Credential, Invalid> {
    let text = path.as_ref().to_string_lossy();
    let path = text.strip_prefix("file://").map_or(Path::new(&path), Path::new);
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        let shown = path.to_string_lossy();
        let is_path = !shown.contains(['{', ':']) && (shown.starts_with(['/', '.']) || !shown.contains(' '));
        return Err(Invalid(match is_path {
            true => format!("cannot read {path:?}: {error}"),
            false => format!("expected the path of a file, and not the credential itself: {error}"),
        }));
    }
    let credential = match str::from_utf8(&bytes) {
        _ if bytes.len() as u64 > LARGEST_FILE => Err(Invalid("the file is larger than 64 KB".into())),
        Ok(text) => text.parse(),
        Err(_) => Err(Invalid("the file is not UTF-8 text".into())),
    };
    credential.map_err(|fault| fault.within(format!("{path:?}")))
}

#[cfg(test)]
mod tests {
    use mesolith_tls::testing::Authority;

    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it_and_no_error_shows_a_secret() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |content: &[u8]| {
            std::fs::write(&file, content).unwrap();
            read_credential(format!("file://{}", file.path().display()))
        };
        for good in ["\u{feff}\r\na hunter2 \r\n\r\n", "\u{feff}{\"principal\": \"a\",\r\n\"secret\": \"hunter2\"}\r\n"]
        {
            assert_eq!(read(good.as_bytes()).unwrap().secret(), "hunter2");
        }
        for (outcome, cause) in [
            (read(b"hunter2"), "a principal and a secret"),
            (read(b"{\"secret\": \"hunter2\""), "not valid JSON"),
            (read(b"a hunter2\xff"), "not UTF-8"),
            (read(&b"hunter2".repeat(10_000)), "larger than 64 KB"),
            (read_credential("/no/such file"), "cannot read \"/no/such file\": No such"),
            (read_credential("a:hunter2"), "not the credential itself"),
            (read_credential("a hunter2"), "not the credential itself"),
            (read_credential("{\"secret\":\"hunter2\"}"), "not the credential itself"),
        ] {
            let error = outcome.unwrap_err().0;
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn the_variables_give_only_what_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let (ca, file) = (Authority::new(folder.path(), "ca").trusted().ca_file.unwrap(), folder.path().join("own"));
        std::fs::write(&file, "variable secret").unwrap();
        let variables =
            [(CREDENTIAL_VARIABLE, file), ("LIBPROCESS_SSL_CA_FILE", ca.clone()), (TRUSTED_HOSTS_VARIABLE, "b".into())];
        let variables = variables.map(|(name, path)| (name.into(), path.into()));
        let equip = |access: Access, master: Detector| {
            let Access { credential, tls, trusted_hosts } =
                Access::of(&access.equip(master, &variables).unwrap()).unwrap();
            assert_eq!(["a:2", "b:2", "c:2"].map(|address| trusted_hosts.has(address)), [true, true, false]);
            (credential.unwrap().principal().to_owned(), tls.and_then(|own| own.settings().ca_file.clone()))
        };
        let (plain, named) = ("a:1".parse::<Detector>().unwrap(), |name| Credential::new(name, "secret").unwrap());
        assert_eq!(equip(Access::default(), plain.clone()), ("variable".into(), None));
        assert_eq!(equip(Access::default(), "https://a:1".parse().unwrap()), ("variable".into(), Some(ca)));
        let signed = plain.with_credential(named("detector"));
        assert_eq!(equip(Access::default(), signed.clone()).0, "detector");
        assert_eq!(equip(Access::default().credential(named("own")), signed).0, "own");
        let error = Access::default().completed(&[(CREDENTIAL_VARIABLE.into(), "/no/file".into())], false).unwrap_err();
        assert!(error.to_string().starts_with("MESOLITH_CREDENTIAL: cannot read"), "{error}");
        let error = Access::default().completed(&[(TRUSTED_HOSTS_VARIABLE.into(), "b:1".into())], false).unwrap_err();
        assert!(error.to_string().starts_with("MESOLITH_TRUSTED_HOSTS: \"b:1\": expected host names"), "{error}");
    }
}
