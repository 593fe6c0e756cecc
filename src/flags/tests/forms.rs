use std::{ffi::OsString, fs, os::unix::ffi::OsStringExt, time::Duration};

use super::{agent, fault, master, words};
use crate::flags::{Flags, given::LARGEST_FILE, tables::MASTER};

fn file_with(contents: impl AsRef<[u8]>) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    let url = format!("file://{}", file.path().display());
    (file, url)
}

#[test]
fn a_value_follows_an_equals_sign_or_a_space_under_any_spelling_of_the_name() {
    for form in [
        &["--agent_ping_timeout=1.5secs"][..],
        &["--agent-ping-timeout", "1500ms"],
        &["--slave_ping_timeout=0.025mins"],
        &["--Agent_Ping_Timeout= 1.5secs "],
    ] {
        assert_eq!(master(form).unwrap().get::<Duration>("agent_ping_timeout"), Duration::from_millis(1500));
    }
    assert_eq!(master(&["--cluster=a=b"]).unwrap().text("cluster"), Some("a=b"));
}

#[test]
fn a_switch_is_turned_on_and_off_in_every_form() {
    for (forms, on) in
        [(["--quiet", "--quiet=TRUE", "--quiet=1"], true), (["--no-quiet", "--quiet=false", "--quiet=0"], false)]
    {
        assert_eq!(forms.map(|form| master(&[form]).unwrap().get::<bool>("quiet")), [on; 3]);
    }
}

#[test]
fn a_malformed_argument_gets_one_line_that_says_how_to_write_it() {
    for (line, expected) in [
        ("--port", "--port needs a value: --port=N"),
        ("--cluster --quiet", "--cluster needs a value: --cluster=NAME"),
        ("--no-port", "--no-port is not a flag, since --port needs a value: --port=N"),
        ("--no-quiet=true", "--no-quiet takes no value"),
        ("--quiet false", "unexpected argument \"false\": a flag is written --name=value"),
        ("-port=1", "unexpected argument \"-port\": a flag is written --name=value"),
        ("--quiet --no-quiet", "--quiet: \"false\": the flag is given twice"),
        (
            "--role_sorter=drf --user_sorter=drf",
            "--role_sorter (given as --user_sorter): \"drf\": the flag is given twice",
        ),
        ("--workdir /x", "unknown flag \"--workdir\": did you mean --work_dir?"),
        ("--prot=1", "unknown flag \"--prot\": did you mean --port?"),
        ("--no-lookup", "unknown flag \"--no-lookup\": did you mean --no-hostname_lookup?"),
        ("--resources=cpus:1", "unknown flag \"--resources\": it belongs to `mesolith agent`"),
        ("--frobnicate", "unknown flag \"--frobnicate\": `mesolith master --help` lists the flags"),
    ] {
        assert_eq!(fault(master(&line.split(' ').collect::<Vec<_>>())), expected);
    }
}

#[test]
fn a_value_outside_its_type_or_range_is_named_with_its_flag() {
    for (flag, value, expected) in [
        ("port", "65536", "expected a whole number from 0 to 65535"),
        ("advertise_port", "0", "expected a whole number from 1 to 65535"),
        ("max_agent_ping_timeouts", "0", "expected a whole number from 1 to"),
        ("max_completed_frameworks", "-1", "expected a whole number"),
        ("agent_ping_timeout", "999ms", "expected at least 1secs"),
        ("agent_ping_timeout", "16mins", "expected at most 15mins"),
        ("allocation_interval", "0secs", "expected at least 1ms"),
        ("offer_timeout", "10", "expected a number and a unit"),
        ("max_request_size", "2GB", "expected at most 1GB"),
        ("hostname_lookup", "perhaps", "expected true, false, 1 or 0"),
        ("ip", "localhost", "expected an IP address"),
        ("log_format", "xml", "expected one of text, json"),
        ("work_dir", "", "expected the path of a folder"),
        ("work_dir", "~/mesos", "the shell left ~ as it is"),
        ("registry_gc_interval", "often", "expected a number and a unit"),
        ("allocator_agent_recovery_factor", "NaN", "expected a number from 0 to 1"),
        ("recovery_agent_removal_limit", "50", "expected 0% to 100%"),
        ("authenticate_agents", "maybe", "expected true, false, 1 or 0"),
    ] {
        let fault = fault(master(&[&format!("--{flag}={value}")]));
        assert!(fault.starts_with(&format!("--{flag}: {value:?}: {expected}")), "{fault}");
    }
}

#[test]
fn all_faults_are_reported_at_once() {
    let faults = fault(Flags::parse(&MASTER, &words("--port=x --acls=a"), &[]));
    let flags: Vec<_> = faults.lines().map(|line| line.split([':', ' ']).next().unwrap()).collect();
    assert_eq!(flags, ["--work_dir", "--port", "--acls"]);
    assert!(faults.starts_with("--work_dir is required"));
}

#[test]
fn an_argument_that_is_not_utf8_is_an_error() {
    let with = |bytes: &[u8]| fault(Flags::parse(&MASTER, &[OsString::from_vec(bytes.into())], &[]));
    assert_eq!(with(b"--work_dir=a\xff"), "--work_dir: \"a\u{fffd}\": expected UTF-8 text");
    assert!(with(b"--\xff=1").starts_with("unknown flag"));
}

#[test]
fn a_file_reads_alike_however_an_editor_saved_it() {
    for contents in ["a:1\nb:2", "\u{feff}a:1\r\nb:2\r\n", "\n\na:1\rb:2\n\n"] {
        let (_file, url) = file_with(contents);
        assert_eq!(agent(&["--attributes", &url]).unwrap().text("attributes"), Some("a:1\nb:2"));
    }
    let (_file, url) = file_with("\u{feff}7\r\n");
    assert_eq!(master(&["--port", &url]).unwrap().get::<u16>("port"), 7);
}

#[test]
fn a_file_that_is_missing_too_large_or_not_text_is_an_error() {
    let (_large, large) = file_with(vec![b' '; LARGEST_FILE as usize + 1]);
    let (_wide, wide) = file_with(b"a\0:\x001\0");
    for (url, expected) in [
        ("file:///no/such/file", "cannot read the file: No such file"),
        (&large, "the file is larger than 1MB"),
        (&wide, "the file is not UTF-8 text"),
    ] {
        assert!(fault(agent(&["--attributes", url])).starts_with(&format!("--attributes: {url:?}: {expected}")));
    }
}

#[test]
fn the_map_holds_every_flag_that_has_a_value() {
    let map =
        master(&["--no-hostname_lookup", "--logging_level=warning", "--slave_ping_timeout=2secs"]).unwrap().to_map();
    let shown = ["hostname_lookup", "logging_level", "agent_ping_timeout", "port", "cluster"].map(|name| map.get(name));
    assert_eq!(shown.map(|text| text.map_or("-", String::as_str)), ["false", "WARNING", "2secs", "5050", "-"]);
}

#[test]
fn neither_the_map_nor_an_error_shows_a_secret() {
    let (_file, url) = file_with("hunter2");
    assert_eq!(agent(&["--docker_config", &url]).unwrap().to_map()["docker_config"], url);
    assert_eq!(agent(&[r#"--docker_config={"auth": "hunter2"}"#]).unwrap().to_map()["docker_config"], "(hidden)");
    for arguments in [["--credentials", &url], ["--credentials", "me hunter2"]] {
        assert!(!master(&arguments).unwrap().to_map()["credentials"].contains("hunter2"));
    }
    assert!(!master(&["--zk", "zk://me:hunter2@localhost/m"]).unwrap().to_map()["zk"].contains("hunter2"));
}
