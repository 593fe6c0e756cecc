//! Flags in the environment.

use std::{collections::BTreeMap, ffi::OsString};

use mesolith_tls::{Settings, Versions};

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

const TLS_PREFIX: &str = "LIBPROCESS_SSL_";

/// Adds to `found` the flags that only variables give.
pub fn read(
    table: &Table,
    variables: &[(OsString, OsString)],
    found: &mut BTreeMap<&'static str, Given>,
    faults: &mut Vec<String>,
    warnings: &mut Vec<String>,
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
    if table.find("tls_cert_file").is_some() {
        match read_tls(table, &variables, found) {
            Ok(more) => warnings.extend(more),
            Err(fault) => faults.push(fault),
        }
    }
}

/// Has the `LIBPROCESS_SSL_*` variables stand in for the flags of TLS, and returns the warnings about them.
fn read_tls(
    table: &Table,
    variables: &BTreeMap<&str, &OsString>,
    found: &mut BTreeMap<&'static str, Given>,
) -> Result<Vec<String>, String> {
    let Some(settings) = Settings::from_variables(variables.clone()).map_err(|error| error.to_string())? else {
        let is_meant = |(name, text): &(&&str, &&OsString)| name.starts_with(TLS_PREFIX) && !text.is_empty();
        let idle = variables.iter().filter(is_meant).filter(|_| !variables.contains_key("LIBPROCESS_SSL_ENABLED"));
        return Ok(idle.map(|(name, _)| format!("{name} has no effect without {TLS_PREFIX}ENABLED=true")).collect());
    };
    // In a task, they tell how to reach that task's agent.
    if variables.contains_key("MESOS_SANDBOX") && settings.cert_file.is_none() && settings.key_file.is_none() {
        return Ok(Vec::new());
    }
    let switch = |is_on: bool| is_on.then(|| "true".into());
    let (version, off) = match settings.versions {
        Versions::Both => (None, ""),
        Versions::Only12 => (Some("1.2".into()), "ENABLE_TLS_V1_3"),
        Versions::Only13 => (Some("1.3".into()), "ENABLE_TLS_V1_2"),
    };
    for (flag, name, text) in [
        ("tls_cert_file", "CERT_FILE", settings.cert_file.map(OsString::from)),
        ("tls_key_file", "KEY_FILE", settings.key_file.map(OsString::from)),
        ("tls_ca_file", "CA_FILE", settings.ca_file.map(OsString::from)),
        ("tls_ca_dir", "CA_DIR", settings.ca_dir.map(OsString::from)),
        ("tls_require_client_cert", "REQUIRE_CLIENT_CERT", switch(settings.require_client_cert)),
        ("tls_support_downgrade", "SUPPORT_DOWNGRADE", switch(settings.support_downgrade)),
        ("tls_version", off, version),
    ] {
        if let Some((flag, text)) = table.find(flag).zip(text) {
            found.entry(flag.name).or_insert_with(|| Given::new(flag, Some(format!("{TLS_PREFIX}{name}")), &text));
        }
    }
    match found.get("tls_cert_file").filter(|given| !given.text.is_empty()) {
        Some(_) => Ok(settings.warnings),
        None => Err(format!("{TLS_PREFIX}ENABLED: a daemon also needs {TLS_PREFIX}CERT_FILE and {TLS_PREFIX}KEY_FILE")),
    }
}
