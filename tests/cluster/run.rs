//! `mesolith run`, as a user at a shell sees it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    net::{Shutdown, TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{BINARY, Cluster, Daemon, eventually, read_pid, wait_gone};

/// A master and an agent with 4 cpus.
pub struct Site {
    pub agent: Daemon,
    pub master: Daemon,
    pub cluster: Cluster,
}

/// A run or another command under way, whose output goes to files. Dropping it kills it.
pub struct Run {
    child: Child,
    folder: tempfile::TempDir,
}

impl Site {
    pub fn new(agent_flags: &[&str]) -> Self {
        let cluster = Cluster::new();
        let master = cluster.master(&[]);
        Self { agent: cluster.agent(&master, agent_flags), master, cluster }
    }

    pub fn run(&self, words: &[&str]) -> Run {
        Run::start(&[&["--master", &self.master.address], words].concat(), None)
    }

    /// A file that does not exist yet, and a script that waits until it does.
    pub fn gate(&self) -> (PathBuf, String) {
        let path = self.cluster.path("gate");
        let script = format!("until [ -e {} ]; do sleep 0.02; done", path.display());
        (path, script)
    }
}

impl Run {
    pub fn start(words: &[&str], stdout: Option<Stdio>) -> Self {
        Self::of(Command::new(BINARY).arg("run").args(words).env_remove("MESOS_MASTER"), stdout)
    }

    pub fn of(command: &mut Command, stdout: Option<Stdio>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name| Stdio::from(File::create(folder.path().join(name)).unwrap());
        command.env("TMPDIR", folder.path()).stdin(Stdio::null());
        Self { child: command.stdout(stdout.unwrap_or(file("stdout"))).stderr(file("stderr")).spawn().unwrap(), folder }
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into()
    }

    #[track_caller]
    pub fn until(&self, name: &str, part: &str) {
        eventually(part, || self.text(name).contains(part).then_some(()));
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit code, stdout and stderr.
    #[track_caller]
    pub fn end(&mut self) -> (i32, String, String) {
        let status = eventually("the run to end", || self.child.try_wait().unwrap());
        (status.code().unwrap(), self.text("stdout"), self.text("stderr"))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Relays connections to `target`, and hands out each one, so that the test can cut it.
fn relay(target: String) -> (String, mpsc::Receiver<TcpStream>) {
    let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (far, copy) = (TcpStream::connect(&target).unwrap(), |stream: &TcpStream| stream.try_clone().unwrap());
            _ = sender.send(copy(&near));
            for (mut from, mut to) in [(copy(&near), copy(&far)), (far, near)] {
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    (address, connections)
}

#[test]
fn a_local_run_prints_what_the_task_prints_and_leaves_nothing_behind() {
    let mut run = Run::start(&["--local", "--", "echo", "hello"], None);
    assert_eq!(run.end(), (0, "hello\n".into(), String::new()));
    assert_eq!(fs::read_dir(run.folder.path()).unwrap().count(), 2);
}

#[test]
fn a_task_that_can_never_fit_a_local_cluster_is_an_error() {
    let (code, _, stderr) = Run::start(&["--local", "--cpus", "100000", "true"], None).end();
    assert!(code == 1 && stderr.contains("--cpus 100000 can never fit"), "{stderr}");
}

#[test]
fn bad_options_and_an_absent_master_are_explained() {
    let (code, _, stderr) = Run::start(&["--local", "--cpus", "abc", "true"], None).end();
    assert!(code == 2 && stderr.contains("'abc' for '--cpus"), "{stderr}");
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = reserved.local_addr().unwrap().to_string();
    let (code, _, stderr) = Run::start(&["--master", &address, "true"], None).end();
    assert!(code == 1 && stderr.contains(&address) && stderr.contains("--local"), "{stderr}");
}

#[test]
fn the_exit_code_and_both_streams_are_the_tasks() {
    let site = Site::new(&[]);
    for (words, code, stdout, stderr) in [
        (&["printf out; printf err >&2; exit 42"][..], 42, "out", "err"),
        (&["--env", "A=b c", "--", "echo $A"], 0, "b c\n", ""),
        (&["--", "echo", "$HOME", ";"], 0, "$HOME ;\n", ""),
        (&["kill -9 $$"], 137, "", "mesolith run: Command terminated by signal 9 (SIGKILL)\n"),
    ] {
        assert_eq!(site.run(words).end(), (code, stdout.into(), stderr.into()));
    }
    let (code, _, stderr) = site.run(&["no-such-program", "argument"]).end();
    assert!(code == 127 && stderr.contains("no-such-program"), "{stderr}");
    assert_eq!(site.master.get("/state").json()["frameworks"].as_array().unwrap().len(), 0);
}

#[test]
fn a_relative_program_gets_a_hint() {
    let (code, _, stderr) = Run::start(&["--local", "./Cargo.toml"], None).end();
    assert!(code == 127 && stderr.contains(concat!("try ", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")), "{stderr}");
}

#[test]
fn output_that_begins_again_is_shown_from_its_new_start() {
    let site = Site::new(&[]);
    let (gate, wait) = site.gate();
    let mut run = site.run(&[&format!("echo one > /dev/stderr; {wait}; echo a longer one > /dev/stderr")]);
    run.until("stderr", "one");
    fs::write(gate, "").unwrap();
    assert_eq!(run.end(), (0, String::new(), "one\na longer one\n".into()));
}

#[test]
fn binary_output_arrives_whole() {
    let site = Site::new(&[]);
    let (path, bytes) = (site.cluster.path("bytes"), (0..1_000_000_u32).map(|n| (n % 251) as u8).collect::<Vec<_>>());
    fs::write(&path, &bytes).unwrap();
    let mut run = site.run(&["cat", path.to_str().unwrap()]);
    assert!(run.end().0 == 0 && run.bytes("stdout") == bytes);
}

#[test]
fn many_tasks_know_their_index_and_are_summed_up() {
    let script = "printf $MESOLITH_TASK_INDEX/$MESOLITH_TASK_COUNT; [ $MESOLITH_TASK_INDEX != 7 ]";
    let (code, stdout, stderr) = Site::new(&[]).run(&["-n", "60", "--cpus", "0.5", script]).end();
    let mut indexes: Vec<u32> = stdout.lines().map(|line| line.strip_suffix("/60").unwrap().parse().unwrap()).collect();
    indexes.sort();
    assert_eq!((code, indexes), (1, (0..60).collect()));
    assert!(stderr.ends_with("59 succeeded, 1 failed\n  task 7: Command exited with status 1\n"), "{stderr}");
}

#[test]
fn a_failed_task_is_retried_and_its_last_attempt_gives_the_exit_code() {
    let site = Site::new(&[]);
    let script = "echo $MESOLITH_TASK_ATTEMPT >&2; exit $((3 - MESOLITH_TASK_ATTEMPT))";
    let remark = |code, retry, of| format!("mesolith run: Command exited with status {code}; retry {retry} of {of}\n");
    let (code, _, stderr) = site.run(&["--retries", "5", script]).end();
    assert_eq!((code, stderr), (0, format!("1\n{}2\n{}3\n", remark(2, 1, 5), remark(1, 2, 5))));
    assert_eq!(site.run(&["--retries", "1", script]).end().0, 1);
    let (code, _, stderr) = site.run(&["-n", "3", "--retries", "2", script]).end();
    assert!(code == 0 && stderr.ends_with("3 succeeded, 0 failed, 6 retries\n"), "{stderr}");
}

#[test]
fn a_task_that_is_lost_with_its_agent_and_its_output_is_retried_on_another() {
    let mut site = Site::new(&[]);
    let mut run = site.run(&["--retries", "1", "echo try; [ $MESOLITH_TASK_ATTEMPT = 2 ] || sleep 600"]);
    run.until("stdout", "try");
    site.agent.stop(Signal::KILL);
    let _other = site.cluster.agent(&site.master, &[]);
    let (code, stdout, stderr) = run.end();
    assert!(code == 0 && stdout == "try\ntry\n" && stderr.contains("TASK_LOST"), "{code} {stdout} {stderr}");
}

#[test]
fn long_lines_of_many_tasks_are_never_mixed() {
    let script = r"for half in 1 2; do head -c 300000 /dev/zero | tr '\0' $MESOLITH_TASK_INDEX; sleep 0.2; done; echo";
    let (_, stdout, _) = Site::new(&[]).run(&["-n", "4", script]).end();
    let mut lines: Vec<_> = stdout.lines().collect();
    lines.sort();
    assert!(lines == ["0", "1", "2", "3"].map(|digit| digit.repeat(600_000)));
}

#[test]
fn a_closed_stdout_ends_the_run_quietly_and_a_full_one_does_not() {
    let site = Site::new(&[]);
    let words = ["--master", &site.master.address, "while echo $$; do sleep 0.02; done"];
    let mut run = Run::start(&words, Some(Stdio::piped()));
    let pid = BufReader::new(run.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(run.end(), (141, String::new(), String::new()));
    wait_gone(pid.parse().unwrap());
    let (code, _, stderr) = Run::start(&words, Some(File::create("/dev/full").unwrap().into())).end();
    assert!(code == 1 && stderr.contains("cannot write to stdout"), "{stderr}");
}

#[test]
fn a_signal_ends_a_run_whose_reader_has_stalled() {
    let site = Site::new(&[]);
    let mut run = Run::start(&["--master", &site.master.address, "head -c 9000000 /dev/zero"], Some(Stdio::piped()));
    run.child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    run.signal(Signal::TERM);
    assert_eq!(run.end().0, 143);
}

#[tokio::test]
async fn a_signal_kills_the_task_and_shows_its_last_words() {
    // Under `nohup` a child would inherit that SIGHUP is ignored. One that is caught here starts with the default.
    let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    let site = Site::new(&[]);
    for (signal, code) in [(Signal::HUP, 129), (Signal::INT, 130), (Signal::TERM, 143)] {
        let mut run = site.run(&["trap 'echo bye; exit' TERM; echo up; sleep 600 & wait"]);
        run.until("stdout", "up");
        run.signal(signal);
        assert_eq!(run.end(), (code, "up\nbye\n".into(), String::new()));
    }
    assert_eq!(site.master.get("/state").json()["frameworks"].as_array().unwrap().len(), 0);
}

#[test]
fn a_second_signal_does_not_wait_for_the_task() {
    let site = Site::new(&[]);
    let pid_file = site.cluster.path("pid");
    let mut run =
        site.run(&[&format!("trap 'echo no' TERM; echo $$ > {}; while :; do sleep 0.02; done", pid_file.display())]);
    let pid = read_pid(&pid_file);
    run.signal(Signal::TERM);
    run.until("stdout", "no");
    run.signal(Signal::INT);
    assert_eq!(run.end().0, 130);
    wait_gone(pid);
}

#[test]
fn it_says_what_it_waits_for_and_starts_when_that_comes() {
    let site = Site::new(&[]);
    let mut run = site.run(&["--cpus", "6", "echo done"]);
    run.until("stderr", "waiting for cpus:6;mem:128 on one agent; the largest offer has cpus:4;mem:4096");
    let _larger = site.cluster.agent(&site.master, &["--resources=cpus:8;mem:512"]);
    assert!(matches!(run.end(), (0, stdout, _) if stdout == "done\n"));
}

#[test]
fn runs_that_each_need_a_whole_agent_take_turns() {
    let site = Site::new(&[]);
    let (gate, wait) = site.gate();
    let mut small = site.run(&["-n", "4", "--cpus", "1", &format!("echo up; {wait}")]);
    small.until("stdout", "up");
    let mut large = [0, 1].map(|_| site.run(&["--cpus", "4", "true"]));
    eventually("all to subscribe", || {
        (site.master.get("/state").json()["frameworks"].as_array()?.len() == 3).then_some(())
    });
    fs::write(gate, "").unwrap();
    assert_eq!([small.end().0, large[0].end().0, large[1].end().0], [0; 3]);
}

#[test]
fn a_role_adds_its_reserved_resources() {
    let site = Site::new(&["--resources=cpus:1;cpus(web):2;mem(web):128;mem:32"]);
    assert_eq!(site.run(&["--role", "web", "--cpus", "3", "echo $MESOS_ALLOCATION_ROLE"]).end().1, "web\n");
}

#[test]
fn the_framework_has_the_user_that_is_named() {
    let site = Site::new(&[]);
    assert_eq!(site.run(&["--user", "web", "true"]).end().0, 0);
    let user = || site.master.get("/state").json()["completed_frameworks"][0]["user"].as_str().map(String::from);
    assert_eq!(crate::harness::eventually("its end", user), "web");
}

#[test]
fn a_run_outlives_its_connection_to_the_master() {
    let site = Site::new(&[]);
    let ((gate, wait), (address, connections)) = (site.gate(), relay(site.master.address.clone()));
    let mut run = Run::start(&["--master", &address, &format!("echo before; {wait}; echo after; exit 7")], None);
    run.until("stdout", "before");
    connections.try_iter().take(2).for_each(|connection| _ = connection.shutdown(Shutdown::Both));
    fs::write(gate, "").unwrap();
    let (code, stdout, stderr) = run.end();
    assert!(code == 7 && stdout == "before\nafter\n" && stderr.contains("reconnecting"), "{code} {stdout} {stderr}");
}

#[test]
fn output_that_cannot_be_read_fails_the_run() {
    let (code, _, stderr) = Site::new(&[]).run(&["rm stdout; mkdir stdout"]).end();
    assert!(code == 1 && stderr.contains("some output cannot be shown"), "{stderr}");
}

#[test]
fn an_executor_that_does_not_come_up_is_explained() {
    let site = Site::new(&[]);
    let (code, _, stderr) = site.run(&["--executor", "/no/such/executor"]).end();
    assert!(code == 127 && stderr.contains("/no/such/executor"), "{stderr}");
    let script = site.cluster.path("script");
    fs::write(&script, "#!/bin/sh\necho $A $MESOS_EXECUTOR_ID; exit 3").unwrap();
    let (code, stdout, stderr) = site.run(&["--env", "A=1", "--executor", script.to_str().unwrap()]).end();
    assert!(
        code == 1 && stdout == "1 script\n" && stderr.contains("status 3 before it subscribed"),
        "{stdout}{stderr}"
    );
}
