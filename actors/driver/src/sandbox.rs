//! Reads files in sandboxes, through an agent's `/files/read`.

use std::{
    borrow::Cow,
    fmt::{self, Write},
    io,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use mesolith_model::Invalid;
use serde::Deserialize;

use crate::{
    Access, Error, TRUSTED_HOSTS_VARIABLE,
    http::{Peer, Pipeline, Reply},
    v1,
};

/// A connection to one agent, which the readers of all its sandboxes share.
///
/// ```no_run
/// # async fn show(offer: mesolith_driver::v1::Offer) -> Result<(), mesolith_driver::Error> {
/// let sandbox = mesolith_driver::AgentFiles::of(&offer)?.sandbox("my-task", None);
/// let start = sandbox.read("stdout", 0, 4096).await?.unwrap_or_default();
/// println!("{}", String::from_utf8_lossy(&start));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct AgentFiles {
    address: String,
    framework_id: String,
    pipeline: Pipeline,
    authorization: Option<String>,
    /// What to do about a 401.
    advice: String,
}

/// The sandbox of a command task or an executor.
#[derive(Clone, Debug)]
pub struct Sandbox {
    agent: AgentFiles,
    path: String,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    /// Bytes, since Mesos puts a file's into the string whether or not they are UTF-8.
    #[serde(borrow)]
    data: Cow<'a, [u8]>,
    encoding: Option<String>,
}

impl AgentFiles {
    /// The files of the agent that an offer is from. Call it within a tokio runtime; it connects at the first read.
    /// It uses the [`Access`] of the environment.
    pub fn of(offer: &v1::Offer) -> Result<Self, Error> {
        Self::with_access(offer, &Access::from_env()?)
    }

    /// Like [`of`](Self::of), with an access such as a [scheduler's](crate::SchedulerDriver::access). It speaks TLS
    /// if either that or the offer does. Without TLS, the credential goes only to [trusted hosts](Access::trusted_hosts).
    pub fn with_access(offer: &v1::Offer, access: &Access) -> Result<Self, Error> {
        let missing = || Invalid(format!("the offer from {} has no 'url'", offer.hostname));
        let v1::Url { scheme, address: v1::Address { hostname, ip, port }, .. } =
            offer.url.as_ref().ok_or_else(missing)?;
        let at = |host: &str| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let name = hostname.as_ref().unwrap_or(&offer.hostname);
        let (either, access) =
            ([at(ip.as_ref().unwrap_or(name)), at(name)], access.clone().over_https_if(scheme == "https")?);
        let (peer, is_trusted) = route(either, &access);
        let advice = match access.credential {
            Some(_) if !is_trusted => format!(
                "it is not sent the credential, since nothing shows who it is: use TLS, or list its host in {TRUSTED_HOSTS_VARIABLE}"
            ),
            _ => access.advice(),
        };
        Ok(Self {
            pipeline: Pipeline::open(&peer).0,
            address: peer.address,
            framework_id: offer.framework_id.value.clone(),
            authorization: access.authorization().filter(|_| is_trusted),
            advice,
        })
    }

    /// The sandbox of an executor, or of the command task with that id. Without a container id it is that of the
    /// latest start, which is the only one that Apache Mesos serves by these ids.
    pub fn sandbox(&self, executor_id: &str, container_id: Option<&str>) -> Sandbox {
        let run = container_id.unwrap_or("latest");
        let path = format!("/frameworks/{}/executors/{executor_id}/runs/{run}", self.framework_id);
        Sandbox { agent: self.clone(), path }
    }
}

impl fmt::Debug for AgentFiles {
    /// Leaves out the credential.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentFiles").field(&self.address).field(&self.framework_id).finish()
    }
}

/// The way to an agent, and whether a credential may take it. Whoever registers an agent chooses both of its
/// addresses, so the one that is trusted must be the one that is dialled.
fn route([by_ip, by_name]: [String; 2], access: &Access) -> (Peer, bool) {
    let tls = access.tls.clone();
    if access.credential.is_none() || access.verifies() {
        return (Peer { address: by_ip, alias: Some(by_name), tls }, true);
    }
    let trusted = [&by_ip, &by_name].into_iter().find(|address| access.trusted_hosts.has(address));
    (Peer::new(trusted.unwrap_or(&by_ip), tls), trusted.is_some())
}

impl Sandbox {
    /// Up to `length` bytes of a file from `offset`, or `None` while there is no such file. The agent may give fewer
    /// than there are; only an empty answer means the end.
    pub async fn read(&self, file: &str, offset: u64, length: usize) -> Result<Option<Vec<u8>>, Error> {
        let AgentFiles { address, pipeline, authorization, advice, .. } = &self.agent;
        let path = escape(&format!("{}/{file}", self.path));
        let query = format!("path={path}&offset={offset}&length={length}&encoding=base64");
        let signature = String::from_iter(authorization.iter().map(|value| format!("Authorization: {value}\r\n")));
        let request = format!("GET /files/read?{query} HTTP/1.1\r\nHost: {address}\r\n{signature}\r\n");
        match Reply::judge(pipeline.ask(request.into_bytes()).await, address, "/files/read") {
            Ok(reply) => {
                decode(&reply.body).map(Some).map_err(|cause| Error::Unanswered { address: address.clone(), cause })
            }
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            Err(error) => Err(error.advised(|| advice.clone())),
        }
    }
}

fn decode(body: &[u8]) -> io::Result<Vec<u8>> {
    let chunk: Chunk = serde_json::from_slice(body)?;
    match chunk.encoding.as_deref() {
        Some("base64") => STANDARD.decode(&chunk.data).map_err(io::Error::other),
        _ => Ok(chunk.data.into_owned()),
    }
}

fn escape(path: &str) -> String {
    path.bytes().fold(String::new(), |mut text, byte| {
        let plain = byte.is_ascii_alphanumeric() || b"/-._".contains(&byte);
        let _ = if plain { text.write_char(byte.into()) } else { write!(text, "%{byte:02X}") };
        text
    })
}
