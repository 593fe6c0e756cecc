//! Downloads arrive before the program starts.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use mesolith_containerizer::{Command, Download, Event, Launch, Stage};

use crate::agent::{self, Agent, id, nobody, set_mode};

tests![
    files_arrive_from_disk_and_the_web_under_their_names,
    a_failed_download_is_named_with_its_cause_and_without_its_password,
    the_fetcher_has_only_the_rights_of_the_user,
    a_kill_cancels_a_download_that_stalls,
];

/// Starts a web server on loopback, and returns its address.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, rest) = match head.first().and_then(|line| line.split([' ', '?']).nth(1)) {
                Some("/tool") => ("200 OK", "\r\n#!/bin/sh\necho ran\n"),
                Some("/broken") => ("200 OK", "\r\n#!/missing\n"),
                Some("/moved") => ("302 Found", "Location: /tool\r\n\r\n"),
                Some("/short") => ("200 OK", "Content-Length: 100\r\n\r\nhalf"),
                _ => ("404 Not Found", "\r\n"),
            };
            let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n{rest}");
        }
    });
    address
}

fn download(uri: impl Into<String>) -> Download {
    Download { uri: uri.into(), executable: false, extract: true, cache: false, output_file: None }
}

fn fetching(agent: &Agent, name: &str, download: Download) -> Launch {
    Launch { downloads: vec![download], ..agent.shell(name, "") }
}

fn files_arrive_from_disk_and_the_web_under_their_names() {
    let ((work_dir, agent), web) = (agent::start(), serve());
    let local = work_dir.path().join("local.tgz");
    fs::write(&local, "local\n").unwrap();
    let downloads = vec![
        Download { extract: false, ..download(local.to_str().unwrap()) },
        Download { output_file: Some("conf/copy".into()), ..download(format!("file://{}", local.display())) },
        Download { executable: true, ..download(format!("http://{web}/moved?signature=1")) },
        download(format!("http://{web}/tool")),
    ];
    let script = "cat local.tgz conf/copy && ./moved && test -s tool -a ! -x tool";
    assert_eq!(agent.output(Launch { downloads, ..agent.shell("a", script) }), "local\nlocal\nran\n");

    let broken = Download { executable: true, ..download(format!("http://{web}/broken")) };
    let launch = Launch { program: "./broken".into(), ..fetching(&agent, "b", broken) };
    agent.assert_fails(launch, Stage::Exec, "its interpreter \"/missing\" does not exist");
}

fn a_failed_download_is_named_with_its_cause_and_without_its_password() {
    let ((work_dir, agent), web) = (agent::start(), serve());
    let directory = work_dir.path().to_str().unwrap();
    let cases = [
        (format!("http://me:secret@{web}/gone"), format!("\"http://me@{web}/gone\": the server answered 404")),
        (format!("http://{web}/short"), "/short\": end of file".into()),
        (format!("{directory}/missing"), "/missing\": no such file".into()),
        (directory.into(), "not a regular file".into()),
        ("hdfs://host/app.zip".into(), "not supported".into()),
    ];
    for (number, (uri, words)) in cases.into_iter().enumerate() {
        agent.assert_fails(fetching(&agent, &number.to_string(), download(uri)), Stage::Fetch, &words);
    }
}

fn the_fetcher_has_only_the_rights_of_the_user() {
    let Some(nobody) = nobody() else { return };
    let (work_dir, agent) = agent::start();
    let file = work_dir.path().join("file");
    fs::write(&file, "").unwrap();
    let (user, downloads) = (Some(nobody.name), vec![download(file.to_str().unwrap())]);
    let launch =
        |name| Launch { user: user.clone(), downloads: downloads.clone(), ..agent.shell(name, "test -O file") };
    set_mode(&file, 0o444);
    agent.output(launch("a"));
    set_mode(&file, 0o600);
    agent.assert_fails(launch("b"), Stage::Fetch, "permission denied");
}

fn a_kill_cancels_a_download_that_stalls() {
    let (_work_dir, agent) = agent::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("http://{}/file", silent.local_addr().unwrap());
    agent.send([Command::Launch(fetching(&agent, "a", download(uri)))]);
    let _connection = silent.accept().unwrap();
    agent.output(agent.shell("meanwhile", ""));
    agent.send([Command::Terminate(id("a"))]);
    assert!(matches!(agent.next(), Event::Failed { stage: Stage::Cancelled, .. }));
}
