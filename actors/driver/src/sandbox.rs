//! Reads files in sandboxes, through an agent's `/files/read`.

use std::{borrow::Cow, fmt::Write, io};

use base64::{Engine, engine::general_purpose::STANDARD};
use mesolith_model::Invalid;
use serde::Deserialize;

use crate::{
    Error,
    http::{Pipeline, Reply},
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
#[derive(Clone, Debug)]
pub struct AgentFiles {
    address: String,
    framework_id: String,
    pipeline: Pipeline,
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
    pub fn of(offer: &v1::Offer) -> Result<Self, Error> {
        let missing = || Invalid(format!("the offer from {} has no 'url'", offer.hostname));
        let v1::Address { hostname, ip, port } = &offer.url.as_ref().ok_or_else(missing)?.address;
        let host = ip.as_ref().or(hostname.as_ref()).unwrap_or(&offer.hostname);
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Ok(Self { pipeline: Pipeline::open(&address).0, framework_id: offer.framework_id.value.clone(), address })
    }

    /// The sandbox of an executor, or of the command task with that id. Without a container id it is that of the
    /// latest start, which is the only one that Apache Mesos serves by these ids.
    pub fn sandbox(&self, executor_id: &str, container_id: Option<&str>) -> Sandbox {
        let run = container_id.unwrap_or("latest");
        let path = format!("/frameworks/{}/executors/{executor_id}/runs/{run}", self.framework_id);
        Sandbox { agent: self.clone(), path }
    }
}

impl Sandbox {
    /// Up to `length` bytes of a file from `offset`, or `None` while there is no such file. The agent may give fewer
    /// than there are; only an empty answer means the end.
    pub async fn read(&self, file: &str, offset: u64, length: usize) -> Result<Option<Vec<u8>>, Error> {
        let AgentFiles { address, pipeline, .. } = &self.agent;
        let path = escape(&format!("{}/{file}", self.path));
        let query = format!("path={path}&offset={offset}&length={length}&encoding=base64");
        let request = format!("GET /files/read?{query} HTTP/1.1\r\nHost: {address}\r\n\r\n");
        match Reply::judge(pipeline.ask(request.into_bytes()).await, address, "/files/read") {
            Ok(reply) => {
                decode(&reply.body).map(Some).map_err(|cause| Error::Unanswered { address: address.clone(), cause })
            }
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            Err(error) => Err(error),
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
