//! A hook that is an HTTP endpoint.

use std::{error::Error, time::Duration};

use reqwest::{Client, Url, header::CONTENT_TYPE, redirect};

use crate::{
    Context, Hook, Parameters, Stop, Subject, Verdict,
    protocol::{Envelope, LONGEST_REPLY, Requests, too_long},
};

/// Shorter than common servers keep a connection, so that no request meets one that is just being closed.
const IDLE_TIME: Duration = Duration::from_millis(1500);

pub struct Webhook {
    client: Client,
    url: Url,
    requests: Requests,
}

impl Webhook {
    pub fn new(url: &Url, parameters: &Parameters) -> Result<Self, String> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A request holds secrets, so it goes to this URL and nowhere else.
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
        let builder = builder.user_agent(concat!("mesolith/", env!("CARGO_PKG_VERSION"))).pool_idle_timeout(IDLE_TIME);
        // Plain HTTP needs no root certificates, which a machine may lack.
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let client = builder.http1_title_case_headers().build().map_err(describe)?;
        Ok(Self { client, url: url.clone(), requests: Requests::new(parameters) })
    }

    async fn post(&self, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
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

/// The innermost cause, without the URL, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    format!("cannot reach the webhook: {}", causes.last().map(ToString::to_string).unwrap_or_default())
}
