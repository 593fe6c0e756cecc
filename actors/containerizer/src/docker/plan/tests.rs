use super::*;
use crate::{Allowance, Confinement, Parent};

pub fn host() -> Host {
    let version = ClientVersion { major_version: 1, minor_version: 41 };
    Host { config: Config::default(), isolation: Default::default(), work_dir: "/w".into(), version, has_init: true }
}

pub fn launch(id: &str, info: Option<Value>) -> Launch {
    let read = |info: Value| Box::new(mesolith_wire::json::from_slice(info.to_string().as_bytes()).unwrap().message);
    let environment =
        [("MESOS_SANDBOX", "/w/a:b"), ("MESOS_AGENT_ENDPOINT", "127.0.0.1:5051"), ("LIBPROCESS_IP", "127.0.0.1")];
    let allowance = Allowance { cpus: 0.5, memory: 64 << 20, ..Allowance::default() };
    Launch {
        container: id.parse().unwrap(),
        sandbox: "/w/a:b".into(),
        user: Some("nobody".into()),
        program: "/bin/sh".into(),
        argv: ["sh", "-c", "true"].map(String::from).into(),
        environment: environment.map(|(name, value)| (name.into(), value.into())).into(),
        downloads: Vec::new(),
        survives_agent: false,
        wants_stderr: false,
        pauses: false,
        confinement: Confinement { info: info.map(read), allowance, ..Confinement::default() },
    }
}

pub fn docker(mut settings: Value) -> Value {
    settings["image"] = json!("app");
    json!({"type": "DOCKER", "docker": settings})
}

fn mesos(mut fields: Value) -> Value {
    (fields["type"], fields["mesos"]) =
        (json!("MESOS"), json!({"image": {"type": "DOCKER", "docker": {"name": "app"}}}));
    fields
}

fn plan(launch: &Launch, outer: &Outer, host: &Host) -> Result<Plan, String> {
    Plan::new(launch, launch.confinement.info.as_ref().unwrap(), outer, host)
}

fn body(info: Value) -> Value {
    json!(plan(&launch("a", Some(info)), &Outer::default(), &host()).unwrap().body)
}

#[test]
fn a_container_sees_its_sandbox_at_one_place_and_has_the_limits_of_its_task() {
    let body = body(docker(json!({})));
    assert_eq!([&body["Entrypoint"], &body["Cmd"]], [&json!(["/bin/sh"]), &json!(["-c", "true"])]);
    assert!(body["Env"].as_array().unwrap().contains(&json!("MESOS_SANDBOX=/mnt/mesos/sandbox")));
    let settings = &body["HostConfig"];
    let sandbox = json!({"Type": "bind", "Source": "/w/a:b", "Target": "/mnt/mesos/sandbox", "ReadOnly": false});
    assert_eq!([&settings["Mounts"], &settings["NetworkMode"]], [&json!([sandbox]), &json!("host")]);
    assert_eq!([&settings["CpuShares"], &settings["Memory"]], [512, 64 << 20]);
    assert!(settings["CpuQuota"].is_null() && body["User"].is_null());
}

#[test]
fn a_container_sees_the_agents_authorities_and_no_other_file_that_it_names() {
    let second_mount = |path: &str| {
        let mut launch = launch("a", Some(docker(json!({}))));
        launch.environment.push((crate::AUTHORITIES_VARIABLE.into(), path.into()));
        json!(plan(&launch, &Outer::default(), &host()).unwrap().body)["HostConfig"]["Mounts"][1].clone()
    };
    let expected = json!({"Type": "bind", "Source": "/w/tls", "Target": "/w/tls", "ReadOnly": true});
    assert_eq!([second_mount("/w/tls/ca.pem"), second_mount("/w/meta/ca.pem")], [expected, Value::Null]);
}

#[test]
fn limits_replace_the_request_and_may_be_infinite() {
    let request = Allowance { cpus: 0.5, memory: 1 << 20, ..Allowance::default() };
    let strict = isolation::Config { enable_cfs: true, limit_swap: true, ..Default::default() };
    let of = |cpu_limit, memory_limit| {
        let limits = Limits::of(&Allowance { cpu_limit, memory_limit, ..request }, &strict);
        (limits.quota, limits.memory.map(|memory| limits.with_swap(memory) >> 20))
    };
    assert_eq!(of(None, None), (Some(50_000), Some(32)));
    assert_eq!(of(Some(2.0), Some(1 << 30)), (Some(200_000), Some(1024)));
    assert_eq!(of(Some(f64::INFINITY), Some(u64::MAX)), (None, None));
}

#[test]
fn parameters_come_last_but_cannot_change_whose_container_it_is() {
    let given = [("memory", "40m"), ("env", "MESOS_SANDBOX=/x"), ("label", "mesolith.work_dir=/other"), ("net", "own")];
    let body = body(docker(json!({"parameters": given.map(|(key, value)| json!({"key": key, "value": value}))})));
    let settings = &body["HostConfig"];
    assert_eq!([&settings["Memory"], &settings["MemoryReservation"]], [40 << 20; 2]);
    assert_eq!([&body["Labels"][OWNER_LABEL], &settings["NetworkMode"]], ["/w", "own"]);
    assert_eq!(body["Labels"][FIXED_LABEL], "Memory");
    assert_eq!(body["Env"].to_string().matches("MESOS_SANDBOX").count(), 1);
}

#[test]
fn only_a_container_on_a_network_of_its_own_needs_another_way_to_a_loopback_agent() {
    for (network, needs, keeps_ip) in [("HOST", false, true), ("NONE", false, false), ("BRIDGE", true, false)] {
        let plan = plan(&launch("a", Some(docker(json!({"network": network})))), &Outer::default(), &host()).unwrap();
        let has_ip = plan.body.env.unwrap().iter().any(|entry| entry.starts_with("LIBPROCESS_IP="));
        assert_eq!((plan.unreachable_agent.is_some(), has_ip), (needs, keeps_ip), "{network}");
    }
}

#[test]
fn a_network_of_its_own_drops_only_a_drivers_address_that_is_the_hosts_however_the_agent_is_known() {
    for agent in ["203.0.113.9:5051", "agent.example:5051"] {
        for (ip, stays) in [("127.0.0.1", false), ("0.0.0.0", true), ("203.0.113.7", true)] {
            let variables = json!({"MESOS_AGENT_ENDPOINT": agent, "LIBPROCESS_IP": ip});
            let mut body = json!({"HostConfig": {"NetworkMode": "bridge"}, "Env": variables});
            assert_eq!((settle_network(&mut body), body["Env"]["LIBPROCESS_IP"] == ip), (None, stays), "{ip}");
        }
    }
}

#[test]
fn a_path_into_a_persistent_volume_leads_to_its_folder_and_stays_read_only() {
    let source = |kind: &str, path: &str| json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": kind, "path": path}});
    let volumes = [source("PARENT", "./data/logs"), source("PARENT", "database"), source("SELF", "tmp")]
        .map(|source| json!({"mode": "RW", "container_path": "x", "source": source}));
    let mut launch = launch("a", Some(mesos(json!({"volumes": volumes}))));
    launch.sandbox = "/w/pod/containers/a".into();
    assert!(plan(&launch, &Outer::default(), &host()).err().unwrap().contains("only a nested container"));

    launch.confinement.parent = Some(Parent { container: "pod".parse().unwrap(), is_visit: false });
    let volumes = [Volume { folder: "/v".into(), mount_point: "data".into(), read_only: true, size: 1 }];
    let plan = plan(&launch, &Outer { exists: true, name: None, volumes: &volumes }, &host()).unwrap();
    assert_eq!(plan.folders[0], Folder::Within("/w/pod".into(), "containers/a".into()));
    let mounts = plan.body.host_config.unwrap().mounts.unwrap();
    let sources: Vec<_> =
        mounts[1..].iter().map(|own| (own.source.as_deref().unwrap(), own.read_only.unwrap())).collect();
    assert_eq!(sources, [("/v/logs", true), ("/w/pod/database", false), ("/w/pod/containers/a/tmp", false)]);
}

#[test]
fn the_agents_rules_bind_a_mesos_container() {
    let mut host = host();
    let kill = v1::CapabilityInfo { capabilities: vec![v1::capability_info::Capability::Kill.into()] };
    (host.isolation.bounding_capabilities, host.isolation.disallow_sharing_pids) = (Some(kill), true);
    host.config.registry = Some("own.example".into());
    let with = |linux: Value| plan(&launch("a", Some(mesos(json!({"linux_info": linux})))), &Outer::default(), &host);
    let plain = with(json!({})).unwrap();
    assert_eq!(
        (&*plain.image, plain.body.host_config.unwrap().cap_add),
        ("own.example/app", Some(vec!["KILL".into()]))
    );
    assert!(
        with(json!({"effective_capabilities": {"capabilities": ["CHOWN"]}})).err().unwrap().ends_with("lack CHOWN")
    );
    assert!(with(json!({"share_pid_namespace": true})).err().unwrap().ends_with("agent_pid_namespace"));
}

#[test]
fn what_docker_cannot_give_a_nested_container_is_refused() {
    let (mut host, nested) = (host(), Outer { exists: true, ..Outer::default() });
    host.isolation.isolators.insert(isolation::Isolator::PidNamespace);
    let mut sharing = launch("a", Some(mesos(json!({}))));
    sharing.confinement.allowance = Allowance::default();
    let cases = [
        (sharing, "'share_cgroups' false"),
        (
            launch("a", Some(mesos(json!({"linux_info": {"share_pid_namespace": true}})))),
            "the pid namespace of a parent",
        ),
        (launch("a", Some(mesos(json!({"tty_info": {}})))), "terminals are not supported"),
    ];
    for (launch, expected) in cases {
        assert!(plan(&launch, &nested, &host).err().unwrap().contains(expected), "{expected}");
    }
}

#[test]
fn different_ids_have_different_names_that_docker_takes() {
    assert_eq!(
        ["a-1.b", "a b", "a_20b"].map(|id| name_of(&id.parse().unwrap())),
        ["mesos-a-1.b", "mesos-a_20b", "mesos-a_5f20b"]
    );
}
