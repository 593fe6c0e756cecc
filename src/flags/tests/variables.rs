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
fn asking_for_tls_stops_the_start() {
    for table in [&MASTER, &AGENT] {
        let with = |value| parse(table, &[], &[("LIBPROCESS_SSL_ENABLED", value)]);
        assert_eq!(fault(with("true")), "LIBPROCESS_SSL_ENABLED: \"true\": not supported: Mesolith has no TLS");
        assert!(with("1").is_err() && with("false").is_ok() && with("0").is_ok());
    }
}

#[test]
fn a_local_cluster_reads_no_variables() {
    assert_eq!(parse(&LOCAL, &[], &[("MESOS_PORT", "1")]).unwrap().text("port"), None);
}
