//! Reads the flags of TLS.

use std::path::PathBuf;

use mesolith_model::Node;
use mesolith_tls::{Server, Settings, Versions};

use crate::{Error, flags::Flags};

/// The files that the flags name.
pub(crate) fn files(flags: &Flags) -> Settings {
    let path = |name| {
        let text = flags.text(name).filter(|text| !text.is_empty())?;
        Some(PathBuf::from(text.strip_prefix("file://").unwrap_or(text)))
    };
    Settings {
        cert_file: path("tls_cert_file"),
        key_file: path("tls_key_file"),
        ca_file: path("tls_ca_file"),
        ca_dir: path("tls_ca_dir"),
        ..Settings::default()
    }
}

/// A daemon's TLS. Any flag that asks for some of it without a certificate is an error, and never a plain port.
pub(super) fn server(flags: &Flags) -> Result<Option<Server>, Error> {
    let settings = Settings {
        require_client_cert: flags.get("tls_require_client_cert"),
        support_downgrade: flags.get("tls_support_downgrade"),
        versions: match flags.text("tls_version") {
            Some("1.2") => Versions::Only12,
            Some("1.3") => Versions::Only13,
            _ => Versions::Both,
        },
        ..files(flags)
    };
    Ok((settings != Settings::default()).then(|| Server::new(&settings)).transpose()?)
}

/// What is allowed but unlikely to be meant, for the daemon that advertises `node`.
pub(super) fn doubts(tls: &Server, node: &Node) -> Vec<String> {
    let (settings, mut doubts) = (tls.settings(), Vec::new());
    if let Some(path) = &settings.key_file {
        doubts.extend(super::exposure(path, &format!("the TLS key {}", path.display())));
    }
    if settings.support_downgrade {
        doubts.push("with --tls_support_downgrade, any peer can avoid TLS: turn it off once all speak TLS".into());
    }
    let mut hosts = vec![node.hostname.clone(), node.address.ip().to_string()];
    hosts.dedup();
    for host in hosts.into_iter().filter(|host| !tls.is_for(host)) {
        doubts.push(format!(
            "the TLS certificate is not for {host}, which is advertised: clients that dial it will fail"
        ));
    }
    doubts
}

impl From<mesolith_tls::Error> for Error {
    fn from(error: mesolith_tls::Error) -> Self {
        Self(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use mesolith_tls::testing::{self, Authority};

    use super::*;
    use crate::flags::tests::master;

    fn read(arguments: &[impl AsRef<str>]) -> Result<Option<Server>, Error> {
        server(&master(&arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    #[test]
    fn a_flag_of_tls_without_a_certificate_stops_the_start() {
        assert!(read(&["--tls_cert_file=", "--no-tls_support_downgrade"]).unwrap().is_none());
        for flag in ["--tls_ca_file=/a", "--tls_require_client_cert", "--tls_version=1.3", "--tls_key_file=/a"] {
            assert!(read(&[flag]).unwrap_err().0.contains("--tls_cert_file"), "{flag}");
        }
        assert!(read(&["--tls_version=1.1"]).unwrap_err().0.contains("one of any, 1.2, 1.3"));
    }

    #[test]
    fn a_readable_key_a_downgrade_and_a_missing_name_are_doubted() {
        let folder = tempfile::tempdir().unwrap();
        let own = Authority::new(folder.path(), "ca").issue("own");
        let count = |mode, flag: &str, hostname: &str| {
            fs::set_permissions(own.key_file.as_ref().unwrap(), fs::Permissions::from_mode(mode)).unwrap();
            let tls = read(&[testing::flags(&own), vec![flag.into()]].concat()).unwrap().unwrap();
            doubts(&tls, &Node { hostname: hostname.into(), address: ([127, 0, 0, 1], 1).into() })
        };
        assert_eq!(count(0o640, "--tls_version=any", "localhost"), [""; 0]);
        let [key, downgrade, name] = &count(0o644, "--tls_support_downgrade", "other")[..] else { panic!() };
        assert!(key.contains("chmod") && downgrade.contains("avoid TLS") && name.contains("not for other"));
    }
}
