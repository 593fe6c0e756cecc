//! What a task of another user can reach on the agent's machine.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use rustix::process::Signal;
use serde_json::json;

use super::{closed_agent, get_as, private_file, rule};
use crate::harness::{Cluster, Scheduler, read_pid};

fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs root");
        eprintln!("skipped: this test needs root");
    }
    is_root
}

#[test]
fn a_task_can_read_nothing_of_the_agent_or_of_another_user_and_has_only_three_descriptors() {
    if !is_root() {
        return;
    }
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let logs = format!("--log_dir={}", cluster.path("logs").display());
    let flags = ["--switch_user", "--authenticate_http_executors", &logs];
    let mut agent = closed_agent(&cluster, &master, &flags);
    // As an earlier version, or Mesos, has left them.
    agent.stop(Signal::TERM);
    for (name, mode) in [("meta", 0o755), ("lock", 0o644)] {
        fs::set_permissions(agent.work_dir.join(name), Permissions::from_mode(mode)).unwrap();
    }
    agent.start(&[]);

    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    fs::write(cluster.path("input"), "cached").unwrap();
    let uris = json!([{"value": cluster.path("input"), "cache": true}]);
    let script = "echo $$ > pid; exec sleep 600";
    scheduler.launch_with("other", json!({"command": {"value": script, "user": "daemon", "uris": uris}}));
    let parent = scheduler.until("other", "TASK_RUNNING")["container_status"]["container_id"].take();
    let sandbox = agent.sandbox(&scheduler.id, "other");
    let other = read_pid(&sandbox.join("pid"));
    // A third user must pass through that sandbox to its own.
    let launch = json!({"container_id": {"value": "n", "parent": parent}, "command": {"value": script, "user": "bin"}});
    let reply = agent.post("/api/v1", &json!({"type": "LAUNCH_NESTED_CONTAINER", "launch_nested_container": launch}));
    assert_eq!(reply.status, 200, "{}", reply.text());
    read_pid(&sandbox.join("containers/n/pid"));

    let mut secrets =
        vec![cluster.path("logs/mesolith-agent.log"), sandbox.join("pid"), sandbox.join("containers/n/pid")];
    let own =
        ["lock", "meta", "meta/agent.db", "meta/tasks.db", "meta/jwt_secret_key", "meta/keepers", "fetcher_cache"];
    secrets.extend(own.map(|name| agent.work_dir.join(name)));
    assert_eq!(secrets.iter().find(|path| !path.exists()), None);
    let secrets: Vec<_> = secrets.iter().map(|path| path.display().to_string()).collect();
    let script = format!(
        "keeper=$PPID; agent=$(cat /proc/$keeper/stat | cut -d' ' -f4); test $agent = {agent_pid} || exit 1
         for path in {secrets}; do test -r $path && echo $path; done
         for pid in $keeper $agent {other}; do for part in environ maps fd/0 cwd/lock; do
             head -c1 /proc/$pid/$part > /dev/null 2>&1 && echo $pid/$part
         done; done
         find {work_dir} -type f -readable ! -user nobody 2> /dev/null
         exec ls /proc/self/fd",
        secrets = secrets.join(" "),
        agent_pid = read_pid(&agent.work_dir.join("lock")),
        work_dir = agent.work_dir.display(),
    );
    scheduler.launch("curious", &script);
    scheduler.until("curious", "TASK_FINISHED");
    // The fourth descriptor is that of the listing.
    assert_eq!(fs::read_to_string(agent.sandbox(&scheduler.id, "curious").join("stdout")).unwrap(), "0\n1\n2\n3\n");
}

#[test]
fn a_task_gets_none_of_the_agents_variables_or_inherited_descriptors() {
    let folder = Cluster::new();
    let script = "env; exec ls /proc/self/fd";
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" run --local -- "$1" 7< /dev/null"#, crate::harness::BINARY, script]);
    command.env("MESOS_UNRELATED", "hunter2").env("LIBPROCESS_SSL_UNRELATED", "hunter2").env("TMPDIR", folder.path(""));
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(text.contains("MESOS_SANDBOX=") && !text.contains("hunter2") && text.ends_with("\n0\n1\n2\n3\n"), "{text}");
}

#[test]
fn after_a_restart_a_sandbox_is_its_owners_whatever_label_that_has_given_it() {
    if !is_root() {
        return;
    }
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let rules = [("alice", "nobody"), ("bob", "daemon")].map(|(who, user)| rule(json!([who]), "users", json!([user])));
    let acls = json!({"access_sandboxes": [rules[0], rules[1], rule(json!("ANY"), "users", json!("NONE"))]});
    let acls = format!("--acls={}", private_file(&cluster, "acls", acls));
    let mut agent = closed_agent(&cluster, &master, &["--switch_user", &acls]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "true");
    scheduler.until("t", "TASK_FINISHED");
    let sandbox = agent.sandbox(&scheduler.id, "t");
    _ = rustix::fs::setxattr(&sandbox, "user.mesolith.user", b"daemon", rustix::fs::XattrFlags::empty());
    agent.stop(Signal::KILL);
    agent.start(&[]);
    let path = format!("/files/browse?path={}", sandbox.display());
    assert_eq!(["alice", "bob"].map(|who| get_as(who, &agent, &path).status), [200, 403]);
}

#[test]
fn a_secret_on_the_command_line_is_warned_of_and_not_repeated() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let credentials = json!({"credentials": [{"principal": "ops", "secret": "hunter2"}]});
    let log = cluster.agent(&master, &[&format!("--http_credentials={credentials}")]).log();
    assert!(log.contains("may read a command line") && !log.contains("hunter2"), "{log}");
}
