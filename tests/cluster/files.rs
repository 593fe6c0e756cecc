//! The agent's `/files/read`.

use serde_json::json;

use crate::harness::{Cluster, Scheduler};

#[test]
fn a_sandbox_file_is_read_in_pieces_and_nothing_outside_is() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch(
        "t",
        r"printf 'a\303\251b\377' > text; ln -s text near; ln -s /etc/passwd far; ln -s / root; mkfifo pipe",
    );
    scheduler.until("t", "TASK_FINISHED");
    let runs = format!("/frameworks/{}/executors/t/runs", scheduler.id);
    let read = |rest: &str| agent.get(&format!("/files/read?path={runs}/latest/{rest}"));

    assert_eq!(read("text").json(), json!({"data": "", "offset": 5}));
    assert_eq!(read("text&offset=0&length=2").json(), json!({"data": "a", "offset": 0}));
    assert_eq!(read("near&offset=1&length=-1").json()["data"], "éb\u{fffd}");
    assert_eq!(read("text&offset=4&encoding=base64").json()["data"], "/w==");
    let sandbox = agent.sandbox(&scheduler.id, "t");
    assert_eq!(agent.get(&format!("/files/read?path={}/text", sandbox.display())).json()["offset"], 5);

    for (rest, status) in
        [("far", 404), ("root/etc/passwd", 404), ("../../x", 404), ("no", 404), ("pipe", 400), ("text&offset=x", 400)]
    {
        assert_eq!(read(rest).status, status, "{rest}");
    }
    assert_eq!(agent.get("/files/read?path=/etc/passwd").status, 404);
    assert_eq!(agent.get(&format!("/files/read?path={}/meta/tasks.db", agent.work_dir.display())).status, 404);

    std::fs::remove_file(&sandbox).unwrap();
    std::os::unix::fs::symlink("/etc", &sandbox).unwrap();
    assert_eq!(read("passwd").status, 404);
}
