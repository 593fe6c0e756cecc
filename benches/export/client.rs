//! The calls of an executor, over a client that is cheap enough to leave the processor to the agent.

use std::time::Duration;

use mesolith_wire::{
    Encoding,
    v1::{
        self,
        executor::{Call, call},
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::sleep,
};

use crate::{Result, cluster::Cluster};

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn open(address: &str) -> Result<Self> {
        Ok(Self(BufReader::new(mesolith_detector::dial(address).await?)))
    }

    /// Returns the status of the response, and the size of its body.
    pub async fn ask(&mut self, request: &[u8]) -> Result<(u16, u64)> {
        let (status, length) = self.begin(request).await?;
        if let Some(length) = length {
            return Ok((status, self.skip(length).await?));
        }
        let mut size = 0;
        loop {
            let chunk = u64::from_str_radix(&self.line().await?, 16)?;
            self.skip(chunk + 2).await?;
            size += chunk;
            if chunk == 0 {
                return Ok((status, size));
            }
        }
    }

    /// Sends a request, and reads the response's status and its `Content-Length`.
    async fn begin(&mut self, request: &[u8]) -> Result<(u16, Option<u64>)> {
        self.0.write_all(request).await?;
        let (status, mut length) = (self.line().await?.split(' ').nth(1).ok_or("no response")?.parse()?, None);
        while let Some((name, value)) = self.line().await?.split_once(": ") {
            if name == "Content-Length" {
                length = Some(value.parse()?);
            }
        }
        Ok((status, length))
    }

    async fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    async fn skip(&mut self, length: u64) -> Result<u64> {
        Ok(tokio::io::copy_buf(&mut (&mut self.0).take(length), &mut tokio::io::sink()).await?)
    }
}

/// Makes the calls of one of the cluster's executors.
pub struct Executor {
    blank: Call,
    _events: Connection,
}

impl Executor {
    /// Subscribes as soon as the agent knows the executor.
    pub async fn subscribe(cluster: &Cluster, number: usize) -> Result<Self> {
        let executor_id = v1::ExecutorId { value: number.to_string() };
        let blank = Call { executor_id, framework_id: cluster.framework.clone(), ..Default::default() };
        let call = Call { subscribe: Some(Default::default()), ..blank.clone() };
        let request = post(Encoding::Protobuf, call::Type::Subscribe, call);
        for _ in 0..1000 {
            let mut events = Connection::open(&cluster.agent.address).await?;
            if events.begin(&request).await?.0 == 200 {
                return Ok(Self { blank, _events: events });
            }
            sleep(Duration::from_millis(10)).await;
        }
        Err("the agent takes no subscription".into())
    }

    pub fn export(&self, encoding: Encoding, json: &str) -> Vec<u8> {
        let export = Some(call::Export { json: json.into(), task_id: None });
        post(encoding, call::Type::Export, Call { export, ..self.blank.clone() })
    }

    pub fn update(&self, uuid: &[u8]) -> Vec<u8> {
        let status = v1::TaskStatus {
            task_id: v1::TaskId { value: self.blank.executor_id.value.clone() },
            state: v1::TaskState::TaskRunning.into(),
            source: Some(v1::task_status::Source::Executor.into()),
            uuid: Some(uuid.into()),
            ..Default::default()
        };
        post(
            Encoding::Protobuf,
            call::Type::Update,
            Call { update: Some(call::Update { status }), ..self.blank.clone() },
        )
    }
}

fn post(encoding: Encoding, kind: call::Type, call: Call) -> Vec<u8> {
    let (body, media) = (encoding.encode(&Call { r#type: Some(kind.into()), ..call }), encoding.media_type());
    let head = format!("POST /api/v1/executor HTTP/1.1\r\nHost: agent\r\nContent-Type: {media}\r\n");
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat()
}
