//! Flags in the environment.

use std::{collections::BTreeMap, ffi::OsString};

use mesolith_model::quoted;

use super::{Flag, Given, Table};

/// What an agent tells its tasks. In a task, these describe that agent and not a daemon that the task starts.
const SET_FOR_TASKS: [&str; 4] =
    ["MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "MESOS_HTTP_COMMAND_EXECUTOR", "MESOS_RECOVERY_TIMEOUT", "LIBPROCESS_IP"];

/// The variables of Mesos's network library that stand in for flags, after those of Mesos itself.
const LIBPROCESS: [(&str, &str); 3] = [
    ("LIBPROCESS_IP", "ip"),
    ("LIBPROCESS_ADVERTISE_IP", "advertise_ip"),
    ("LIBPROCESS_ADVERTISE_PORT", "advertise_port"),
];

/// Variables that switch TLS on.
const TLS: [&str; 2] = ["LIBPROCESS_SSL_ENABLED", "SSL_ENABLED"];

/// Adds to `found` the flags that only variables give.
pub fn read(
    table: &Table,
    variables: &[(OsString, OsString)],
    found: &mut BTreeMap<&'static str, Given>,
    faults: &mut Vec<String>,
) {
    let mut variables: BTreeMap<_, _> =
        variables.iter().filter_map(|(name, text)| Some((name.to_str()?, text))).collect();
    if variables.contains_key("MESOS_SANDBOX") {
        variables.retain(|name, _| !SET_FOR_TASKS.contains(name));
    }
    let on_command_line: Vec<_> = found.keys().copied().collect();
    for (name, text) in &variables {
        let flag = name.strip_prefix("MESOS_").and_then(|name| table.find(&name.to_ascii_lowercase()));
        // Templates leave variables empty that they have no value for.
        let counts = |flag: &&Flag| !on_command_line.contains(&flag.name) && !text.is_empty();
        let Some(flag) = flag.filter(counts) else { continue };
        let given = Given::new(flag, Some((*name).into()), text);
        match found.get(flag.name) {
            Some(first) if first.text != given.text => {
                faults.push(given.complaint(format_args!("{} has another value", first.label())));
            }
            _ => drop(found.insert(flag.name, given)),
        }
    }
    for (name, flag) in LIBPROCESS {
        let discovered = flag == "ip" && found.contains_key("ip_discovery_command");
        let text = variables.get(name).filter(|text| !text.is_empty() && !discovered);
        if let Some((flag, text)) = table.find(flag).zip(text) {
            found.entry(flag.name).or_insert_with(|| Given::new(flag, Some(name.into()), text));
        }
    }
    for name in TLS {
        let text = variables.get(name).map(|text| text.to_string_lossy()).unwrap_or_default();
        if !["", "0", "false"].iter().any(|off| text.eq_ignore_ascii_case(off)) {
            faults.push(format!("{name}: {}: not supported: Mesolith has no TLS", quoted(&text)));
        }
    }
}
