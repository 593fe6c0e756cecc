//! Senders that a master cannot answer, or will not.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use mesolith_libprocess::{Message, messages::*};
use mesolith_tls::testing::{self, Authority};

use super::driver::{Driver, await_flag, frameworks};
use crate::{
    cli::{closed_port, json_of, says},
    harness::{Cluster, Daemon, Reply, request, speak_tls},
};

fn post(master: &Daemon, kind: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    request(&master.address, "POST", &format!("/master/{kind}"), headers, body).unwrap()
}

#[test]
fn the_log_and_explain_say_that_a_driver_cannot_be_reached_until_it_can() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let (mut driver, (_socket, nowhere)) = (Driver::new(&master), closed_port());
    let own = std::mem::replace(&mut driver.party.pid, format!("scheduler(1)@{nowhere}"));
    (0..2).for_each(|_| driver.register());
    let cause = format!("cannot reach it at {nowhere}: Connection refused");
    assert!(master.log().contains(&cause) && frameworks(&master).is_empty());
    says(&master, "explain old", 0, &cause);
    says(&master, "explain old", 0, "LIBPROCESS_ADVERTISE_IP");
    assert_eq!(json_of(&master, "explain old")["drivers"][0]["attempts"], 2);
    says(&master, "explain other", 1, "no framework has");

    driver.party.pid = own;
    driver.register();
    driver.welcome();
    assert!(master.get("/explain/drivers").json()["drivers"][0].is_null());

    let mut successor = driver.successor();
    successor.party.pid = format!("scheduler(2)@{nowhere}");
    successor.reregister(true);
    says(&master, "explain old", 0, "is subscribed");
    says(&master, "explain old", 0, &cause);
}

#[test]
fn a_port_that_closes_each_connection_is_noted_and_leaves_one_framework() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let (mut driver, listener) = (Driver::new(&master), TcpListener::bind("127.0.0.1:0").unwrap());
    driver.party.pid = format!("scheduler(1)@{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|mut socket| _ = socket.read(&mut [0])));
    for _ in 0..2 {
        driver.register();
        await_flag(&master, "connected", false);
    }
    says(&master, "explain old", 0, "the connection has closed");
    assert_eq!(frameworks(&master).len(), 1);
}

#[test]
fn answers_come_from_the_advertised_pid_and_a_driver_that_uses_another_is_noted() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--advertise_ip=127.0.0.2", "--advertise_port=5999"]);
    let mut driver = Driver::new(&master);
    driver.register();
    assert_eq!(driver.welcome().pid(), "master@127.0.0.2:5999");
    assert_eq!(master.get("/state").json()["leader"], "master@127.0.0.2:5999");
    let cause = master.get("/explain/drivers").json()["drivers"][0]["cause"].to_string();
    assert!(cause.contains(&format!("knows the master as {}", master.address)), "{cause}");
}

#[test]
fn web_pages_faulty_messages_and_all_under_no_libprocess_are_refused() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&["--allowed_origins=http://board.test"]);
    let driver = Driver::new(&master);
    let (kind, body) = (RegisterFrameworkMessage::NAME, driver.registration().encode());
    let from = ("Libprocess-From", &*driver.party.pid);
    for (kind, headers, body, status) in [
        (kind, &[from, ("Origin", "http://elsewhere.test")][..], &body[..], 403),
        (kind, &[from, ("Origin", "http://board.test")], &body, 403),
        (kind, &[], &body, 400),
        (kind, &[("Libprocess-From", "scheduler@localhost:1")], &body, 400),
        (kind, &[from], &body[..5], 400),
        ("mesos.internal.SubmitSchedulerRequest", &[from], &[], 501),
    ] {
        assert_eq!(post(&master, kind, headers, body).status, status, "{headers:?}");
    }
    master.stop(rustix::process::Signal::TERM);
    master.start(&["--no-libprocess"]);
    assert_eq!(post(&master, kind, &[from], &body).status, 404);
    assert!(master.log().contains("turned off (--no-libprocess)") && frameworks(&master).is_empty());
}

#[test]
fn an_agent_of_mesos_is_refused_and_told_to_exit_only_if_it_has_no_tasks_to_lose() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let (returning, new) = (Driver::new(&master).party, Driver::new(&master).party);
    for (party, kind) in [(&returning, "ReregisterSlaveMessage"), (&new, "RegisterSlaveMessage")] {
        let reply = post(&master, &format!("mesos.internal.{kind}"), &[("Libprocess-From", &party.pid)], b"");
        assert!(reply.status == 501 && reply.text().contains("mesolith agent"));
    }
    assert!(new.next::<ShutdownMessage>().message.unwrap().contains("no agents of Apache Mesos"));
    assert!(returning.unread().is_empty() && master.log().contains("no agents of Apache Mesos"));
}

#[test]
fn a_master_with_tls_says_nothing_to_a_driver_without() {
    let cluster = Cluster::new();
    let authority = Authority::new(&cluster.path(""), "ca");
    speak_tls(Some(&authority.trusted()));
    let flags = testing::flags(&authority.issue("master"));
    let master = cluster.master(&Vec::from_iter(flags.iter().map(String::as_str)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let pid = format!("scheduler(1)@{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));

    let body = Driver::new(&master).registration().encode();
    assert_eq!(post(&master, RegisterFrameworkMessage::NAME, &[("Libprocess-From", &pid)], &body).status, 202);
    assert!(master.log().contains("TLS is on") && frameworks(&master).is_empty());
}
