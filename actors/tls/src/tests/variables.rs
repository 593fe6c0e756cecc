use super::assert_says;
use crate::{Error, Settings, Versions};

fn read(variables: &[(&str, &str)]) -> Result<Settings, Error> {
    let all = [("ENABLED", "true")].iter().chain(variables);
    Settings::from_variables(all.map(|(name, value)| (format!("LIBPROCESS_SSL_{name}"), *value))).map(Option::unwrap)
}

#[test]
fn nothing_counts_unless_tls_is_enabled() {
    for off in ["", "0", "false", "FALSE\r"] {
        let variables = [("LIBPROCESS_SSL_ENABLED", off), ("LIBPROCESS_SSL_REQUIRE_CERT", "maybe")];
        assert_eq!(Settings::from_variables(variables), Ok(None));
    }
}

#[test]
fn the_variables_of_mesos_are_read() {
    let settings = read(&[
        ("CERT_FILE", "/c"),
        ("KEY_FILE", "file:///k \r"),
        ("CA_FILE", ""),
        ("CA_DIR", "/d"),
        ("REQUIRE_CERT", "1"),
        ("SUPPORT_DOWNGRADE", "True"),
        ("VERIFY_SERVER_CERT", "1"),
        ("HOSTNAME_VALIDATION_SCHEME", "openssl"),
        ("ENABLE_TLS_V1_0", "false"),
    ]);
    let expected = Settings {
        cert_file: Some("/c".into()),
        key_file: Some("/k".into()),
        ca_dir: Some("/d".into()),
        require_client_cert: true,
        support_downgrade: true,
        ..Settings::default()
    };
    assert_eq!(settings, Ok(expected));
    assert!(read(&[("REQUIRE_CLIENT_CERT", "true"), ("REQUIRE_CERT", "false")]).unwrap().require_client_cert);
}

#[test]
fn the_old_prefix_counts_only_with_its_own_switch() {
    let cert_file =
        |variables: &[(&str, &str)]| Settings::from_variables(variables.to_vec()).unwrap().unwrap().cert_file;
    assert_eq!(cert_file(&[("LIBPROCESS_SSL_ENABLED", "1"), ("SSL_CERT_FILE", "/roots")]), None);
    assert_eq!(cert_file(&[("SSL_ENABLED", "1"), ("SSL_CERT_FILE", "/old")]), Some("/old".into()));
    let both = [("LIBPROCESS_SSL_CERT_FILE", "/new"), ("SSL_ENABLED", "1"), ("SSL_CERT_FILE", "/old")];
    assert_eq!(cert_file(&both), Some("/new".into()));
}

#[test]
fn versions_can_be_turned_off_but_not_all() {
    assert_eq!(read(&[("ENABLE_TLS_V1_2", "0")]).unwrap().versions, Versions::Only13);
    assert_eq!(read(&[("ENABLE_TLS_V1_3", "0")]).unwrap().versions, Versions::Only12);
    assert_says(&read(&[("ENABLE_TLS_V1_2", "0"), ("ENABLE_TLS_V1_3", "0")]).unwrap_err().to_string(), "both false");
}

#[test]
fn what_cannot_be_honoured_is_named() {
    let given = [("VERIFY_CERT", "0"), ("ENABLE_SSL_V3", "1"), ("CIPHERS", "RC4-SHA"), ("REQUIRE_CERTS", "1")];
    let warnings = read(&given).unwrap().warnings;
    assert_eq!(warnings.len(), 4);
    assert_says(&warnings[1], "LIBPROCESS_SSL_ENABLE_SSL_V3 has no effect: only TLS 1.2 and 1.3");
    assert_says(&warnings[2], "LIBPROCESS_SSL_REQUIRE_CERTS has no effect: there is no such setting");
    assert_says(&warnings[3], "certificates are always verified");
    let error = read(&[("REQUIRE_CERT", "yes")]).unwrap_err();
    assert_eq!(error.to_string(), "LIBPROCESS_SSL_REQUIRE_CERT: \"yes\": expected true, false, 1 or 0");
}
