//! What a task in an image runs, sees and may use.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use serde_json::{Value, json};

use super::{Made, Scene, UNTIL_TOLD, docker, inspect, name_in, parameters, resources};
use crate::{harness::eventually, run::Run};

#[test]
fn a_task_runs_in_its_image_with_its_sandbox_and_leaves_nothing() {
    let Some(mut scene) = Scene::new(&["--sandbox_directory=/box"]) else { return };
    let given = scene.site.cluster.path("given");
    fs::write(&given, "fetched\n").unwrap();
    let script = r"echo $PATH $MESOS_SANDBOX $OWN; cat /box/given; ls /usr; printf '\0\377' >&2; exit 3";
    let environment = json!({"variables": [{"name": "OWN", "value": "a\nb"}]});
    let command = json!({"value": script, "uris": [{"value": given}], "environment": environment});
    scene.scheduler.launch_with("a:b", json!({"container": scene.container(json!({})), "command": command}));
    let running = scene.scheduler.until("a:b", "TASK_RUNNING");
    assert_eq!(scene.failure("a:b"), "Command exited with status 3");
    assert_eq!(scene.read("a:b", "stdout"), "/of/image:/bin /box a b\nfetched\n");
    assert_eq!(fs::read(scene.sandbox("a:b").join("stderr")).unwrap(), b"ls: /usr: No such file or directory\n\0\xff");

    assert_eq!(scene.containers(), [""; 0]);
    let work_dir = scene.site.agent.work_dir.to_str().unwrap();
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(work_dir));
    let mut commands =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    assert!(!commands.any(|command| String::from_utf8_lossy(&command).contains(&name_in(&running))));
}

#[test]
fn a_command_follows_or_replaces_the_entrypoint_by_the_type_of_its_container() {
    let changes = [r#"ENTRYPOINT ["echo", "entry"]"#, r#"CMD ["usual"]"#];
    let Some(mut scene) = Scene::with_image(&["--switch_user"], &[], &changes) else { return };
    let (in_docker, in_mesos) = (scene.container(json!({})), scene.mesos_container());
    let program = json!({"shell": false, "value": "echo", "arguments": ["echo", "own"]});
    let cases = [
        (&in_docker, Value::Null, "entry usual\n"),
        (&in_docker, program.clone(), "entry echo echo own\n"),
        (&in_docker, json!({"value": "id -u; pwd"}), "0\n/\n"),
        (&in_mesos, json!({"shell": false, "arguments": ["own"]}), "entry own\n"),
        (&in_mesos, program, "own\n"),
        (&in_mesos, json!({"value": "id -u; pwd; touch file"}), "65534\n/mnt/mesos/sandbox\n"),
    ];
    for (index, (container, command, expected)) in cases.into_iter().enumerate() {
        assert_eq!(scene.output(&format!("t{index}"), json!({"container": container, "command": command})), expected);
    }
    assert_eq!(fs::metadata(scene.sandbox("t5").join("file")).unwrap().uid(), 65534);
}

#[test]
fn a_launch_that_docker_refuses_fails_with_the_cause() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let with = |pair| scene.container(json!({"parameters": parameters(&[pair])}));
    let cases = [
        (with(("colour", "red")), "the Docker parameter \"colour\" is not supported"),
        (with(("cap-add", "FLY")), "FLY"),
        (with(("entrypoint", "/no/program")), "/no/program"),
        (with(("network", "mesolith-test-absent")), "mesolith-test-absent"),
    ];
    for (container, expected) in cases {
        scene.launch("t", container, "true");
        let status = scene.scheduler.update("t");
        assert_eq!([&status["state"], &status["reason"]], ["TASK_FAILED", "REASON_CONTAINER_LAUNCH_FAILED"]);
        assert!(status["message"].as_str().unwrap().contains(expected), "{status}");
    }
    assert_eq!(scene.containers(), [""; 0]);
}

#[test]
fn volumes_and_parameters_take_effect() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let (host, named) = (scene.site.cluster.path("new/host"), format!("mesolith-test-{}", scene.scheduler.id));
    scene.made.push(Made(&["volume", "rm"], named.clone()));
    let given = [("ulimit", "nofile=77"), ("env", "A=b"), ("workdir", "/bin"), ("group-add", "9"), ("read-only", "")];
    let mut container = scene.container(json!({"network": "NONE", "parameters": parameters(&given)}));
    container["hostname"] = json!("own");
    container["volumes"] = json!([
        {"mode": "RW", "container_path": "/host", "host_path": host},
        {"mode": "RO", "container_path": "view", "host_path": host},
        {"mode": "RW", "container_path": "/logs", "host_path": "var/logs"},
        {"mode": "RW", "container_path": "/named", "source": {"type": "DOCKER_VOLUME", "docker_volume": {"name": named}}},
    ]);
    let script = "echo $(hostname) $(ulimit -n) $A $PWD $(id -G); cd $MESOS_SANDBOX
        for place in /host /logs /named view /; do touch $place/file && echo $place; done; ls view";
    let output = scene.output("t", json!({"container": container, "command": {"value": script}}));
    assert_eq!(output, "own 77 b /bin 0 9\n/host\n/logs\n/named\nfile\n");
    let volume = docker(&["volume", "inspect", "--format={{.Mountpoint}}", &named]);
    assert!(
        [&host, &scene.sandbox("t").join("var/logs"), Path::new(&volume)].iter().all(|own| own.join("file").exists())
    );
}

#[test]
fn a_persistent_volume_appears_in_the_sandbox_and_where_a_volume_puts_it() {
    let Some(mut scene) = Scene::new(&["--resources=cpus:4;mem:4096;disk(dev):64"]) else { return };
    let volume = json!({
        "name": "disk", "type": "SCALAR", "scalar": {"value": 64}, "reservations": [{"type": "STATIC", "role": "dev"}],
        "disk": {"persistence": {"id": "v"}, "volume": {"container_path": "data", "mode": "RW"}},
    });
    let offer = scene.scheduler.offer(1.0);
    scene.scheduler.accept(&offer, json!([{"type": "CREATE", "create": {"volumes": [volume]}}]));
    let mut container = scene.container(json!({}));
    container["volumes"] = json!([{"mode": "RW", "container_path": "/var/lib/app", "host_path": "data"}]);
    let command = json!({"value": "echo kept > /var/lib/app/file; cat $MESOS_SANDBOX/data/file"});
    let all = [resources(0.5, 32), vec![volume]].concat();
    assert_eq!(scene.output("t", json!({"container": container, "command": command, "resources": all})), "kept\n");
    assert!(scene.site.agent.work_dir.join("volumes/roles/dev/v/file").exists());
}

#[test]
fn a_task_over_its_memory_limit_is_killed_and_its_neighbour_is_not() {
    let Some(mut scene) = Scene::new(&["--cgroups_limit_swap"]) else { return };
    scene.start("neighbour", UNTIL_TOLD);
    scene.start("greedy", "exec dd if=/dev/zero of=/dev/null bs=200M count=1");
    let status = scene.scheduler.until("greedy", "TASK_FAILED");
    assert_eq!(status["reason"], "REASON_CONTAINER_LIMITATION_MEMORY", "{status}");
    assert!(status["message"].as_str().unwrap().contains("32MB"), "{status}");
    scene.tell("neighbour", 0);
    scene.scheduler.until("neighbour", "TASK_FINISHED");
}

#[test]
fn the_agent_shows_the_figures_of_the_containers_cgroups() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let command = json!({"value": "sleep 600 & sleep 600 & while :; do :; done"});
    let (container, limits) = (scene.container(json!({"network": "BRIDGE"})), json!({"cpus": {"value": 0.05}}));
    scene.scheduler.launch_with(
        "t",
        json!({"container": container, "command": command, "limits": limits, "resources": resources(0.05, 48)}),
    );
    let running = scene.scheduler.until("t", "TASK_RUNNING");
    let figures = eventually("the container to be throttled", || {
        let figures = scene.site.agent.get("/monitor/statistics").json()[0]["statistics"].take();
        (figures["cpus_nr_throttled"].as_u64() > Some(0) && figures["processes"] == 3).then_some(figures)
    });
    assert_eq!([&figures["cpus_limit"], &figures["mem_limit_bytes"]], [&json!(0.05), &json!(48 << 20)]);
    assert!(figures["mem_total_bytes"].as_u64() > Some(0) && figures["net_rx_bytes"].is_u64(), "{figures}");
    assert_eq!(inspect(&name_in(&running))["HostConfig"]["CpuShares"], 51);
}

#[test]
fn a_kill_sends_the_stop_signal_and_after_the_grace_period_sigkill() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let trapping = |signal| format!("trap 'echo farewell; exit 0' {signal}; echo ready; sleep 600 & wait");
    let cases = [
        ("term", scene.container(json!({})), trapping("TERM"), 600, "status 0"),
        (
            "own",
            scene.container(json!({"parameters": parameters(&[("stop-signal", "SIGHUP")])})),
            trapping("HUP"),
            600,
            "status 0",
        ),
        ("deaf", scene.container(json!({})), trapping("HUP"), 1, "status 137"),
        ("mesos", scene.mesos_container(), "echo ready; exec sleep 600".into(), 600, "status 143"),
    ];
    for (id, container, script, grace, expected) in cases {
        scene.launch(id, container, &script);
        scene.scheduler.until(id, "TASK_RUNNING");
        scene.await_text(id, "stdout", "ready");
        scene.kill(id, grace);
        let status = scene.scheduler.until(id, "TASK_KILLED");
        assert!(status["message"].as_str().unwrap().ends_with(expected), "{status}");
    }
    assert_eq!((scene.read("term", "stdout").as_str(), scene.containers().len()), ("ready\nfarewell\n", 0));
}

#[test]
fn tasks_of_a_group_run_in_their_images_and_share_a_folder_of_their_executor() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let offer = scene.scheduler.offer(2.0);
    let mut container = scene.mesos_container();
    let source = json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": "PARENT", "path": "shared"}});
    container["volumes"] = json!([{"mode": "RW", "container_path": "/shared", "source": source}]);
    let scripts = [
        ("writer", "echo 5 > /shared/code; sleep 600"),
        ("reader", "until [ -s /shared/code ]; do sleep 0.05; done; exit $(cat /shared/code)"),
    ];
    let tasks = scripts.map(|(id, script)| {
        let mut task = crate::harness::command_task(&offer, id, script);
        task["container"] = container.clone();
        task
    });
    let own = [resources(0.1, 32), vec![json!({"name": "disk", "type": "SCALAR", "scalar": {"value": 8}})]].concat();
    let executor = json!({"type": "DEFAULT", "executor_id": {"value": "pod"}, "framework_id": {"value": scene.scheduler.id}, "resources": own});
    let group = json!({"executor": executor, "task_group": {"tasks": tasks}});
    scene.scheduler.accept(&offer, json!([{"type": "LAUNCH_GROUP", "launch_group": group}]));
    assert!(scene.failure("reader").contains("status 5"));
    scene.scheduler.until("writer", "TASK_KILLED");
    assert_eq!(scene.containers(), [""; 0]);
}

#[test]
fn run_takes_an_image_on_a_cluster_and_on_its_own() {
    let Some(scene) = Scene::with_image(&[], &[], &[r#"CMD ["echo", "usual"]"#]) else { return };
    scene.scheduler.send("TEARDOWN", Value::Null);
    let (code, output, _) = scene.site.run(&["--image", &scene.image, "--", "echo $PATH; exit 4"]).end();
    assert_eq!((code, output.as_str()), (4, "/of/image:/bin\n"));
    assert_eq!(scene.site.run(&["--image", &scene.image, "--", "echo", "a  b"]).end().1, "a  b\n");
    assert_eq!(Run::start(&["--local", "--image", &scene.image], None).end().1, "usual\n");
}

#[test]
fn a_task_in_an_image_reads_the_authority_of_an_agent_with_tls_and_cannot_change_it() {
    let folder = tempfile::tempdir().unwrap();
    let own = mesolith_tls::testing::Authority::new(folder.path(), "ca").issue("own");
    let flags = mesolith_tls::testing::flags(&own);
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--tls_support_downgrade"]).collect();
    let Some(mut scene) = Scene::new(&flags) else { return };
    let command = json!({"value": "rm -f $LIBPROCESS_SSL_CA_FILE; cat $LIBPROCESS_SSL_CA_FILE"});
    let output = scene.output("t", json!({"container": scene.container(json!({})), "command": command}));
    assert_eq!(output, fs::read_to_string(own.ca_file.unwrap()).unwrap());
}
