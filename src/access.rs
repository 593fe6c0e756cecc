//! The options with which a subcommand gets into a closed cluster: a credential, and TLS.

use std::{ffi::OsString, path::PathBuf};

use clap::{Arg, ArgMatches, value_parser};
use mesolith_detector::Detector;
use mesolith_driver::{Access, CREDENTIAL_VARIABLE, TRUSTED_HOSTS_VARIABLE, Tls, TlsSettings, read_credential};

const HEADING: &str = "On a closed cluster";

/// The option, its other spelling, its variable and its help.
const TLS: [[&str; 4]; 3] = [
    ["tls_ca_file", "tls-ca-file", "LIBPROCESS_SSL_CA_FILE", "Speak TLS, and trust the authorities in this PEM file"],
    ["tls_cert_file", "tls-cert-file", "LIBPROCESS_SSL_CERT_FILE", "Speak TLS, and show this client certificate"],
    ["tls_key_file", "tls-key-file", "LIBPROCESS_SSL_KEY_FILE", "The private key of that certificate"],
];

fn file(name: &'static str, variable: &str, help: &str) -> Arg {
    let option = Arg::new(name).long(name).value_name("FILE").value_parser(value_parser!(PathBuf));
    option.global(true).help_heading(HEADING).help(format!("{help} [default: ${variable}]"))
}

/// `--credential`, `--trusted_hosts`, and the options of TLS.
pub fn options() -> impl Iterator<Item = Arg> {
    let help = "The file with your principal and secret";
    let hosts = Arg::new("trusted_hosts").long("trusted_hosts").alias("trusted-hosts").value_name("HOST,...");
    let hosts = hosts.global(true).help_heading(HEADING).help(format!(
        "Without TLS, the hosts beyond --master that may hear the credential; adds to ${TRUSTED_HOSTS_VARIABLE}"
    ));
    [file("credential", CREDENTIAL_VARIABLE, help)].into_iter().chain(tls_options()).chain([hosts])
}

pub fn tls_options() -> [Arg; 3] {
    TLS.map(|[name, alias, variable, help]| file(name, variable, help).alias(alias))
}

/// Gives a master or an agent the credential and the TLS that the options or the environment name.
pub fn equip(peer: Detector, matches: &ArgMatches) -> Result<Detector, String> {
    equip_from(peer, matches, std::env::vars_os().collect())
}

fn equip_from(peer: Detector, matches: &ArgMatches, variables: Vec<(OsString, OsString)>) -> Result<Detector, String> {
    let credential = matches.get_one::<PathBuf>("credential").map(read_credential).transpose();
    let hosts = matches.get_one::<String>("trusted_hosts").map_or("", String::as_str).parse();
    let given = Access {
        credential: credential.map_err(|fault| format!("--credential: {fault}"))?,
        tls: tls(matches, &variables, peer.is_tls())?,
        trusted_hosts: hosts.map_err(|fault| format!("--trusted_hosts: {fault}"))?,
    };
    given.equip(peer, &variables).map_err(|fault| fault.to_string())
}

/// Any of its options turns TLS on, as `is_https` does. A subcommand never falls back to plain text.
pub fn tls(matches: &ArgMatches, variables: &[(OsString, OsString)], is_https: bool) -> Result<Option<Tls>, String> {
    let option = |[name, _, variable, _]: [&str; 4]| Some((variable.into(), matches.get_one::<PathBuf>(name)?.into()));
    let mut given: Vec<(OsString, OsString)> = TLS.into_iter().filter_map(option).collect();
    given.extend((is_https || !given.is_empty()).then(|| ("LIBPROCESS_SSL_ENABLED".into(), "1".into())));
    let settings = TlsSettings::from_variables(variables.iter().cloned().chain(given));
    let load = |settings| Tls::new(&TlsSettings { support_downgrade: false, ..settings });
    settings.and_then(|settings| settings.map(load).transpose()).map_err(|fault| fault.to_string())
}

#[cfg(test)]
mod tests {
    use mesolith_tls::testing::Authority;

    use super::*;

    #[test]
    fn an_option_goes_before_its_variable_and_turns_tls_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        for name in ["option", "variable"] {
            Authority::new(folder.path(), name);
            std::fs::write(path(name), format!("{name} secret")).unwrap();
        }
        let variables = [("MESOLITH_CREDENTIAL", path("variable")), ("LIBPROCESS_SSL_CA_FILE", path("variable.pem"))];
        let read = |master: &str, words: &[&str]| {
            let matches = clap::Command::new("c").no_binary_name(true).args(options()).get_matches_from(words);
            let variables = variables.clone().map(|(name, value)| (name.into(), value.into()));
            let master = equip_from(master.parse().unwrap(), &matches, variables.into())?;
            let Access { credential, tls, .. } = Access::of(&master).unwrap();
            let authority = tls.and_then(|own| Some(own.settings().ca_file.as_ref()?.display().to_string()));
            Ok::<_, String>((credential.unwrap().principal().to_owned(), authority))
        };
        assert_eq!(read("a", &[]), Ok(("variable".into(), None)));
        assert_eq!(read("https://a", &[]), Ok(("variable".into(), Some(path("variable.pem")))));
        let both = ["--credential", &path("option"), "--tls-ca-file", &path("option.pem")];
        assert_eq!(read("a", &both), Ok(("option".into(), Some(path("option.pem")))));
        assert!(read("a", &["--tls_ca_file", &path("none")]).unwrap_err().contains(&path("none")));
        assert!(read("a", &["--trusted-hosts", "b:1"]).unwrap_err().starts_with("--trusted_hosts: \"b:1\""));
        let error = read("a", &["--credential", "alice:hunter2"]).unwrap_err();
        assert!(error.starts_with("--credential: expected the path") && !error.contains("hunter2"), "{error}");
    }
}
