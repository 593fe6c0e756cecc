//! Hooks at every point of real daemons.

use std::{
    fs,
    process::{Command, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster, Daemon, Scheduler, command_task, eventually, read_pid, wait_gone};

/// Records each request, and runs the code in its argument. `r` is the request, and `reply` what goes back.
const PROGRAM: &str = "
import json, os, sys, time
open('hook.pid', 'w').write(str(os.getpid()))
def label(owner): owner.setdefault('labels', {}).setdefault('labels', []).append({'key': r['point']}); return owner
for line in sys.stdin:
    with open('requests', 'a') as record: record.write(line)
    r = json.loads(line); reply = {'id': r['id']}
    exec(sys.argv[1])
    print(json.dumps(reply), flush=True)
";

/// The flags for one hook, `h`.
fn hook(points: &[&str], code: &str) -> [String; 2] {
    let module =
        json!({"name": "h", "program": ["python3", "-c", PROGRAM, code], "points": points, "timeout": "1mins"});
    ["--hooks=h".into(), format!("--modules={}", json!({"hooks": [module]}))]
}

fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

/// A cluster whose daemons share the flags of one hook.
fn start(points: &[&str], code: &str) -> (Scheduler, Daemon, Daemon, Cluster) {
    let (cluster, flags) = (Cluster::new(), hook(points, code));
    let master = cluster.master(&words(&flags));
    let agent = cluster.agent(&master, &words(&flags));
    (Scheduler::subscribe(&master, json!({})), master, agent, cluster)
}

fn request_at(cluster: &Cluster, point: &str) -> Value {
    request_where(cluster, point, |request| request["point"] == point)
}

fn request_where(cluster: &Cluster, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || {
        let text = fs::read_to_string(cluster.path("requests")).ok()?;
        text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).find(&wanted)
    })
}

fn keys(labels: &Value) -> Vec<&str> {
    labels.as_array().into_iter().flatten().filter_map(|label| label["key"].as_str()).collect()
}

#[test]
fn each_launch_point_sees_the_changes_before_it_and_labels_its_daemons_record() {
    let points =
        ["pre_master_launch_task", "post_master_launch_task", "pre_agent_launch_task", "post_agent_launch_task"];
    let (mut scheduler, master, agent, _cluster) = start(&points, "reply['task'] = label(r['task'])");
    scheduler.launch("t", "sleep 600");
    scheduler.until("t", "TASK_RUNNING");
    for (daemon, path, expected) in [
        (&master, "/frameworks/0/tasks/0/labels", &points[..2]),
        (&agent, "/frameworks/0/executors/0/tasks/0/labels", &[points[0], points[2], points[3]]),
    ] {
        eventually("the labels", || (keys(daemon.get("/state").json().pointer(path)?) == expected).then_some(()));
        let page = daemon.get("/hooks").json();
        assert_eq!([&page["hooks"][0]["kind"], &page["hooks"][0]["calls"]], [&json!("program"), &json!(2)]);
        assert_eq!(daemon.metric("hooks/h/calls"), 2.0);
        assert_eq!(daemon.get("/state").json()["flags"]["modules"], "(hidden)");
    }
}

#[test]
fn a_veto_an_invalid_change_and_a_crash_end_the_task_and_return_its_resources() {
    let code = "name = r['task']['name']\nif name == 'veto': reply['reject'] = 'not today'\n\
        if name == 'rename': reply['task'] = r['task'] | {'task_id': {'value': 'u'}}\nif name == 'crash': os._exit(3)";
    for point in ["pre_master_launch_task", "pre_agent_launch_task"] {
        let (mut scheduler, _master, _agent, _cluster) = start(&[point], code);
        for (id, state, reason, text) in [
            ("veto", "TASK_ERROR", Some("REASON_TASK_UNAUTHORIZED"), "not today"),
            ("rename", "TASK_ERROR", Some("REASON_TASK_INVALID"), "task_id"),
            ("crash", "TASK_DROPPED", None, "exited with status 3"),
        ] {
            scheduler.launch(id, "true");
            let status = scheduler.until(id, state);
            assert!(reason.is_none_or(|reason| status["reason"] == reason), "{status}");
            assert!(status["message"].as_str().unwrap().contains(text), "{status}");
        }
        scheduler.launch("good", "true");
        scheduler.until("good", "TASK_FINISHED");
        scheduler.offer(4.0);
    }
}

#[test]
fn an_accept_with_more_tasks_than_may_be_in_flight_passes() {
    let (mut scheduler, master, _agent, _cluster) = start(&["pre_master_launch_task", "pre_agent_launch_task"], "");
    let offer = scheduler.offer(4.0);
    let mut tasks: Vec<_> = (0..100).map(|number| command_task(&offer, &number.to_string(), "true")).collect();
    tasks.iter_mut().for_each(|task| task["resources"][0]["scalar"]["value"] = json!(0.01));
    scheduler.accept(&offer, json!([{"type": "LAUNCH", "launch": {"task_infos": tasks}}]));
    (0..100).for_each(|number| drop(scheduler.until(&number.to_string(), "TASK_FINISHED")));
    assert_eq!([master.metric("hooks/h/calls"), master.metric("hooks/h/failures")], [100.0, 0.0]);
}

#[test]
fn the_executor_points_set_variables_fill_the_sandbox_and_see_the_end() {
    let code = "if r['point'] == 'executor_environment': \
            reply['environment'] = {'variables': r['environment'].get('variables', []) + [{'name': 'B', 'value': '2'}]}\n\
        if r['point'] == 'post_fetch': open(r['directory'] + '/gift', 'w').write('3')";
    let (mut scheduler, _master, agent, cluster) =
        start(&["executor_environment", "post_fetch", "executor_removed"], code);
    let environment = json!({"variables": [{"name": "A", "value": "1"}]});
    scheduler.launch_with("t", json!({"command": {"value": "echo $A$B$(cat gift)", "environment": environment}}));
    scheduler.until("t", "TASK_FINISHED");
    let sandbox = agent.sandbox(&scheduler.id, "t").canonicalize().unwrap();
    assert_eq!(fs::read_to_string(sandbox.join("stdout")).unwrap(), "123\n");
    let removed = request_at(&cluster, "executor_removed");
    assert_eq!([&removed["executor"]["executor_id"]["value"], &removed["directory"]], [&json!("t"), &json!(sandbox)]);
    assert_eq!(removed["framework"]["id"]["value"], scheduler.id);
}

#[test]
fn a_veto_at_an_executor_point_keeps_the_program_from_starting() {
    for point in ["executor_environment", "post_fetch"] {
        let (mut scheduler, _master, _agent, cluster) = start(&[point], "reply['reject'] = 'unsigned'");
        scheduler.launch("t", &format!("touch {}", cluster.path("ran").display()));
        let status =
            std::iter::repeat_with(|| scheduler.update("t")).find(|own| own["state"] != "TASK_STARTING").unwrap();
        assert!(status["message"].as_str().unwrap().contains("unsigned"), "{status}");
        scheduler.offer(4.0);
        assert!(!cluster.path("ran").exists());
    }
}

#[test]
fn statuses_get_labels_and_nothing_else_from_a_hook() {
    let code = "reply['status'] = label(r['status']) | {'state': 'TASK_FAILED'}";
    let (mut scheduler, _master, _agent, _cluster) = start(&["task_status_labels"], code);
    scheduler.launch("t", "true");
    for state in ["TASK_RUNNING", "TASK_FINISHED"] {
        assert_eq!(keys(&scheduler.until("t", state)["labels"]["labels"]), ["task_status_labels"]);
    }
}

#[test]
fn the_master_tells_its_hooks_of_a_lost_agent() {
    let (cluster, flags) = (Cluster::new(), hook(&["agent_lost"], ""));
    let master = cluster.master(&[&flags[0], &flags[1], "--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=2"]);
    let mut agent = cluster.agent(&master, &[]);
    let id = agent.get("/state").json()["id"].take();
    agent.stop(Signal::KILL);
    assert_eq!(request_at(&cluster, "agent_lost")["agent"]["id"]["value"], id);
}

#[test]
fn an_agent_offers_the_resources_and_attributes_that_its_hooks_give() {
    let code = "if 'resources' in r: reply['resources'] = r['resources'] + [{'name': 'fpgas', 'type': 'SCALAR', 'scalar': {'value': 2}}]\n\
        else: reply['attributes'] = [{'name': 'kinds', 'type': 'SCALAR', 'scalar': {'value': len(r['agent']['resources'])}}]";
    let (mut scheduler, master, _agent, _cluster) = start(&["agent_resources", "agent_attributes"], code);
    let offer = scheduler.offer(4.0);
    assert!(offer["resources"].as_array().unwrap().iter().any(|resource| resource["name"] == "fpgas"), "{offer}");
    assert_eq!(offer["attributes"][0]["scalar"]["value"], 5.0);
    assert!(master.log().contains("hook \"h\" has no point on the master"));
}

#[test]
fn a_busy_program_ends_with_its_daemon_however_that_ends() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut scheduler, mut master, _agent, cluster) = start(&["pre_master_launch_task"], "time.sleep(600)");
        scheduler.launch("t", "true");
        request_at(&cluster, "pre_master_launch_task");
        master.stop(signal);
        wait_gone(read_pid(&cluster.path("hook.pid")));
    }
}

#[test]
fn a_program_gets_no_descriptor_that_the_daemon_has_inherited() {
    let program = ["sh", "-c", "ls -l /proc/$$/fd > part; mv part listing; cat > /dev/null"];
    let hook = json!({"name": "h", "program": program, "points": ["agent_lost", "post_fetch"], "timeout": "1secs"});
    let (cluster, modules) = (Cluster::new(), format!("--modules={}", json!({"hooks": [hook]})));
    let master = cluster.master(&[]);
    let own = "--ip=127.0.0.1 --port=0 --work_dir=work";
    for words in [
        format!("master {own}"),
        format!("agent {own} --master={}", master.address),
        "hooks try --points=agent_lost".into(),
    ] {
        let (folder, mut shell) = (tempfile::tempdir_in(cluster.path("")).unwrap(), Command::new("sh"));
        shell.args(["-c", r#"exec "$@" 7> secret"#, "sh", BINARY]).args(words.split(' ')).args(["--hooks=h", &modules]);
        let mut child = shell.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let listing = eventually("the listing", || fs::read_to_string(folder.path().join("listing")).ok());
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(listing.contains("pipe:") && !listing.contains("secret"), "{words}: {listing}");
    }
}

#[test]
fn whatever_a_hook_changes_beside_the_labels_reaches_the_agent_or_is_refused() {
    let code = "if r['point'] == 'pre_master_launch_task': \
        t = reply['task'] = label(r['task']); e = t['executor']; exec(t['name'])";
    let points = ["pre_master_launch_task", "pre_agent_launch_task"];
    let (mut scheduler, _master, _agent, cluster) = start(&points, code);
    let mut launch = |id: &str, code: &str| {
        let (offer, scalar) = (scheduler.offer(0.5), json!({"value": 0.01}));
        let resources = json!([{"name": "cpus", "type": "SCALAR", "scalar": scalar}]);
        let executor = json!({"executor_id": {"value": id}, "command": {"value": "sleep 600"}, "resources": resources});
        let task = json!({"name": code, "task_id": {"value": id}, "agent_id": offer["agent_id"], "resources": resources, "executor": executor});
        scheduler.accept(&offer, json!([{"type": "LAUNCH", "launch": {"task_infos": [task]}}]));
    };
    for (id, code, path, expected) in [
        ("a", "pass", "/name", json!("pass")),
        ("b", "t['data'] = 'eA=='", "/data", json!("eA==")),
        ("c", "t['resources'][0]['scalar']['value'] = 0.02", "/resources/0/scalar/value", json!(0.02)),
        ("d", "e['name'] = 'n'", "/executor/name", json!("n")),
        ("e", "e['resources'][0]['scalar']['value'] = 0.02", "/executor/resources/0/scalar/value", json!(0.02)),
    ] {
        launch(id, code);
        let request =
            request_where(&cluster, id, |own| own["point"] == points[1] && own["task"]["task_id"]["value"] == id);
        assert_eq!(request["task"].pointer(path), Some(&expected), "{request}");
        assert_eq!(keys(&request["task"]["labels"]["labels"]), points[..1]);
    }
    launch("f", "for own in t['resources'] + e['resources']: own['allocation_info'] = {'role': 'other'}");
    assert!(scheduler.until("f", "TASK_ERROR")["message"].as_str().unwrap().contains("allocated to the role"));
}
