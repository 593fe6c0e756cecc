use serde_json::{Value, json};

use super::*;
use crate::Program;

fn read<T: mesolith_wire::Wire>(value: &Value) -> T {
    mesolith_wire::json::from_slice(value.to_string().as_bytes()).unwrap().message
}

fn docker(mut settings: Value) -> Value {
    settings["image"] = settings.get("image").cloned().unwrap_or(json!("app"));
    json!({"type": "DOCKER", "docker": settings})
}

fn mesos() -> Value {
    json!({"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": "app"}}}})
}

fn with(mut container: Value, key: &str, value: Value) -> Value {
    container[key] = value;
    container
}

fn bridged(mappings: Value) -> Value {
    docker(json!({"network": "BRIDGE", "port_mappings": mappings}))
}

#[test]
fn a_container_that_cannot_work_is_refused_with_its_fault() {
    let volume = |mut volume: Value| {
        (volume["mode"], volume["container_path"]) = (json!("RW"), json!("/data"));
        with(mesos(), "volumes", json!([volume]))
    };
    let web = json!({"host_port": 31000, "container_port": 80});
    let cases = [
        (json!({"type": "DOCKER"}), "'docker' is missing"),
        (docker(json!({"image": ""})), "not the name of an image"),
        (docker(json!({"image": "../containers/x"})), "not the name of an image"),
        (docker(json!({"image": "app?all=1"})), "not the name of an image"),
        (docker(json!({"parameters": [{"key": "name", "value": "x"}]})), "\"name\" cannot be set"),
        (docker(json!({"network": "USER"})), "exactly one entry"),
        (docker(json!({"port_mappings": [web]})), "need the network BRIDGE or USER"),
        (bridged(json!([web, web])), "31000 is mapped twice"),
        (bridged(json!([{"host_port": 1, "container_port": 65536}])), "65536 is not a port"),
        (bridged(json!([with(web.clone(), "protocol", json!("icmp"))])), "\"icmp\" is none of"),
        (json!({"type": "MESOS", "mesos": {"image": {"type": "APPC"}}}), "Appc images are not supported"),
        (with(mesos(), "network_infos", json!([{"name": "overlay"}])), "(CNI) are not supported"),
        (with(mesos(), "linux_info", json!({"seccomp": {"profile_name": "x"}})), "seccomp is not supported"),
        (with(mesos(), "rlimit_info", json!({"rlimits": [{"type": "RLMT_CORE", "soft": 1}]})), "both 'soft' and"),
        (volume(json!({})), "\"/data\": a volume needs either"),
        (volume(json!({"host_path": "a/../../b"})), "nor one within the sandbox"),
        (volume(json!({"source": {"type": "CSI_VOLUME"}})), "CSI volumes are not supported"),
        (volume(json!({"source": {"type": "SANDBOX_PATH", "sandbox_path": {"path": "/etc"}}})), "a relative path"),
    ];
    for (container, expected) in cases {
        let fault = check(&read(&container)).unwrap_err().0;
        assert!(fault.starts_with("container: ") && fault.contains(expected), "{container}: {fault}");
    }
    let both = json!([web, with(web.clone(), "protocol", json!("UDP"))]);
    let pinned = docker(json!({"image": "[::1]:5000/a_b/c-d:1.2@sha256:0f"}));
    for container in [mesos(), bridged(both), pinned, volume(json!({"host_path": "logs"}))] {
        assert_eq!(check(&read(&container)), Ok(()), "{container}");
    }
}

#[test]
fn a_mapping_needs_its_port_among_the_resources() {
    let resources: Resources = "cpus:1;ports:[10-12,20-20];ports(web):[30-30];other:[40-40]".parse().unwrap();
    let passes = |port: &u32| {
        check_ports(&read(&bridged(json!([{"host_port": port, "container_port": 80}]))), &resources).is_ok()
    };
    assert_eq!((1..50).filter(passes).collect::<Vec<_>>(), [10, 11, 12, 20, 30]);
}

#[test]
fn a_command_replaces_the_entrypoint_of_a_mesos_container_and_follows_that_of_a_docker_one() {
    let parse = |command: Value, container: Value| {
        let command: Option<v1::CommandInfo> = (!command.is_null()).then(|| read(&command));
        let program = Program::parse_in(command.as_ref(), Some(&read(&container)));
        program.map(|program| format!("{}|{}", program.path, program.argv.join(" "))).ok()
    };
    let cases = [
        (Value::Null, Some("|"), Some("|")),
        (json!({}), Some("|"), Some("|")),
        (json!({"shell": true}), None, None),
        (json!({"value": "ls"}), Some("/bin/sh|sh -c ls"), Some("/bin/sh|sh -c ls")),
        (json!({"shell": false, "arguments": ["-l"]}), Some("|-l"), Some("|-l")),
        (json!({"shell": false, "value": "ls", "arguments": ["a", "b"]}), Some("|ls a b"), Some("ls|a b")),
    ];
    for (command, in_docker, in_mesos) in cases {
        assert_eq!(parse(command.clone(), docker(json!({}))).as_deref(), in_docker, "{command}");
        assert_eq!(parse(command.clone(), mesos()).as_deref(), in_mesos, "{command}");
    }
    assert_eq!(parse(json!({"shell": false}), json!({"type": "MESOS"})), None);
}

#[test]
fn a_secret_by_reference_passes_and_is_left_for_the_agent_to_refuse() {
    let variable =
        json!({"name": "KEY", "type": "SECRET", "secret": {"type": "REFERENCE", "reference": {"name": "k"}}});
    let program = Program::parse(&read(&json!({"value": "true", "environment": {"variables": [variable]}}))).unwrap();
    assert_eq!(program.unresolved.unwrap(), "environment: \"KEY\": secrets by reference are not supported");
    assert!(program.environment.is_empty());
}
