//! The operator's commands, as a user at a shell sees them.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{BINARY, Cluster, Daemon, Scheduler, eventually, read_pid, wait_gone},
    run::{Run, Site},
    zookeeper::{self, await_lead, has},
};

const HOSTILE: &str = "日本\x1b[2J\u{9b}\n";

/// Starts a command line, whose words have single spaces between them.
fn start(master: &Daemon, line: &str) -> Run {
    let words = [&Vec::from_iter(line.split(' '))[..], &["--master", &master.address]].concat();
    Run::of(Command::new(BINARY).args(words), None)
}

/// The exit code, and stdout and stderr together with single spaces.
pub fn mesolith(master: &Daemon, line: &str) -> (i32, String) {
    let (code, stdout, stderr) = start(master, line).end();
    let text = stdout + &stderr;
    assert!(text.chars().all(|character| character == '\n' || !character.is_control()), "{line}: {text:?}");
    (code, text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[track_caller]
pub fn says(master: &Daemon, line: &str, code: i32, part: &str) {
    let outcome = mesolith(master, line);
    assert!(outcome.0 == code && outcome.1.contains(part), "{line}: {outcome:?}");
}

#[track_caller]
pub fn json_of(master: &Daemon, line: &str) -> Value {
    let (code, stdout, stderr) = start(master, &format!("{line} --json")).end();
    assert!(code == 0 && !stdout.trim_end().contains(char::is_control), "{line}: {stdout:?} {stderr}");
    serde_json::from_str(&stdout).unwrap()
}

/// One field of each entry of a list.
#[track_caller]
fn column(master: &Daemon, line: &str, field: &str) -> Value {
    json_of(master, line).as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

/// Runs a shell's line on a terminal at which `input` is typed. `None` if that cannot be had.
fn at_terminal(master: &Daemon, line: &str, input: &str) -> Option<String> {
    let mut script = Command::new("script");
    script.args(["-qec", &format!("{BINARY} {line}"), "/dev/null"]).env("MESOS_MASTER", &master.address);
    let child = script.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    has("`script` of util-linux", child.is_ok())?;
    let mut child = child.unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(input.as_bytes()).unwrap();
    Some(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap())
}

/// The framework `shop` has `web.1`, which runs, and `job.1`, which has a hostile name and has failed.
fn shop() -> (Scheduler, Site) {
    let site = Site::new(&["--attributes=rack:r1"]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({"name": "shop"}));
    let script = r"seq 3; printf 'no \033[31mluck\n' >&2; exit 3";
    let labels = json!({"labels": [{"key": "note", "value": HOSTILE}]});
    scheduler.launch_with("job.1", json!({"name": HOSTILE, "labels": labels, "command": {"value": script}}));
    scheduler.until("job.1", "TASK_FAILED");
    scheduler.launch_with("web.1", json!({"name": "front", "command": {"value": "exec sleep 600"}}));
    scheduler.until("web.1", "TASK_RUNNING");
    (scheduler, site)
}

#[test]
fn status_agents_and_frameworks_show_the_cluster() {
    let (scheduler, Site { master, agent, .. }) = &shop();
    says(master, "status", 0, "Agents 1 active Frameworks 1 active Tasks 1 running Ended tasks 1 failed");
    says(master, "status", 0, "job.1 failed");
    let status = json_of(master, "status");
    assert_eq!(json!([status["master"], status["resources"]["cpus"]["used"]]), json!([master.address, 0.5]));
    says(master, "agents", 0, "active 1 0.5/4 32MB/4GB 0/4GB");
    for word in ["localhost", "S0", &agent.address] {
        assert_eq!(column(master, &format!("agents {word}"), "attributes"), json!([{"rack": "r1"}]));
    }
    says(master, "agents locahost", 1, r#"no agent has the id or the name "locahost": did you mean "localhost"?"#);
    says(master, "frameworks", 0, &format!("{} shop active dev nobody 1", scheduler.id));
    assert_eq!(
        column(master, &format!("frameworks {}", &scheduler.id[..6]), "used"),
        json!([{"cpus": 0.5, "mem": 32.0}])
    );
}

#[test]
fn tasks_are_filtered_and_one_shows_why_it_failed() {
    let (_scheduler, Site { master, .. }) = &shop();
    for (filters, ids) in [
        ("--framework shop --agent S0", json!(["web.1", "job.1"])),
        ("--state active", json!(["web.1"])),
        ("--state TASK_LOST,failed", json!(["job.1"])),
        ("fro", json!(["web.1"])),
        ("-n 1", json!(["web.1"])),
        ("nothing", json!([])),
    ] {
        assert_eq!(column(master, &format!("tasks {filters}"), "id"), ids, "{filters}");
    }
    says(master, "tasks", 0, r"job.1 failed 日本\u{1b}[2J\u{9b}\n shop (0000) localhost (S0) 0.5 32MB");
    says(master, "tasks --state dead", 2, "expected active, ended, or one of");
    says(master, "tasks --framework nobody", 1, "no framework has");
    says(master, "task job", 0, "Cause Command exited with status 3");
    says(master, "task job", 0, r"The end of its stderr: no \u{1b}[31mluck");
    says(master, "task front", 0, "State running for");
    says(master, "task 1", 1, "no task has");
    assert_eq!(json_of(master, "task job.1")["name"], HOSTILE);
}

#[test]
fn an_id_that_two_frameworks_use_needs_its_framework() {
    let site = Site::new(&[]);
    for name in ["one", "two"] {
        assert_eq!(site.run(&["--name", name, "echo", name]).end().0, 0);
    }
    says(&site.master, "logs task-0", 1, "could be any of 2 tasks; give its whole id, or --framework");
    assert_eq!(mesolith(&site.master, "logs task-0 --framework one"), (0, "one".into()));
    assert_eq!(mesolith(&site.master, "logs two"), (0, "two".into()));
}

#[test]
fn logs_are_exact_in_a_pipe_and_harmless_at_a_terminal() {
    let (mut scheduler, site) = shop();
    let master = &site.master;
    assert_eq!(start(master, "logs job.1").end(), (0, "1\n2\n3\n".into(), "no \x1b[31mluck\n".into()));
    assert_eq!(start(master, "logs job.1 -f -n 2 --file stdout").end(), (0, "2\n3\n".into(), String::new()));
    says(master, "logs job.1 --file nothing", 1, r#"task job.1 of shop (0000) has no file "nothing""#);
    scheduler.launch("large", r"head -c 3000000 /dev/zero | tr '\0' '\377'");
    scheduler.until("large", "TASK_FINISHED");
    let mut large = start(master, "logs large");
    assert!(large.end().0 == 0 && large.bytes("stdout") == [0xff; 3_000_000]);
    let Some(screen) = at_terminal(master, "logs job.1", "") else { return };
    assert_eq!(screen, "1\r\n2\r\n3\r\nno \\u{1b}[31mluck\r\n");
    assert!(at_terminal(master, "logs job.1 --raw", "").unwrap().contains("\x1b[31m"));
}

#[test]
fn logs_follow_a_task_to_its_end_through_a_file_that_begins_again() {
    let site = Site::new(&[]);
    let (gate, wait) = site.gate();
    let mut scheduler = Scheduler::subscribe(&site.master, json!({}));
    scheduler.launch("t", &format!("echo one; echo a > /dev/stderr; {wait}; echo two; echo longer > /dev/stderr"));
    scheduler.until("t", "TASK_RUNNING");
    let mut logs = start(&site.master, "logs -f t");
    logs.until("stderr", "a\n");
    fs::write(gate, "").unwrap();
    assert_eq!(logs.end(), (0, "one\ntwo\n".into(), "a\nlonger\n".into()));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_a_full_disk_does_not() {
    let (_scheduler, Site { master, .. }) = &shop();
    let into = |line: &str, stdout: Stdio| {
        Run::of(Command::new(BINARY).args(line.split(' ')).args(["--master", &master.address]), Some(stdout)).end()
    };
    let closed_pipe = || std::io::pipe().map(|(_, writer)| writer.into()).unwrap();
    for line in ["tasks", "status --json", "logs -f web.1"] {
        assert_eq!(into(line, closed_pipe()), (0, String::new(), String::new()), "{line}");
    }
    assert_eq!(into("events", closed_pipe()).0, 0);
    let (code, _, stderr) = into("tasks", File::create("/dev/full").unwrap().into());
    assert!(code == 1 && stderr.contains("No space left"), "{stderr}");
}

#[test]
fn events_are_shown_as_they_happen_and_again_after_the_masters_restart() {
    let (mut scheduler, mut site) = shop();
    let [all, own] = ["events", "events --json --framework shop"].map(|line| start(&site.master, line));
    [&all, &own].iter().for_each(|events| events.until("stderr", "listening"));
    drop(Scheduler::subscribe(&site.master, json!({"name": "other"})));
    all.until("stdout", "completed     other (0001)");
    scheduler.launch("t", "exit 4");
    scheduler.until("t", "TASK_FAILED");
    all.until("stdout", "task       failed        t of shop (0000) on localhost (S0): Command exited with status 4");
    own.until("stdout", "TASK_FAILED");
    let changes: Vec<Value> = own.text("stdout").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(changes[0]["state"] == "TASK_STAGING" && changes.iter().all(|change| change["task_id"] == "t"));

    site.master.stop(Signal::KILL);
    all.until("stderr", "events may be missed");
    site.master.start(&[]);
    all.until("stderr", "missed\nmesolith events: listening");
    let _late = Scheduler::subscribe(&site.master, json!({"name": "late"}));
    all.until("stdout", "active        late");
}

#[test]
fn kill_ends_the_tasks_that_it_can_and_nothing_if_a_name_is_wrong() {
    let (mut scheduler, site) = shop();
    let (master, pid_file) = (&site.master, site.cluster.path("pid"));
    scheduler.launch("job.10", &format!("echo $$ > {}; exec sleep 600", pid_file.display()));
    scheduler.until("job.10", "TASK_RUNNING");
    says(master, "kill web.1 typo", 1, "no task has");
    says(master, "kill job.1", 1, "task job.1 of shop (0000) has ended already: failed");
    assert_eq!(column(master, "tasks --state running", "id"), json!(["job.10", "web.1"]));
    says(master, "kill job.10 --wait", 0, "Task job.10 of shop (0000) has ended: killed.");
    wait_gone(read_pid(&pid_file));
    says(master, "kill job.1 front", 1, "Killing task web.1 of shop (0000).");
    scheduler.until("web.1", "TASK_KILLED");
}

#[test]
fn teardown_asks_at_a_terminal_and_not_in_a_script() {
    let (_scheduler, Site { master, .. }) = &shop();
    if let Some(screen) = at_terminal(master, "teardown shop", "n\n") {
        assert!(screen.contains("and kill its 1 task? [y/N]") && screen.contains("nothing was done"), "{screen}");
    }
    says(master, "teardown shop", 0, "Tore down framework shop (0000), with 1 task.");
    assert_eq!(json_of(master, "frameworks"), json!([]));
    assert_eq!(column(master, "frameworks --all", "state"), json!(["completed"]));
    says(master, "teardown shop", 1, "has completed already");
}

#[test]
fn a_drained_agent_loses_its_tasks_and_runs_new_ones_once_it_is_reactivated() {
    let site = Site::new(&[]);
    let master = &site.master;
    let mut run = site.run(&["--retries=1", "trap '' TERM; echo try; [ $MESOLITH_TASK_ATTEMPT = 2 ] || sleep 600"]);
    run.until("stdout", "try");
    says(master, "reactivate S0", 1, "localhost (S0): the master at");
    says(master, "deactivate S0", 0, "Agent localhost (S0) is deactivated.");
    assert_eq!(column(master, "agents", "tasks"), json!([1]));
    says(master, "drain S0 --grace 5", 2, "such as 10secs");
    says(master, "drain localhost --grace 100ms --wait", 0, "Agent localhost (S0) is drained.");
    assert_eq!(json_of(master, "status")["resources"]["cpus"]["free"], 0.0);
    says(master, "reactivate S0", 0, "Agent localhost (S0) is active.");
    assert!(matches!(run.end(), (0, stdout, _) if stdout == "try\ntry\n"));
    says(master, "drain S0 --gone --wait", 0, "Agent localhost (S0) is removed.");
}

#[test]
fn a_quota_for_a_resource_that_no_agent_has_is_refused_or_warned_of() {
    let Site { master, .. } = &Site::new(&["--resources=cpus:1;mem:64;fpga:2"]);
    says(master, "quota set dev --limit cpu:4", 1, r#"no agent has an amount of "cpu": did you mean "cpus"?"#);
    assert_eq!(json_of(master, "quota"), json!([]));
    says(master, "quota set dev --limit cpu:4 --force", 0, "warning: no agent has");
    says(master, "quota set dev --limit seats:4", 0, r#"dev - seats:4 - mesolith quota: warning: no agent has"#);
    assert!(!mesolith(master, "quota set dev --limit fpga:1").1.contains("warning"));
}

#[test]
fn the_commands_on_roles_print_json_too() {
    let (mut scheduler, site) = shop();
    let master = &site.master;
    scheduler.launch("t", &format!(r#"printf '{{"rows":\r\n\t7}}' | {BINARY} export -"#));
    scheduler.until("t", "TASK_FINISHED");
    assert_eq!(json_of(master, "weights set dev=2"), json!([{"role": "dev", "weight": 2.0}]));
    assert_eq!(column(master, "quota set dev --limit cpus:3", "limit"), json!([{"cpus": 3.0}]));
    assert_eq!(column(master, "roles", "used"), json!([{"cpus": 0.5, "mem": 32.0}]));
    assert_eq!(json_of(master, "explain 0000")["name"], "shop");
    assert_eq!(json_of(master, "reservations release --orphaned"), json!([]));
    assert_eq!(json_of(master, "stats --framework shop --task t")[0]["stats"], json!({"rows": 7}));
}

#[test]
fn a_provider_is_listed_and_removed_once_it_has_disconnected() {
    let site = Site::new(&[]);
    let (master, root) = (&site.master, site.cluster.path("disks"));
    let words = ["provider", "disk", "--capacity=1GB", "--name=scratch", "--agent", &site.agent.address, "--root"];
    let provider = Run::of(Command::new(BINARY).args(words).arg(root), None);
    eventually("the provider", || {
        mesolith(master, "providers").1.contains("connected localhost (S0) disk[RAW]:1024").then_some(())
    });
    says(master, "providers gone scratch", 1, "409");
    drop(provider);
    eventually("the provider to leave", || (json_of(master, "providers") == json!([])).then_some(()));
    assert_eq!(column(master, "providers --all", "state"), json!(["disconnected"]));
    says(master, "providers gone scratch --agent S0", 0, "is gone.");
    assert_eq!(json_of(master, "providers --agent S0"), json!([]));
}

#[test]
fn an_operation_is_listed_until_it_is_acknowledged() {
    let (mut scheduler, site) = shop();
    let reservations = json!([{"type": "DYNAMIC", "role": "dev"}]);
    let cpus = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "reservations": reservations});
    let offer = scheduler.offer(1.0);
    scheduler.accept(&offer, json!([{"type": "RESERVE", "id": {"value": "op"}, "reserve": {"resources": [cpus]}}]));
    let status = scheduler.events.next("UPDATE_OPERATION_STATUS")["status"].take();
    says(
        &site.master,
        "operations --agent S0",
        0,
        "op reserve finished shop (0000) localhost (S0) - cpus(dev, dynamic):1",
    );
    assert_eq!(json_of(&site.master, "reservations")[0]["resources"][0]["reservations"], reservations);
    let _other = Scheduler::subscribe(&site.master, json!({"name": "other"}));
    assert_eq!(json_of(&site.master, "operations --framework other"), json!([]));
    let acknowledgement =
        json!({"agent_id": offer["agent_id"], "uuid": status["uuid"]["value"], "operation_id": {"value": "op"}});
    scheduler.send("ACKNOWLEDGE_OPERATION_STATUS", acknowledgement);
    eventually("the operation to go", || (json_of(&site.master, "operations") == json!([])).then_some(()));
}

/// An address at which nothing listens while the socket is held.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

/// Answers as a standby does.
fn standby(leader: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let location = format!("Location: //{leader}{}", head[0].split(' ').nth(1).unwrap());
            _ = write!(stream, "HTTP/1.1 307 Moved\r\n{location}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
            _ = std::io::copy(&mut reader, &mut std::io::sink());
        }
    });
    address
}

#[test]
fn the_leader_is_found_in_a_list_or_by_a_redirect_and_a_failure_names_the_address() {
    let cluster = Cluster::new();
    let (master, (_held, nobody)) = (cluster.master(&[]), closed_port());
    let status = |at: &str| Run::of(Command::new(BINARY).arg("status").env("MESOS_MASTER", at), None).end();
    for given in [format!("{nobody},{}", master.address), standby(master.address.clone())] {
        let (code, stdout, stderr) = status(&given);
        assert!(code == 0 && stdout.contains(&master.address), "{given}: {stdout}{stderr}");
    }
    let (code, _, stderr) = status(&nobody);
    assert!(
        code == 1 && stderr.contains(&format!("cannot reach the master at {nobody}")) && stderr.contains("--master")
    );
    assert!(status(&standby(nobody.clone())).2.contains(&format!("(tried {nobody})")));
    let (code, _, stderr) =
        Run::of(Command::new(BINARY).args(["tasks", "--master", "zk://u:secret@a:b/c"]), None).end();
    assert!(code == 2 && stderr.contains("--master") && !stderr.contains("secret"), "{stderr}");
}

#[test]
fn the_leader_is_found_in_zookeeper_and_events_leave_one_that_hangs() {
    let Some((cluster, zookeeper)) = zookeeper::start() else { return };
    let (url, flag) = (zookeeper.url(), format!("--zk={}", zookeeper.url()));
    let first = cluster.master(&[&flag, "--zk_session_timeout=4secs"]);
    await_lead(&first);
    let (second, _agent) = (cluster.master(&[&flag]), cluster.agent(&first, &[&format!("--master={url}")]));
    let through_zookeeper = |words: &[&str]| Run::of(Command::new(BINARY).args(words).env("MESOS_MASTER", &url), None);
    let events = through_zookeeper(&["events"]);
    events.until("stderr", "listening");
    assert_eq!(through_zookeeper(&["run", "--name=one", "echo hello"]).end().1, "hello\n");
    assert_eq!(mesolith(&second, "logs one"), (0, "hello".into()));

    first.signal(Signal::STOP);
    events.until("stderr", "leads no more; events may be missed\nmesolith events: listening");
    assert_eq!(through_zookeeper(&["run", "--name=two", "true"]).end().0, 0);
    events.until("stdout", "finished      task-0 of two");
}

#[test]
fn a_terminal_gets_a_progress_bar_that_splits_no_line_and_a_screenful_of_tasks() {
    let site = Site::new(&[]);
    let line = r"run -n 101 --cpus 0.01 --mem 1 'printf left-; sleep 0.3; echo right'";
    let Some(screen) = at_terminal(&site.master, line, "") else { return };
    assert!(screen.contains("/101") && screen.matches("left-right\r\n").count() == 101, "{screen}");
    assert!(screen.rsplit("\x1b[2K").next().unwrap().starts_with("mesolith run: 101 tasks in"), "{screen:?}");
    assert!(at_terminal(&site.master, "tasks", "").unwrap().contains("the newest 100 of 101"));
    assert_eq!(start(&site.master, "tasks").end().1.lines().count(), 102);
    assert!(!at_terminal(&site.master, "run -n 2 --no-progress sleep 0.3", "").unwrap().contains('\x1b'));
}

#[test]
fn bash_completes_commands_and_the_flags_of_daemons() {
    let script = format!(
        r#"eval "$({BINARY} completions bash)"
        try() {{ COMP_WORDS=(mesolith "$@"); COMP_CWORD=$#; _mesolith mesolith "${{@: -1}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"; }}
        try rea; try agent --work; try run --ret; try hooks try --poi"#
    );
    let expected = (0, "reactivate\n--work_dir\n--retries\n--points\n".into(), String::new());
    assert_eq!(Run::of(Command::new("bash").args(["-c", &script]), None).end(), expected);
}
