use std::time::Duration;

use super::{fault, parse};
use crate::flags::tables::{AGENT, LOCAL, MASTER};

#[test]
fn a_variable_stands_in_for_a_flag_in_either_case_and_under_its_old_name() {
    for name in ["MESOS_MAX_AGENT_PING_TIMEOUTS", "MESOS_max_agent_ping_timeouts", "MESOS_MAX_SLAVE_PING_TIMEOUTS"] {
        assert_eq!(parse(&MASTER, &[], &[(name, "9")]).unwrap().get::<u32>("max_agent_ping_timeouts"), 9);
    }
}

#[test]
fn a_flag_wins_and_empty_or_unknown_variables_are_ignored() {
    let variables = [("MESOS_PORT", "bad"), ("MESOS_IP", ""), ("MESOS_NO_SUCH", "1"), ("MESOS_VERSION", "1.11.0")];
    let flags = parse(&MASTER, &["--port=1"], &variables).unwrap();
    assert_eq!((flags.get::<u16>("port"), flags.text("ip")), (1, None));
}

#[test]
fn a_fault_names_the_variable() {
    assert!(fault(parse(&MASTER, &[], &[("MESOS_PORT", "x")])).starts_with("--port (given as MESOS_PORT): \"x\": "));
    assert!(
        fault(parse(&MASTER, &[], &[("MESOS_FIREWALL_RULES", "{}")]))
            .contains("MESOS_FIREWALL_RULES): \"{}\": not supported")
    );
    let fault = fault(parse(&MASTER, &[], &[("MESOS_PORT", "1"), ("MESOS_port", "2")]));
    assert_eq!(fault, "--port (given as MESOS_port): \"2\": --port (given as MESOS_PORT) has another value");
}

#[test]
fn a_daemon_inside_a_task_ignores_what_its_agent_set_for_the_task() {
    let variables = [
        ("MESOS_SANDBOX", "/sandbox"),
        ("MESOS_RECOVERY_TIMEOUT", "1secs"),
        ("MESOS_HTTP_COMMAND_EXECUTOR", "0"),
        ("LIBPROCESS_IP", "0.0.0.0"),
        ("MESOS_PORT", "7"),
    ];
    let inside = parse(&AGENT, &[], &variables).unwrap();
    assert_eq!(inside.get::<Duration>("recovery_timeout"), Duration::from_secs(900));
    assert_eq!((inside.text("ip"), inside.text("port"), inside.warnings()), (None, Some("7"), &[][..]));
    assert_eq!(parse(&AGENT, &[], &variables[1..]).unwrap().text("recovery_timeout"), Some("1secs"));
}

#[test]
fn the_address_in_libprocess_variables_counts_last() {
    let ip = |arguments: &[&str]| {
        parse(&MASTER, arguments, &[("LIBPROCESS_IP", "127.0.0.2")]).unwrap().to_map().remove("ip")
    };
    assert_eq!(ip(&[]).unwrap(), "127.0.0.2");
    assert_eq!(ip(&["--ip=127.0.0.3"]).unwrap(), "127.0.0.3");
    assert_eq!(ip(&["--ip_discovery_command=true"]), None);
}

#[test]
fn the_ssl_variables_of_libprocess_stand_in_for_the_flags_of_tls() {
    let variables = [
        ("LIBPROCESS_SSL_ENABLED", "true"),
        ("LIBPROCESS_SSL_CERT_FILE", "/cert"),
        ("LIBPROCESS_SSL_KEY_FILE", "/key"),
        ("LIBPROCESS_SSL_REQUIRE_CERT", "1"),
        ("LIBPROCESS_SSL_ENABLE_TLS_V1_2", "0"),
        ("LIBPROCESS_SSL_VERIFY_CERT", "0"),
    ];
    for table in [&MASTER, &AGENT] {
        let flags = parse(table, &["--tls_key_file=/own"], &variables).unwrap();
        let texts =
            ["tls_cert_file", "tls_key_file", "tls_require_client_cert", "tls_version"].map(|own| flags.text(own));
        assert_eq!(texts, ["/cert", "/own", "true", "1.3"].map(Some));
        assert!(matches!(flags.warnings(), [only] if only.contains("always verified")));

        let off = parse(table, &[], &variables[1..2]).unwrap();
        assert_eq!(off.text("tls_cert_file"), None);
        assert_eq!(off.warnings(), ["LIBPROCESS_SSL_CERT_FILE has no effect without LIBPROCESS_SSL_ENABLED=true"]);
        assert!(fault(parse(table, &[], &variables[..1])).contains("also needs LIBPROCESS_SSL_CERT_FILE"));
        assert!(fault(parse(table, &[], &[("LIBPROCESS_SSL_ENABLED", "yes")])).contains("expected true, false"));
        let in_task = [variables[0], ("LIBPROCESS_SSL_CA_FILE", "/ca"), ("MESOS_SANDBOX", "/sandbox")];
        assert_eq!(parse(table, &[], &in_task).unwrap().text("tls_ca_file"), None);
    }
}

#[test]
fn a_local_cluster_reads_no_variables() {
    assert_eq!(parse(&LOCAL, &[], &[("MESOS_PORT", "1")]).unwrap().text("port"), None);
}
