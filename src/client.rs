//! The HTTP requests of a subcommand to a daemon.

use std::{error::Error, time::Duration};

use mesolith_detector::CONNECT_TIMEOUT;
use reqwest::{RequestBuilder, Response, StatusCode, header::LOCATION, redirect::Policy};
use tokio::runtime::Runtime;

use crate::terminal::printable;

/// Longer than a master may take to ask its agents, or to send a heartbeat.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 5;
const LONGEST_REASON: usize = 4096;
/// The most memory that one answer may take.
pub const LARGEST_ANSWER: usize = 2 << 30;

/// Why a request failed. It names the peer, and never the URL, which may hold a secret.
#[derive(Debug)]
pub struct Fault {
    /// `None` if no whole answer came.
    pub status: Option<StatusCode>,
    pub text: String,
}

impl Fault {
    /// Whether the same request may succeed in a while.
    pub fn may_pass(&self) -> bool {
        let passing = [StatusCode::TEMPORARY_REDIRECT, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT];
        self.status.is_none_or(|status| passing.contains(&status))
    }

    fn unanswered(peer: &str, error: reqwest::Error) -> Self {
        let port = error.url().and_then(reqwest::Url::port_or_known_default);
        let tried = error.url().and_then(|url| Some(format!("{}:{}", url.host_str()?, port?)));
        let peer = match tried.filter(|tried| !peer.to_lowercase().contains(tried)) {
            Some(tried) => format!("{peer} (tried {tried})"),
            None => peer.into(),
        };
        let error = error.without_url();
        let cause = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source()).last().unwrap_or(&error);
        let failure = if error.is_connect() { "cannot reach" } else { "no whole answer from" };
        Self { status: None, text: format!("{failure} {peer}: {cause}") }
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.text
    }
}

/// It keeps its connections.
pub struct Client {
    pub http: reqwest::Client,
    /// Taken only by `drop`.
    runtime: Option<Runtime>,
}

impl Client {
    pub fn new() -> Result<Self, String> {
        let http = builder().read_timeout(PATIENCE).build();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            http: http.map_err(|error| format!("cannot start: {error}"))?,
            runtime: Some(runtime.map_err(|error| format!("cannot start: {error}"))?),
        })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("it is there until the end").block_on(work)
    }
}

impl Drop for Client {
    /// Dropping the runtime would wait for blocking work, such as the lookup of a name.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Daemons speak plain HTTP and are reached directly, so a client needs neither certificates nor a proxy.
pub fn builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT)
}

/// The head of a success.
pub async fn send(peer: &str, request: RequestBuilder) -> Result<Response, Fault> {
    let response = follow_redirects(request).await.map_err(|error| Fault::unanswered(peer, error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let reason = read(peer, response, LONGEST_REASON).await?;
    let reason = printable(String::from_utf8_lossy(&reason).trim(), 500);
    Err(Fault { status: Some(status), text: format!("{peer} answers {status}: {reason}") })
}

/// If reqwest followed them itself, its error would name the first address, and not the one that failed.
async fn follow_redirects(request: RequestBuilder) -> reqwest::Result<Response> {
    let (http, request) = request.build_split();
    let (mut request, mut redirects) = (request?, 0..MOST_REDIRECTS);
    loop {
        let again = request.try_clone();
        let response = http.execute(request).await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status() == StatusCode::TEMPORARY_REDIRECT);
        let target = location.and_then(|location| response.url().join(location.to_str().ok()?).ok());
        let (Some(again), Some(target), Some(_)) = (again, target, redirects.next()) else { return Ok(response) };
        request = again;
        *request.url_mut() = target;
    }
}

/// A whole body.
pub async fn body(peer: &str, response: Response) -> Result<Vec<u8>, Fault> {
    let status = Some(response.status());
    match read(peer, response, LARGEST_ANSWER).await? {
        body if body.len() > LARGEST_ANSWER => Err(Fault { status, text: format!("{peer} sends more than 2 GB") }),
        body => Ok(body),
    }
}

/// Stops once it has more than `enough` bytes.
async fn read(peer: &str, mut response: Response, enough: usize) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while body.len() <= enough && piece(peer, &mut response, |piece| body.extend_from_slice(piece)).await? {}
    Ok(body)
}

/// Hands over the next piece of a body. Returns false at its end.
pub async fn piece(peer: &str, response: &mut Response, take: impl FnOnce(&[u8])) -> Result<bool, Fault> {
    let piece = response.chunk().await.map_err(|error| Fault::unanswered(peer, error))?;
    Ok(piece.map(|piece| take(&piece)).is_some())
}
