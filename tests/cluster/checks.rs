//! Health checks and general checks.

use std::{
    fs,
    net::TcpListener,
    process::{Command, Stdio},
};

use mesolith_containerizer::checks::{Network, Outcome, probe};
use mesolith_model::check::{Endpoint, Request};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    cli::says,
    harness::{Scheduler, eventually, read_pid, wait_gone},
    run::{Run, Site},
    zookeeper::has,
};

const SLEEP: &str = "echo $$ > pid; exec sleep 600";

/// A cluster on which the task `a` runs with a check, in the field of that name. `fields` add to quick timings.
fn checked(field: &str, fields: Value) -> (Scheduler, Site) {
    let site = Site::new(&[]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({"checkpoint": true}));
    let mut check = json!({"delay_seconds": 0, "interval_seconds": 0, "timeout_seconds": 0});
    if field == "health_check" {
        (check["grace_period_seconds"], check["consecutive_failures"]) = (json!(0), json!(100_000));
    }
    check.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let variables = json!({"variables": [{"name": "OF_TASK", "value": "1"}]});
    scheduler.launch_with("a", json!({"command": {"value": SLEEP, "environment": variables}, field: check}));
    assert!(scheduler.until("a", "TASK_RUNNING")["healthy"].is_null());
    (scheduler, site)
}

/// The message of the next status that reports this health.
#[track_caller]
fn until_health(scheduler: &mut Scheduler, healthy: bool) -> String {
    loop {
        let status = scheduler.until("a", "TASK_RUNNING");
        if status["healthy"] == healthy {
            assert_eq!(status["reason"], "REASON_TASK_HEALTH_CHECK_STATUS_UPDATED");
            return status["message"].as_str().unwrap().into();
        }
    }
}

#[test]
fn a_command_check_has_the_tasks_sandbox_and_environment_and_its_own() {
    let variables = json!({"variables": [{"name": "OF_CHECK", "value": "2"}]});
    let command = json!({"value": "test $OF_TASK$OF_CHECK = 12 -a -e well || exit 7", "environment": variables});
    let (mut scheduler, site) = checked("health_check", json!({"command": command}));
    assert!(until_health(&mut scheduler, false).ends_with("in a row): the command exited with status 7"));
    says(&site.master, "task a", 0, "Health unhealthy. Health check failed");
    fs::write(site.agent.sandbox(&scheduler.id, "a").join("well"), "").unwrap();
    until_health(&mut scheduler, true);
    says(&site.master, "tasks", 0, "a running healthy");
}

#[test]
fn enough_failures_kill_the_task_and_its_last_status_says_why() {
    let command = json!({"shell": false, "value": "/missing"});
    let (mut scheduler, site) = checked("health_check", json!({"command": command, "consecutive_failures": 2}));
    assert!(until_health(&mut scheduler, false).contains("(1 of 2 in a row): the command failed: "));
    let status = scheduler.until("a", "TASK_KILLED");
    assert!(status["healthy"] == false && status["message"].as_str().unwrap().contains("/missing"), "{status}");
    says(&site.master, "tasks", 0, "a killed unhealthy");
}

#[test]
fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let http = json!({"port": silent.local_addr().unwrap().port(), "path": "/ping"});
    let (mut scheduler, _site) = checked("health_check", json!({"http": http, "timeout_seconds": 0.1}));
    let message = until_health(&mut scheduler, false);
    assert!(message.contains("GET \"/ping\" on port") && message.ends_with("timed out after 100ms"), "{message}");
}

#[test]
fn a_check_that_hangs_ends_with_its_task() {
    let (mut scheduler, site) = checked("health_check", json!({"command": {"value": SLEEP.replace("pid", "probe")}}));
    let pid = read_pid(&site.agent.sandbox(&scheduler.id, "a").join("probe"));
    scheduler.send("KILL", json!({"task_id": {"value": "a"}}));
    scheduler.until("a", "TASK_KILLED");
    wait_gone(pid);
}

#[test]
fn a_health_check_goes_on_after_a_restart_of_the_agent_with_no_new_grace_period() {
    let check =
        json!({"command": {"value": "test ! -e sick"}, "grace_period_seconds": 1e300, "consecutive_failures": 2});
    let (mut scheduler, mut site) = checked("health_check", check);
    until_health(&mut scheduler, true);
    let sandbox = site.agent.sandbox(&scheduler.id, "a");
    let pid = read_pid(&sandbox.join("pid"));
    site.agent.stop(Signal::KILL);
    fs::write(sandbox.join("sick"), "").unwrap();
    site.agent.start(&[]);
    assert!(until_health(&mut scheduler, false).contains("(1 of 2 in a row)"));
    assert_eq!(scheduler.until("a", "TASK_KILLED")["healthy"], false);
    wait_gone(pid);
}

#[test]
fn a_general_check_reports_each_change_also_across_a_restart_of_the_agent() {
    let command = json!({"command": {"value": "test -e ready || exit 7"}});
    let (mut scheduler, mut site) = checked("check", json!({"type": "COMMAND", "command": command}));
    let first = scheduler.update("a");
    assert_eq!(first["check_status"], json!({"type": "COMMAND", "command": {"exit_code": 7}}));
    let sandbox = site.agent.sandbox(&scheduler.id, "a");
    site.agent.stop(Signal::KILL);
    site.agent.start(&[]);
    fs::write(sandbox.join("ready"), "").unwrap();
    // An update whose acknowledgement was lost comes again.
    let next = std::iter::repeat_with(|| scheduler.update("a")).find(|status| status["uuid"] != first["uuid"]).unwrap();
    assert_eq!(next["check_status"]["command"]["exit_code"], 0);
}

#[test]
fn a_tcp_check_follows_its_port() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tcp = json!({"port": listener.local_addr().unwrap().port()});
    let (mut scheduler, _site) = checked("health_check", json!({"type": "TCP", "tcp": tcp}));
    until_health(&mut scheduler, true);
    drop(listener);
    assert!(until_health(&mut scheduler, false).contains("the connection to port"));
}

#[tokio::test]
async fn a_probe_reaches_a_server_with_its_own_certificate_on_the_loopback_of_its_own_network() {
    let works = |line| Command::new("sh").args(["-c", line]).stdout(Stdio::null()).status().unwrap().success();
    let Some(()) = has("root, unshare, ip and openssl", works("unshare -n ip link set lo up && openssl version"))
    else {
        return;
    };
    // The port is taken here by a server that would never answer.
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let script = format!(
        "ip link set lo up && echo $$ > pid && \
         openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=task -out cert -keyout key && \
         exec openssl s_server -www -cert cert -key key -accept {address}"
    );
    let server = Run::of(Command::new("unshare").args(["-n", "sh", "-c", &script]).current_dir(folder.path()), None);
    eventually("the server", || server.text("stdout").contains("ACCEPT").then_some(()));
    let network = Network { pid: read_pid(&folder.path().join("pid")), address: None };
    let request = Some(Request { is_https: true, path: "/".into() });
    let answer = tokio::time::timeout(crate::harness::PATIENCE, probe(Endpoint { address, request }, network));
    assert_eq!(answer.await.unwrap(), Outcome::Answered(200));
    drop(taken);
    assert_eq!(probe(Endpoint { address, request: None }, network).await, Outcome::Connected);
}
