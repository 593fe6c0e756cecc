//! Requests to the leading master.

use std::{
    cell::{Cell, RefCell},
    thread::sleep,
    time::{Duration, Instant},
};

use mesolith_detector::Detector;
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

impl Master {
    pub fn new(detector: Detector) -> Result<Self, String> {
        Ok(Self { detector, client: Client::new()?, leader: None.into(), is_absent: None.into() })
    }

    /// The leader's `host:port` once it has answered, and before that what the user gave.
    pub fn address(&self) -> String {
        self.leader.borrow().as_ref().map_or_else(|| self.detector.to_string(), |leader| leader.address.clone())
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
            let request = complete(self.client.http.request(method, format!("http://{address}{path}")));
            let response = self.wait(client::send(&self.peer(), request))?;
            let answered = response.url().authority();
            if !answered.eq_ignore_ascii_case(&address) {
                self.leader.replace(Some(Leader { address: answered.into(), is_hearsay: true }));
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
pub fn with_message(request: RequestBuilder, call: &impl Wire) -> RequestBuilder {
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
