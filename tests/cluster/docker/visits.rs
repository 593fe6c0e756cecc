//! Checks and sessions within a container.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    thread,
};

use serde_json::json;

use super::{Scene, docker, name_in};
use crate::harness::{BINARY, eventually};

/// Its exit code and its two outputs.
fn exec(scene: &Scene, words: &[&str], input: Vec<u8>) -> (Option<i32>, Vec<u8>, String) {
    let mut command = Command::new(BINARY);
    command.arg("exec").args(words).env("MESOS_MASTER", &scene.site.master.address);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    (output.status.code(), output.stdout, String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn exec_runs_in_the_container_with_pipes_or_a_terminal() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    scene.start("web", "echo inside > /mark; echo ready; sleep 600");
    scene.await_text("web", "stdout", "ready");
    let script = "echo $(cat /mark) $PATH $MESOS_SANDBOX; echo fault >&2; exit 6";
    let expected = (Some(6), b"inside /of/image:/bin /mnt/mesos/sandbox\n".into(), "fault\n".into());
    assert_eq!(exec(&scene, &["web", "--", "sh", "-c", script], Vec::new()), expected);

    let bytes: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    assert!(exec(&scene, &["-i", "web", "--", "cat"], bytes.clone()) == (Some(0), bytes, String::new()));
    let (code, output, _) =
        exec(&scene, &["-t", "web", "--", "sh", "-c", r"printf '\1'; test -t 0 && echo terminal"], Vec::new());
    assert_eq!((code, &output[..]), (Some(0), &b"\x01terminal\r\n"[..]));
    assert_eq!(exec(&scene, &["-t", "web", "--", "cat"], Vec::new()), (Some(0), Vec::new(), String::new()));
    assert_eq!(exec(&scene, &["web", "--", "/no/program", "x"], Vec::new()).0, Some(126));
}

#[test]
fn a_command_check_runs_in_the_container_and_one_that_hangs_is_killed_there() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let probe = "test ! -e /usr || exit 1; cd $MESOS_SANDBOX; if [ -e hang ]; then rm hang; sleep 700; fi; exit 7";
    let check = json!({"type": "COMMAND", "command": {"command": {"value": probe}}, "delay_seconds": 0, "interval_seconds": 0.2, "timeout_seconds": 3});
    let fields = json!({"container": scene.container(json!({})), "command": {"value": "sleep 600"}, "check": check});
    scene.scheduler.launch_with("t", fields);
    let until = |scene: &mut Scene, code: Option<u64>| {
        eventually("a result of the check", || {
            Some(scene.scheduler.update("t"))
                .filter(|status| status["check_status"]["command"]["exit_code"].as_u64() == code)
        })
    };
    let name = name_in(&until(&mut scene, Some(7)));
    fs::write(scene.sandbox("t").join("hang"), "").unwrap();
    eventually("a check to hang", || (!scene.sandbox("t").join("hang").exists()).then_some(()));
    until(&mut scene, None);
    eventually("the check to be killed", || {
        (!docker(&["top", &name]).lines().any(|line| line.ends_with("sleep 700"))).then_some(())
    });
    assert_eq!(scene.read("t", "stdout"), "");
}
