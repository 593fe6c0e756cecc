use std::collections::BTreeSet;

use super::{agent, fault, master, parse};
use crate::flags::{
    Class,
    tables::{AGENT, LOCAL, MASTER},
};

#[test]
fn no_name_occurs_twice_in_a_table() {
    for table in [&MASTER, &AGENT, &LOCAL] {
        let mut seen = BTreeSet::new();
        assert_eq!(table.flags().flat_map(|flag| flag.names()).find(|name| !seen.insert(*name)), None);
    }
}

#[test]
fn every_default_can_be_given_and_only_an_ignored_flag_then_warns() {
    for table in [&MASTER, &AGENT, &LOCAL] {
        assert_eq!(parse(table, &[], &[]).unwrap().warnings(), [""; 0]);
        for (flag, default) in table.flags().filter_map(|flag| Some((flag, flag.default?))) {
            let flags = parse(table, &[&format!("--{}={default}", flag.name)], &[]).unwrap();
            let warns = matches!(flag.class, Class::Ignored(_)) && !flag.is_harmless(default);
            assert_eq!(flags.warnings().len(), usize::from(warns), "{}", flag.name);
        }
    }
}

#[test]
fn a_promise_that_is_not_kept_stops_the_start() {
    let of_master = "--whitelist=file:///no/file --firewall_rules={} --authorizers=ldap --role_sorter=random";
    let of_agent = "--http_authenticators=ldap --nvidia_gpu_devices=0 --agent_subsystems=memory";
    for (table, arguments) in [(&MASTER, of_master), (&AGENT, of_agent)] {
        for argument in arguments.split(' ') {
            assert!(fault(parse(table, &[argument], &[])).contains(": not supported: "), "{argument}");
        }
    }
    assert_eq!(
        fault(master(&["--authorizers=a"])),
        "--authorizers: \"a\": not supported: Mesolith loads no C++ modules"
    );
}

#[test]
fn a_value_that_asks_for_nothing_passes_in_silence() {
    let of_master =
        ["--no-authenticate_agents", "--authenticate=0", "--registry=in_memory", "--acls=", "--whitelist=*"];
    let of_agent =
        ["--containerizers=mesos", "--isolation=filesystem/posix, posix/cpu", "--launcher=posix", "--strict"];
    assert_eq!(master(&of_master).unwrap().warnings(), [""; 0]);
    assert_eq!(agent(&of_agent).unwrap().warnings(), [""; 0]);
}

#[test]
fn an_ignored_flag_draws_one_warning_that_says_why() {
    assert_eq!(
        master(&["--quorum=1"]).unwrap().warnings(),
        ["--quorum has no effect: with --zk, ZooKeeper holds the registry and has a quorum of its own"]
    );
    let arguments = ["--runtime_dir=/run/m", "--http_command_executor", "--no-systemd_enable_support"];
    assert_eq!(agent(&arguments).unwrap().warnings().len(), 3);
}
