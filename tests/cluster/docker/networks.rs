//! Networks of Docker's, and the way from them to the agent.

use std::{net::TcpListener, path::PathBuf, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Made, Scene, UNTIL_TOLD, docker, inspect, name_in, parameters, resources};
use crate::{
    examples::example,
    harness::{eventually, request},
};

fn network_in(status: &Value) -> [&Value; 2] {
    let network = &status["container_status"]["network_infos"][0];
    [&network["name"], &network["ip_addresses"][0]["ip_address"]]
}

#[test]
fn a_mapped_port_leads_into_the_container_and_must_be_the_tasks_own() {
    // Below the ports that the kernel hands out, one of which another test could get meanwhile.
    let port = (19_000..20_000_u16).find(|port| TcpListener::bind(("0.0.0.0", *port)).is_ok()).unwrap();
    let Some(mut scene) = Scene::new(&[&format!("--resources=cpus:4;mem:4096;ports:[{port}-{port}]")]) else { return };
    let mappings = json!([{"host_port": port, "container_port": 80}]);
    let container = scene.container(json!({"network": "BRIDGE", "port_mappings": mappings}));
    scene.launch("without", container.clone(), "true");
    let refusal = scene.scheduler.until("without", "TASK_ERROR");
    assert!(refusal["message"].as_str().unwrap().contains(&format!("{port} is not among")), "{refusal}");

    let ports = json!({"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": port, "end": port}]}});
    let command = json!({"value": "echo hello > /index.html; exec httpd -f -h /"});
    let check = json!({"type": "HTTP", "http": {"port": 80}, "delay_seconds": 0, "interval_seconds": 0.1, "grace_period_seconds": 600});
    let all = [resources(0.5, 32), vec![ports]].concat();
    scene.scheduler.launch_with(
        "web",
        json!({"container": container, "command": command, "resources": all, "health_check": check}),
    );
    let healthy = eventually("a healthy task", || {
        Some(scene.scheduler.until("web", "TASK_RUNNING")).filter(|status| status["healthy"] == true)
    });
    let address = &inspect(&name_in(&healthy))["NetworkSettings"]["Networks"]["bridge"]["IPAddress"];
    assert_eq!(network_in(&healthy), [&json!("bridge"), address]);
    assert_eq!(request(&format!("127.0.0.1:{port}"), "GET", "/index.html", &[], b"").unwrap().text(), "hello\n");
}

#[test]
fn a_task_on_a_user_network_exports_to_a_loopback_agent_across_its_restart_and_reaches_no_other_route() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let network = format!("mesolith-test-{}", scene.scheduler.id);
    docker(&["network", "create", &network]);
    scene.made.push(Made(&["network", "rm"], network.clone()));
    let mut container = scene.container(json!({"network": "USER"}));
    container["network_infos"] = json!([{"name": network}]);
    let export = r#"while :; do wget -qO- --post-data '{"rows": 7}' $MESOS_EXPORT_URL; sleep 0.2; done"#;
    scene.launch("t", container, &format!("echo $MESOS_AGENT_ENDPOINT; {export} & {UNTIL_TOLD}"));
    assert_eq!(network_in(&scene.scheduler.until("t", "TASK_RUNNING"))[0], &network);
    let is_exported = |scene: &Scene| {
        (scene.site.agent.get("/executors/exported.json").json()[0]["stats"]["rows"] == 7).then_some(())
    };
    eventually("the export", || is_exported(&scene));

    scene.await_text("t", "stdout", "\n");
    let door = scene.read("t", "stdout").lines().next().unwrap().to_owned();
    let paths = [
        "/state",
        "/slave(1)/state",
        "/api/v1",
        "/files/browse?path=/",
        "/executors/exported.json",
        "/executors/export/../../state",
    ];
    assert_eq!(paths.map(|path| request(&door, "GET", path, &[], b"").unwrap().status / 100), [4; 6]);
    assert_eq!(request(&door, "POST", "/api/v1", &[], b"").unwrap().status, 404);

    scene.site.agent.stop(Signal::KILL);
    scene.site.agent.start(&[]);
    eventually("the export to the next agent", || is_exported(&scene));
    scene.tell("t", 0);
    scene.scheduler.until("t", "TASK_FINISHED");
}

#[test]
fn an_executor_in_an_image_subscribes_from_a_bridge_and_grows_with_its_tasks() {
    let program = example("executor");
    let libraries = String::from_utf8(Command::new("ldd").arg(&program).output().unwrap().stdout).unwrap();
    let files: Vec<_> = libraries.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect();
    let Some(mut scene) = Scene::with_image(&[], &files, &[]) else { return };
    let command = json!({"value": "exec $MESOS_SANDBOX/executor", "uris": [{"value": program, "executable": true}]});
    let container = scene.container(json!({"network": "BRIDGE", "parameters": parameters(&[("cpus", "1.5")])}));
    let executor = json!({"executor_id": {"value": "e"}, "command": command, "container": container, "resources": resources(0.25, 64)});
    for (id, memory) in [("small", 32), ("large", 512)] {
        scene
            .scheduler
            .launch_with(id, json!({"executor": executor, "data": "YSBi", "resources": resources(0.5, memory)}));
        let status = scene.scheduler.until(id, "TASK_FINISHED");
        assert_eq!(status["message"], "2 words");
        let settings = || inspect(&name_in(&status))["HostConfig"].take();
        eventually("the executor's own share", || (settings()["CpuShares"] == 256).then_some(()));
        assert_eq!([&settings()["Memory"], &settings()["CpuQuota"]], [(64 + memory) << 20, 150_000]);
    }
    scene.scheduler.send("TEARDOWN", Value::Null);
    eventually("the executor's removal", || scene.containers().is_empty().then_some(()));
    let (code, output, _) =
        scene.site.run(&["--image", &scene.image, "--executor", program.to_str().unwrap(), "--", "a b c"]).end();
    assert!(code == 0 && output.contains("has 3 words"), "{output}");
}
