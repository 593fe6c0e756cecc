//! All three drivers against servers that want TLS and credentials.

use std::time::Duration;

use mesolith_driver::{
    Access, AgentFiles, Credential, Error, Event, Events, Framework, ResourceProviderDriver, SchedulerDriver,
    TaskState, Tls, TlsSettings, json,
    v1::{self, scheduler::Call},
};
use mesolith_tls::testing::Authority;
use tempfile::TempDir;

use crate::{
    executor,
    scheduler::{admit, connect},
    server::{Request, Server, message, soon},
};

const BASIC: &str = "\r\nAuthorization: Basic YWxpY2U6aHVudGVyMg==\r\n";
const DENIED: &str = "the principal \"alice\" may not do that";

struct Keys {
    authority: Authority,
    folder: TempDir,
}

impl Keys {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { authority: Authority::new(folder.path(), "ca"), folder }
    }

    fn server(&self) -> Server {
        Server::with_tls(&self.authority.issue("server"))
    }

    /// One whose certificate is from another authority.
    fn impostor(&self) -> Server {
        Server::with_tls(&Authority::new(self.folder.path(), "other").issue("impostor"))
    }

    fn tls(&self) -> Tls {
        Tls::new(&self.authority.trusted()).unwrap()
    }

    fn access(&self) -> Access {
        Access::default().credential(alice()).tls(self.tls())
    }
}

fn alice() -> Credential {
    Credential::new("alice", "hunter2").unwrap()
}

fn framework() -> Framework {
    Framework::new("test").without_environment().credential(alice())
}

async fn subscribed(master: &mut Server, framework: Framework) -> (Request, SchedulerDriver, Events) {
    let connecting = connect(&master.address, framework);
    let stream = admit(master, "first", 1000.0).await;
    let (driver, mut events) = connecting.await.unwrap().unwrap();
    assert!(matches!(events.next().await, Ok(Some(Event::Subscribed { .. }))));
    (stream, driver, events)
}

#[tokio::test]
async fn a_scheduler_signs_every_call_and_sends_large_ones_whole() {
    let keys = Keys::new();
    let mut master = keys.server();
    let (stream, driver, _events) = subscribed(&mut master, framework().tls(keys.tls())).await;
    assert!(stream.head.contains(BASIC));
    assert_eq!(stream.call::<Call>().subscribe.unwrap().framework_info.principal(), "alice");
    assert!(!format!("{driver:?} {:?}", framework()).contains("hunter2"));
    let offers = vec![v1::OfferId { value: "o".repeat(1 << 20) }; 8];
    let verdict = driver.decline(offers.clone(), Duration::ZERO);
    let request = master.next().await;
    assert!(request.head.contains(BASIC) && request.call::<Call>().decline.unwrap().offer_ids == offers);
    request.reply(202, "", "");
    verdict.await.unwrap();
}

#[tokio::test]
async fn a_forbidden_call_keeps_the_subscription_and_a_revoked_credential_ends_it() {
    let mut master = Server::start();
    let (_stream, driver, mut events) = subscribed(&mut master, framework()).await;
    let verdict = driver.add_role("ops");
    master.next().await.reply(403, "", DENIED);
    let error = verdict.await.unwrap_err();
    assert!(error.is_denial() && !error.is_temporary(), "{error}");

    driver.revive();
    let revive = master.next().await;
    assert!(revive.head.contains("Mesos-Stream-Id: first"));
    revive.reply(401, "", "no");
    assert!(matches!(soon(events.next()).await, Ok(Some(Event::Disconnected { .. }))));
    master.next().await.reply(401, "", "no");
    let error = soon(events.next()).await.unwrap_err().to_string();
    assert!(error.ends_with("401: no; check that it knows the principal \"alice\" with this secret"), "{error}");
}

#[tokio::test]
async fn a_redirect_keeps_tls_and_the_credential_reaches_only_a_verified_leader() {
    let keys = Keys::new();
    let (mut standby, mut leader, mut impostor, mut plain) =
        (keys.server(), keys.server(), keys.impostor(), Server::start());
    let mut redirect = async |location: String| {
        let connecting = connect(&standby.address, framework().tls(keys.tls()));
        standby.next().await.reply(307, &format!("Location: {location}/api/v1/scheduler\r\n"), "");
        connecting.await.unwrap().unwrap_err()
    };
    let error = redirect(format!("http://{}", plain.address)).await;
    assert!(error.to_string().ends_with("from https to http is not followed"), "{error}");
    let error = redirect(format!("//{}", impostor.address)).await;
    assert!(error.is_tls_fault() && error.to_string().contains("not signed by a trusted"), "{error}");
    assert!(plain.stays_quiet().await && impostor.stays_quiet().await);
    let location = format!("//{}", leader.address);
    let answer = async {
        let request = leader.next().await;
        assert!(request.head.contains(BASIC));
        request.reply(401, "", "no");
    };
    assert!(tokio::join!(redirect(location), answer).0.is_denial());
}

#[tokio::test]
async fn a_host_that_only_a_plain_redirect_names_gets_no_credential() {
    let (mut standby, mut leader) = (Server::start(), Server::start());
    let connecting = connect(&standby.address, framework());
    // The resolver reads this as 127.0.0.1, and the driver as the name of another host.
    let stranger = leader.address.replace("127.0.0.1", "127.1");
    standby.next().await.reply(307, &format!("Location: //{stranger}/api/v1/scheduler\r\n"), "");
    let request = leader.next().await;
    assert!(!request.head.contains("Authorization"));
    request.reply(401, "", "");
    let error = connecting.await.unwrap().unwrap_err().to_string();
    assert!(error.ends_with("use TLS, or list its host in MESOLITH_TRUSTED_HOSTS"), "{error}");
}

#[tokio::test]
async fn a_provider_signs_and_gives_up_on_a_denial_or_a_bad_certificate() {
    let keys = Keys::new();
    let (mut agent, impostor) = (keys.server(), keys.impostor());
    let start = |address: &str, access| ResourceProviderDriver::start_with(address, Default::default(), access);
    for (status, text) in [(401, "no"), (403, DENIED)] {
        let mut driver = start(&format!("https://{}", agent.address), keys.access());
        let request = agent.next().await;
        assert!(request.head.contains(BASIC));
        request.reply(status, "", text);
        assert!(soon(driver.next()).await.unwrap_err().is_denial());
    }
    let mut driver = start(&agent.address, Access::default().tls(keys.tls()));
    agent.next().await.reply(401, "", "no");
    assert!(soon(driver.next()).await.unwrap_err().to_string().ends_with("in MESOLITH_CREDENTIAL"));
    assert!(soon(start(&impostor.address, keys.access()).next()).await.unwrap_err().is_tls_fault());
}

#[tokio::test]
async fn an_executor_shows_its_token_over_tls_and_ends_when_that_is_refused() {
    let keys = Keys::new();
    let (mut agent, impostor) = (keys.server(), keys.impostor());
    let ca = keys.authority.trusted().ca_file.unwrap();
    let token = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN";
    let variables =
        [(token, "a.b.c"), ("LIBPROCESS_SSL_ENABLED", "1"), ("LIBPROCESS_SSL_CA_FILE", ca.to_str().unwrap())];
    let driver = executor::driver(&agent.address, &variables).unwrap();
    let (mut log, ended) = executor::run(&driver);
    let stream = agent.next().await;
    executor::admit(&stream);
    assert_eq!(soon(log.recv()).await.unwrap(), "registered on here");

    driver.export(&json!({}));
    agent.next().await.reply(403, "", DENIED);
    assert!(soon(log.recv()).await.unwrap().contains(DENIED));
    driver.send_status_update(&v1::TaskId { value: "T".into() }, TaskState::TaskRunning, "");
    for _update_and_subscribe in 0..2 {
        let request = agent.next().await;
        assert!(request.head.contains("\r\nAuthorization: Bearer a.b.c\r\n"));
        request.reply(401, "", "no");
    }
    let error = soon(ended).await.unwrap().unwrap_err().to_string();
    assert!(
        error.contains("SUBSCRIBE with status 401") && error.contains(token) && !error.contains("a.b.c"),
        "{error}"
    );

    let (_log, ended) = executor::run(&executor::driver(&impostor.address, &variables).unwrap());
    assert!(soon(ended).await.unwrap().unwrap_err().is_tls_fault());
    assert!(matches!(executor::driver(&agent.address, &[(token, "a\r\nb: c")]), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_sandbox_is_read_from_an_agent_whose_certificate_has_only_its_name() {
    let keys = Keys::new();
    let own: TlsSettings = keys.authority.issue_with("agent", |facts| facts.subject_alt_names.truncate(1));
    let mut agent = Server::with_tls(&own);
    let (ip, port) = agent.address.split_once(':').unwrap();
    // Apache Mesos says "http" whatever the agent speaks.
    let url = Some(message(json!({"scheme": "http", "address": {"ip": ip, "hostname": "localhost", "port": port}})));
    let files = AgentFiles::with_access(&v1::Offer { url, ..Default::default() }, &keys.access()).unwrap();
    let answer = async {
        let request = agent.next().await;
        assert!(request.head.contains(BASIC));
        request.reply(200, "", r#"{"data":"hi"}"#);
    };
    let sandbox = files.sandbox("E", None);
    assert_eq!(tokio::join!(sandbox.read("stdout", 0, 9), answer).0.unwrap().unwrap(), b"hi");
}

#[tokio::test]
async fn in_plain_text_only_a_trusted_agent_hears_the_credential() {
    let mut agent = Server::start();
    let port = agent.address.split_once(':').unwrap().1.to_owned();
    let url = Some(message(json!({"scheme": "http", "address": {"ip": "127.0.0.1", "port": port}})));
    let offer = v1::Offer { url, hostname: "localhost".into(), ..Default::default() };
    for (hosts, hears, advice) in [("", false, "in MESOLITH_TRUSTED_HOSTS"), ("localhost", true, "with this secret")] {
        let access = Access { trusted_hosts: hosts.parse().unwrap(), ..Access::default().credential(alice()) };
        let sandbox = AgentFiles::with_access(&offer, &access).unwrap().sandbox("E", None);
        let answer = async {
            let request = agent.next().await;
            assert_eq!(request.head.contains("Authorization"), hears);
            request.reply(401, "", "no");
        };
        let error = tokio::join!(sandbox.read("stdout", 0, 9), answer).0.unwrap_err().to_string();
        assert!(error.ends_with(advice) && !format!("{sandbox:?}").contains("Basic"), "{error}");
    }
}

#[tokio::test]
async fn an_executor_speaks_tls_to_an_agent_whose_export_url_has_https() {
    let keys = Keys::new();
    let (mut agent, ca) = (keys.server(), keys.authority.trusted().ca_file.unwrap());
    let variables = [("MESOS_EXPORT_URL", "https://127.0.0.1:1/x"), ("LIBPROCESS_SSL_CA_FILE", ca.to_str().unwrap())];
    let driver = executor::driver(&agent.address, &variables).unwrap();
    let (mut log, _ended) = executor::run(&driver);
    let stream = agent.next().await;
    executor::admit(&stream);
    assert_eq!(soon(log.recv()).await.unwrap(), "registered on here");
}
