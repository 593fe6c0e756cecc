//! A hook that is an HTTP endpoint.

use std::{
    error::Error,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use reqwest::{Client, Url, header::CONTENT_TYPE, redirect};
use rustls::ClientConfig;

use crate::{
    Context, Hook, Parameters, Stop, Subject, Verdict,
    protocol::{Envelope, LONGEST_REPLY, Requests, too_long},
};

/// Shorter than common servers keep a connection, so that no request meets one that is just being closed.
const IDLE_TIME: Duration = Duration::from_millis(1500);

pub struct Webhook {
    tls: Option<mesolith_tls::Client>,
    /// With the configuration of TLS that it was made from.
    client: Mutex<(Client, Option<Arc<ClientConfig>>)>,
    url: Url,
    requests: Requests,
}

impl Webhook {
    /// Without `tls`, HTTPS trusts the machine's authorities.
    pub fn new(url: &Url, parameters: &Parameters, tls: Option<mesolith_tls::Client>) -> Result<Self, String> {
        let usual = || (url.scheme() == "https").then(|| mesolith_tls::Client::new(&Default::default()));
        let tls = tls.map(Ok).or_else(usual).transpose().map_err(|error| error.to_string())?;
        let config = tls.as_ref().map(mesolith_tls::Client::current);
        let client = Mutex::new((build(config.as_deref())?, config));
        Ok(Self { tls, client, url: url.clone(), requests: Requests::new(parameters) })
    }

    /// It is made anew after the certificates have been reloaded.
    fn client(&self) -> Result<Client, String> {
        let mut made = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let config = self.tls.as_ref().map(mesolith_tls::Client::current);
        if config.as_ref().map(Arc::as_ptr) != made.1.as_ref().map(Arc::as_ptr) {
            *made = (build(config.as_deref())?, config);
        }
        Ok(made.0.clone())
    }

    async fn post(&self, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let request = self.client()?.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
        let mut response = request.send().await.map_err(describe)?;
        if !response.status().is_success() {
            return Err(format!("the webhook answered {}", response.status()));
        }
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            if reply.len() + chunk.len() > LONGEST_REPLY {
                return Err(too_long());
            }
            reply.extend_from_slice(&chunk);
        }
        Ok(reply)
    }
}

impl Hook for Webhook {
    async fn call(&self, call: &Context, subject: &mut Subject) -> Verdict {
        let reply = self.post(self.requests.line(call, subject)).await.map_err(Stop::Fail)?;
        match Envelope::open(&reply) {
            Ok(reply) if reply.id == call.id => reply.apply(subject),
            Ok(reply) => Err(Stop::Fail(format!("bad reply: its id is {}, not {}", reply.id, call.id))),
            Err(fault) => Err(Stop::Fail(format!("bad reply: {fault}"))),
        }
    }
}

fn build(tls: Option<&ClientConfig>) -> Result<Client, String> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A request holds secrets, so it goes to this URL and nowhere else.
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
    let builder = builder.user_agent(concat!("mesolith/", env!("CARGO_PKG_VERSION"))).pool_idle_timeout(IDLE_TIME);
    let builder = match tls {
        Some(config) => builder.tls_backend_preconfigured(config.clone()),
        // Plain HTTP needs no root certificates, which a machine may lack.
        None => builder.tls_certs_only([]),
    };
    builder.http1_title_case_headers().build().map_err(describe)
}

/// The innermost cause, without the URL, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let cause = mesolith_tls::explain(&error).or_else(|| causes.last().map(ToString::to_string));
    format!("cannot reach the webhook: {}", cause.unwrap_or_default())
}
