//! The fetcher, with its cache and its flags.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::mpsc::{Receiver, channel},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{BINARY, Cluster, PATIENCE, Scheduler},
    run::{Run, Site},
    zookeeper::has,
};

/// A web server whose every request the test answers.
struct Web {
    address: String,
    requests: Receiver<(String, TcpStream)>,
}

impl Web {
    fn start() -> Self {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = listener.local_addr().unwrap().to_string();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                _ = sender.send((Vec::from_iter(head).join("\n"), stream));
            }
        });
        Self { address, requests }
    }

    fn cached(&self, name: &str) -> Value {
        json!({"value": format!("http://{}/{name}", self.address), "cache": true})
    }

    #[track_caller]
    fn request(&self, name: &str) -> TcpStream {
        let (head, stream) = self.requests.recv_timeout(PATIENCE).unwrap();
        assert!(head.contains(&format!("/{name} HTTP/1.1")), "{head}");
        stream
    }

    #[track_caller]
    fn serve(&self, name: &str, body: &str) {
        answer(self.request(name), "200 OK", body);
    }
}

/// The answer states no length.
fn answer(mut stream: TcpStream, status: &str, body: &str) {
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}").unwrap();
}

fn site(flags: &[&str]) -> (Scheduler, Web, Site) {
    let site = Site::new(flags);
    (Scheduler::subscribe(&site.master, json!({})), Web::start(), site)
}

fn launch(scheduler: &mut Scheduler, id: &str, uri: Value, script: &str) {
    scheduler.launch_with(id, json!({"command": {"value": script, "uris": [uri]}}));
}

#[track_caller]
fn assert_fails(scheduler: &mut Scheduler, id: &str, words: &str) {
    let status = scheduler.until(id, "TASK_FAILED");
    assert_eq!(status["reason"], "REASON_CONTAINER_LAUNCH_FAILED");
    assert!(status["message"].as_str().unwrap().contains(words), "{status}");
}

#[test]
fn tasks_share_a_download_even_if_the_one_that_began_it_is_killed() {
    let (mut scheduler, web, _site) = site(&[]);
    launch(&mut scheduler, "killed", web.cached("file"), "true");
    let _stalled = web.request("file");
    for id in ["a", "b", "c"] {
        launch(&mut scheduler, id, web.cached("file"), "grep -x text file && echo changed > file");
    }
    scheduler.send("KILL", json!({"task_id": {"value": "killed"}}));
    scheduler.until("killed", "TASK_KILLED");
    web.serve("file", "text");
    for id in ["a", "b", "c"] {
        scheduler.until(id, "TASK_FINISHED");
    }
    assert!(web.requests.try_recv().is_err());
}

#[test]
fn the_cache_keeps_no_failure_and_only_what_fits_until_the_agent_restarts() {
    let (mut scheduler, web, mut site) = site(&["--fetcher_cache_size=10B"]);
    launch(&mut scheduler, "failed", web.cached("a"), "true");
    answer(web.request("a"), "503 Service Unavailable", "busy");
    assert_fails(&mut scheduler, "failed", "/a\": the server answered 503");
    let steps =
        [("a", true), ("b", true), ("a", false), ("c", true), ("much-too-long", true), ("a", false), ("b", true)];
    for (index, (name, downloads)) in steps.into_iter().enumerate() {
        launch(&mut scheduler, &index.to_string(), web.cached(name), &format!("grep -x {name}... {name}"));
        if downloads {
            web.serve(name, &format!("{name}..."));
        }
        scheduler.until(&index.to_string(), "TASK_FINISHED");
    }
    let metric = |site: &Site, name| site.agent.metric(&format!("containerizer/fetcher/{name}"));
    let names = ["cache_size_total_bytes", "cache_size_used_bytes", "task_fetches_succeeded", "task_fetches_failed"];
    assert_eq!(names.map(|name| metric(&site, name)), [10.0, 8.0, 7.0, 1.0]);
    site.agent.stop(Signal::KILL);
    site.agent.start(&[]);
    assert_eq!(metric(&site, "cache_size_used_bytes"), 0.0);
}

#[test]
fn each_user_has_entries_of_their_own_in_a_cache_that_none_of_them_can_read() {
    let Some(()) = has("root", rustix::process::geteuid().is_root()) else { return };
    let (mut scheduler, web, site) = site(&["--switch_user"]);
    let cache = site.agent.work_dir.join("fetcher_cache");
    for user in ["nobody", "daemon"] {
        let script = format!("grep -x {user} file && test -O file -a -d {0} -a ! -r {0} -a ! -x {0}", cache.display());
        scheduler.launch_with(user, json!({"command": {"value": script, "user": user, "uris": [web.cached("file")]}}));
        web.serve("file", user);
        scheduler.until(user, "TASK_FINISHED");
    }
    launch(&mut scheduler, "private", json!({"value": cache.join("used"), "cache": true}), "true");
    assert_fails(&mut scheduler, "private", "permission denied");
}

#[test]
fn two_agents_with_one_cache_dir_leave_each_others_entries_alone() {
    let shared = tempfile::tempdir().unwrap();
    let flag = format!("--fetcher_cache_dir={}", shared.path().display());
    let (mut scheduler, web, site) = site(&[&flag]);
    launch(&mut scheduler, "a", web.cached("file"), "true");
    web.serve("file", "text");
    scheduler.until("a", "TASK_FINISHED");
    let other = site.cluster.agent(&site.master, &[&flag]);
    assert_eq!(
        [&site.agent, &other].map(|agent| agent.metric("containerizer/fetcher/cache_size_used_bytes")),
        [4.0, 0.0]
    );
}

#[test]
fn an_archive_from_frameworks_home_is_unpacked_within_the_caps_and_stays_unless_it_is_cached() {
    let home = tempfile::tempdir().unwrap();
    let xz = include_bytes!("../../actors/containerizer/fixtures/app.tar.xz");
    fs::write(home.path().join("app.txz"), xz).unwrap();
    let flag = format!("--frameworks_home={}", home.path().display());
    let (mut scheduler, _web, _site) = site(&[&flag, "--fetcher_max_unpacked_size=9B"]);
    launch(&mut scheduler, "plain", json!({"value": "app.txz"}), "grep hello app/greeting && test -f app.txz");
    scheduler.until("plain", "TASK_FINISHED");
    let cached = json!({"value": "app.txz", "cache": true});
    launch(&mut scheduler, "cached", cached.clone(), "grep hello app/greeting && test ! -e app.txz");
    scheduler.until("cached", "TASK_FINISHED");
    scheduler.launch_with("twice", json!({"command": {"value": "true", "uris": [cached, cached]}}));
    assert_fails(&mut scheduler, "twice", "\"app.txz\": cannot unpack it: the entry \"app/greeting\": more than 9B");
}

#[test]
fn a_download_that_stalls_halfway_fails() {
    let (mut scheduler, web, _site) = site(&["--fetcher_stall_timeout=200ms"]);
    launch(&mut scheduler, "a", web.cached("file"), "true");
    let stream = web.requests.recv_timeout(PATIENCE).unwrap().1;
    _ = write!(&stream, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf");
    assert_fails(&mut scheduler, "a", "nothing arrived for 200ms; see --fetcher_stall_timeout");
}

#[test]
fn a_download_goes_through_the_agents_proxy_and_gets_its_decoded_name() {
    let (cluster, proxy, origin) = (Cluster::new(), Web::start(), Web::start());
    let master = cluster.master(&[]);
    let mut agent = Command::new(BINARY);
    agent.args(["agent", "--port=0", "--no-switch_user", "--resources=cpus:2;mem:256", "--master", &master.address]);
    agent.arg("--work_dir").arg(cluster.path("agent")).env_clear().env("http_proxy", &proxy.address);
    let (_agent, mut scheduler) = (Run::of(&mut agent, None), Scheduler::subscribe(&master, json!({})));
    let uri = format!("http://{}/caf%C3%A9", origin.address);
    launch(&mut scheduler, "a", json!({"value": uri}), "grep text café && grep text caf%C3%A9");
    proxy.serve(&format!("{}/caf%C3%A9", origin.address), "text");
    scheduler.until("a", "TASK_FINISHED");
}
