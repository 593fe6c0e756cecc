//! Requests to the leading master.

use std::{
    cell::{Cell, RefCell},
    thread::sleep,
    time::{Duration, Instant},
};

use mesolith_detector::{Detector, dial_either, host_and_port};
use mesolith_wire::{
    Encoding, Wire,
    v1::master::{Call, Response, call::Type},
};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use crate::{
    client::{self, Client, Fault, LARGEST_ANSWER},
    terminal::printable,
};

/// How long a command that waits or follows bears with a master or an agent that is away.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(250);

pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Master {
    detector: Detector,
    pub client: Client,
    /// Forgotten when it does not answer.
    leader: RefCell<Option<Leader>>,
    /// Whether the first request, and each one since, went unanswered. `None` before that.
    is_absent: Cell<Option<bool>>,
}

#[derive(Clone)]
struct Leader {
    address: String,
    /// It was named by a redirect, so the detector may know it by another name, or not at all.
    is_hearsay: bool,
}

/// The API of an agent.
#[derive(Clone)]
pub struct AgentApi {
    /// Has the TLS and the credential, and knows who may hear that.
    pub target: Detector,
    /// `host:port`.
    pub address: String,
}

impl AgentApi {
    /// How an error names it.
    pub fn peer(&self) -> String {
        format!("the agent at {}", self.address)
    }

    /// Makes a call of its operator API, and leaves the answer unread.
    pub async fn call(&self, http: &reqwest::Client, call: &impl Wire) -> Result<reqwest::Response, Fault> {
        let request = with_message(http.post(client::url(&self.target, &self.address, "/api/v1")), call);
        client::send(&self.peer(), Some(&self.target), request).await
    }
}

impl Master {
    pub fn new(detector: Detector) -> Result<Self, String> {
        let client = Client::new(detector.tls().map_err(|fault| fault.to_string())?)?;
        Ok(Self { detector, client, leader: None.into(), is_absent: None.into() })
    }

    /// The leader's `host:port` once it has answered, and before that what the user gave.
    pub fn address(&self) -> String {
        self.leader.borrow().as_ref().map_or_else(|| self.detector.to_string(), |leader| leader.address.clone())
    }

    /// The URL of one of its pages.
    pub fn url(&self, path: &str) -> String {
        client::url(&self.detector, self.address().trim_start_matches("https://"), path)
    }

    /// The way to an agent's own port, with the TLS and the credential that the master gets. It goes by the host name
    /// if only that is in the agent's certificate or, without TLS, among the trusted hosts.
    pub fn agent(&self, address: &str, hostname: &str) -> Result<AgentApi, String> {
        let by_ip = host_and_port(address).map_err(|fault| format!("the address of the agent: {fault}"))?;
        let by_name = host_and_port(&format!("{hostname}:{}", by_ip.rsplit(':').next().unwrap_or_default()));
        let (either, target) =
            ([&by_ip, by_name.as_ref().unwrap_or(&by_ip)].map(String::as_str), self.detector.clone());
        let chosen = match target.tls().map_err(|fault| fault.to_string())? {
            Some(tls) => self.client.wait(dial_either(either, Some(tls))).ok().map(|(_, verified)| verified),
            None => either.into_iter().find(|own| target.authorization(own).is_some()),
        };
        Ok(AgentApi { address: chosen.unwrap_or(&by_ip).into(), target })
    }

    /// How an error names it.
    pub fn peer(&self) -> String {
        format!("the master at {}", self.address())
    }

    /// What to add to an error.
    pub fn advice(&self) -> &'static str {
        match self.is_absent.get() {
            Some(true) => "\nName the master with --master or MESOS_MASTER, or start one with `mesolith local`.",
            _ => "",
        }
    }

    /// The head of a success. After a redirect, later requests go straight to the leader.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<reqwest::Response, Fault> {
        let outcome = self.locate().and_then(|address| {
            let request = complete(self.client.http.request(method, self.url(path)));
            let response = self.wait(client::send(&self.peer(), Some(&self.detector), request))?;
            let answered = client::authority(response.url());
            if !answered.eq_ignore_ascii_case(&address) {
                self.leader.replace(Some(Leader { address: answered, is_hearsay: true }));
            }
            Ok(response)
        });
        let is_unanswered = outcome.as_ref().is_err_and(|fault| fault.status.is_none());
        self.is_absent.set(Some(is_unanswered && self.is_absent.get().unwrap_or(true)));
        outcome
    }

    fn locate(&self) -> Result<String, Fault> {
        if self.leader.borrow().is_none() {
            let found = self.client.wait(self.detector.leader());
            let address = found.map_err(|error| Fault { status: None, text: error.to_string() })?;
            self.leader.replace(Some(Leader { address, is_hearsay: false }));
        }
        Ok(self.address())
    }

    /// Waits for the leader, as long as it leads.
    pub fn wait<T>(&self, exchange: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let watched = self.leader.borrow().clone().filter(|leader| !leader.is_hearsay);
        let deposed = async {
            self.detector.superseded(&watched?.address).await;
            Some(())
        };
        let outcome = self.client.wait(async {
            tokio::select! {
                biased;
                outcome = exchange => outcome,
                Some(()) = deposed => Err(Fault { status: None, text: format!("{} leads no more", self.peer()) }),
            }
        });
        outcome.inspect_err(|fault| drop(self.leader.borrow_mut().take_if(|_| fault.may_pass())))
    }

    /// The whole body of an answer.
    pub fn body(&self, response: reqwest::Response) -> Result<Vec<u8>, Fault> {
        self.wait(client::body(&self.peer(), response))
    }

    /// Reads one of the JSON endpoints.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T, Fault> {
        let response = self.send(Method::GET, path, |request| request.query(query))?;
        let status = Some(response.status());
        serde_json::from_slice(&self.body(response)?)
            .map_err(|fault| Fault { status, text: self.unreadable(path, fault) })
    }

    /// Makes a call of the operator API, and leaves its answer unread.
    pub fn call(&self, kind: Type, arguments: Call) -> Result<reqwest::Response, Fault> {
        let call = Call { r#type: Some(kind.into()), ..arguments };
        self.send(Method::POST, "/api/v1", |request| with_message(request, &call))
    }

    /// Makes a call that has no arguments, and returns the `part` of its answer.
    pub fn ask<T: Default>(&self, kind: Type, part: impl FnOnce(Response) -> Option<T>) -> Result<T, Fault> {
        let response = self.call(kind, Call::default())?;
        let status = Some(response.status());
        let answer = self.decode(kind.as_str_name(), &self.body(response)?);
        Ok(part(answer.map_err(|text| Fault { status, text })?).unwrap_or_default())
    }

    /// Reads a message that it has sent.
    pub fn decode<M: Wire>(&self, what: &str, bytes: &[u8]) -> Result<M, String> {
        let decoded = Encoding::Protobuf.decode_within(bytes, LARGEST_ANSWER);
        decoded.map(|decoded| decoded.message).map_err(|fault| self.unreadable(what, fault))
    }

    /// The complaint about an answer that is not what it should be.
    pub fn unreadable(&self, what: &str, fault: impl ToString) -> String {
        format!("{} sends a {what} that cannot be read: {}", self.peer(), printable(&fault.to_string(), 200))
    }
}

/// Puts a call into a request, and asks for an answer in the same encoding.
fn with_message(request: RequestBuilder, call: &impl Wire) -> RequestBuilder {
    let media_type = Encoding::Protobuf.media_type();
    request.header("Content-Type", media_type).header("Accept", media_type).body(Encoding::Protobuf.encode(call))
}

/// Repeats a request while a daemon restarts or a leader is elected.
pub fn patiently<T>(mut request: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let start = Instant::now();
    loop {
        match request() {
            Err(fault) if fault.may_pass() && start.elapsed() < PATIENCE => sleep(POLL),
            outcome => return outcome,
        }
    }
}

/// Polls until the probe gives something.
pub fn wait_for<T>(mut probe: impl FnMut() -> Result<Option<T>, Fault>) -> Result<T, Fault> {
    loop {
        match patiently(&mut probe)? {
            Some(found) => return Ok(found),
            None => sleep(POLL),
        }
    }
}
