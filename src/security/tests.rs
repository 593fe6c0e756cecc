use std::fs;

use mesolith_access::Action;

use super::*;
use crate::flags::tests::{agent, master};

#[test]
fn flags_that_would_lock_all_out_or_leave_all_open_stop_the_start() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let empty_acls = format!("--acls={}", empty.path().display());
    for (arguments, expected) in [
        ("--authenticate_agents", "--authenticate_agents: \"true\": it needs --credentials"),
        ("--credentials=/no/file", "--credentials: \"/no/file\": cannot read the file"),
        ("--credentials=me hunter2", "--credentials: \"(hidden)\": cannot read the file"),
        (&empty_acls, "not valid JSON"),
        (r#"--acls={"run_task": []}"#, "did you mean run_tasks?"),
        ("--allowed_hosts=a:80", "without a port"),
        ("--allowed_origins=board", "expected http://"),
    ] {
        let fault = Security::read(&master(&[arguments]).unwrap(), &MASTER).err().unwrap().0;
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn a_reload_takes_all_files_or_none() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        format!("--{name}=file://{}", folder.path().join(name).display())
    };
    let flags = [write("http_credentials", "a old"), write("credential", "node old"), write("acls", "{}")];
    let security = Security::read(&agent(&flags.each_ref().map(String::as_str)).unwrap(), &AGENT).unwrap();
    let seen = || {
        let caller = security.guard.authenticate(&Credential::new("a", "new").unwrap());
        (caller.map(|own| own.may(Action::ViewFlags, None)), security.own.get().unwrap().secret().to_owned())
    };
    _ = [write("http_credentials", "a new"), write("credential", "node new"), write("acls", "{")];
    assert!(security.reload().unwrap_err().0.starts_with("--acls: "));
    assert_eq!(seen(), (None, "old".into()));
    write("acls", r#"{"permissive": false}"#);
    security.reload().unwrap();
    assert_eq!(seen(), (Some(false), "new".into()));
}
