//! The HTTP requests of a subcommand to a daemon.

use std::{error::Error, time::Duration};

use mesolith_detector::{CONNECT_TIMEOUT, Detector};
use mesolith_driver::{CREDENTIAL_VARIABLE, TRUSTED_HOSTS_VARIABLE, Tls};
use mesolith_model::quoted;
use reqwest::{
    RequestBuilder, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderValue, LOCATION},
    redirect::Policy,
};
use tokio::runtime::Runtime;

use crate::terminal::printable;

/// Longer than a master may take to ask its agents, or to send a heartbeat.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 5;
const LONGEST_REASON: usize = 4096;
/// Stands for a fault of TLS, which waiting does not mend. The number is nginx's.
const UNTRUSTED: u16 = 495;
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

    /// Whether a credential, a permission or a certificate is missing or wrong.
    pub fn is_denial(&self) -> bool {
        self.status.is_some_and(|status| [401, 403, UNTRUSTED].contains(&status.as_u16()))
    }

    fn unanswered(peer: &str, error: reqwest::Error) -> Self {
        let peer = match error.url().map(authority).filter(|tried| !peer.to_lowercase().contains(tried)) {
            Some(tried) => format!("{peer} (tried {tried})"),
            None => peer.into(),
        };
        let error = error.without_url();
        if let Some(cause) = mesolith_tls::explain(&error) {
            return Self { status: StatusCode::from_u16(UNTRUSTED).ok(), text: format!("cannot use {peer}: {cause}") };
        }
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
    pub fn new(tls: Option<&Tls>) -> Result<Self, String> {
        let http = builder(tls).read_timeout(PATIENCE).build();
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

/// Daemons are reached directly, so a client needs no proxy. Without `tls` it trusts no certificate.
pub fn builder(tls: Option<&Tls>) -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    match tls {
        Some(tls) => builder.tls_backend_preconfigured(tls.config()),
        None => builder.tls_certs_only([]),
    }
}

/// The URL of `path` on the daemon at `host:port`, which is spoken to as `target` says.
pub fn url(target: &Detector, address: &str, path: &str) -> String {
    format!("http{}://{address}{path}", if target.is_tls() { "s" } else { "" })
}

/// The `host:port` of a URL.
pub fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

/// The head of a success. The credential of `target` goes to each host on the way that it trusts.
pub async fn send(peer: &str, target: Option<&Detector>, request: RequestBuilder) -> Result<Response, Fault> {
    let response = follow_redirects(target, request).await.map_err(|error| Fault::unanswered(peer, error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let advice = target.and_then(|target| advice(target, &response)).unwrap_or_default();
    let reason = read(peer, response, LONGEST_REASON).await?;
    let reason = printable(String::from_utf8_lossy(&reason).trim(), 500);
    Err(Fault { status: Some(status), text: format!("{peer} answers {status}: {reason}{advice}") })
}

/// A line on what to do about a refusal.
fn advice(target: &Detector, response: &Response) -> Option<String> {
    let (address, principal) = (authority(response.url()), target.credential().map(|own| quoted(own.principal())));
    let give = format!("with --credential or {CREDENTIAL_VARIABLE}");
    Some(match (response.status().as_u16(), principal) {
        (401, None) => format!("\nName the file of a credential {give}."),
        (401, Some(_)) if !target.trusts(&address) => format!(
            "\nThe credential was not sent to {address}, since you have not named that host and no certificate shows \
             who it is. Use TLS, or list it in --trusted_hosts or {TRUSTED_HOSTS_VARIABLE}."
        ),
        (401, Some(principal)) => format!("\nIt does not know the principal {principal} with this secret."),
        (403, Some(_)) => format!("\nTo act as another principal, name its credential {give}."),
        (307, _) if target.is_tls() && location(response).is_some_and(|url| url.scheme() != "https") => {
            "\nA redirect from https to http is not followed.".into()
        }
        _ => return None,
    })
}

fn location(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status() == StatusCode::TEMPORARY_REDIRECT)?;
    response.url().join(location.to_str().ok()?).ok()
}

/// If reqwest followed them itself, its error would name the first address, and not the one that failed.
async fn follow_redirects(target: Option<&Detector>, request: RequestBuilder) -> reqwest::Result<Response> {
    let (http, request) = request.build_split();
    let (mut request, mut redirects) = (request?, 0..MOST_REDIRECTS);
    loop {
        let again = request.try_clone();
        let signature = target.and_then(|target| target.authorization(&authority(request.url())));
        if let Some(mut value) = signature.and_then(|text| HeaderValue::try_from(text).ok()) {
            value.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        let response = http.execute(request).await?;
        let next = location(&response).filter(|next| next.scheme() == "https" || response.url().scheme() != "https");
        let (Some(again), Some(next), Some(_)) = (again, next, redirects.next()) else { return Ok(response) };
        request = again;
        *request.url_mut() = next;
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
