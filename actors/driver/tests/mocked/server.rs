//! An HTTP server that hands each request to the test.

use std::time::Duration;

use mesolith_tls::{Settings, Stream};
use mesolith_wire::{Encoding, Wire, recordio};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpSocket,
    sync::mpsc,
};

/// Fails the test in place of hanging.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("it never happened")
}

/// A port that refuses connections until it is given to [`Server::on`].
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

pub struct Server {
    pub address: String,
    requests: mpsc::UnboundedReceiver<Request>,
}

pub struct Request {
    pub head: String,
    body: Vec<u8>,
    /// Empty bytes close the connection.
    output: mpsc::UnboundedSender<Vec<u8>>,
}

impl Server {
    pub fn start() -> Self {
        Self::on(closed_port().0)
    }

    pub fn with_tls(settings: &Settings) -> Self {
        Self::listen(closed_port().0, Some(mesolith_tls::Server::new(settings).unwrap()))
    }

    pub fn on(socket: TcpSocket) -> Self {
        Self::listen(socket, None)
    }

    fn listen(socket: TcpSocket, tls: Option<mesolith_tls::Server>) -> Self {
        let (listener, (sender, requests)) = (socket.listen(64).unwrap(), mpsc::unbounded_channel());
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = match &tls {
                    Some(tls) => tls.accept(stream).await.ok(),
                    None => Some(stream.into()),
                };
                stream.map(|stream| tokio::spawn(serve(stream, sender.clone())));
            }
        });
        Self { address, requests }
    }

    pub async fn next(&mut self) -> Request {
        soon(self.requests.recv()).await.unwrap()
    }

    /// Answers the next request with 202, and returns its call.
    pub async fn accept<M: Wire>(&mut self) -> M {
        let request = self.next().await;
        request.reply(202, "", "");
        request.call()
    }

    pub async fn stays_quiet(&mut self) -> bool {
        tokio::time::timeout(Duration::from_millis(100), self.requests.recv()).await.is_err()
    }
}

async fn serve(stream: Stream, requests: mpsc::UnboundedSender<Request>) -> std::io::Result<()> {
    let (reader, mut writer) = tokio::io::split(stream);
    let (mut reader, (output, mut queue)) = (BufReader::new(reader), mpsc::unbounded_channel::<Vec<u8>>());
    tokio::spawn(async move {
        while let Some(bytes) = queue.recv().await.filter(|bytes| !bytes.is_empty()) {
            let _ = writer.write_all(&bytes).await;
            let _ = writer.flush().await;
        }
        let _ = writer.shutdown().await;
    });
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
        let mut body = vec![0; length.map_or(0, |text| text.parse().unwrap())];
        reader.read_exact(&mut body).await?;
        let _ = requests.send(Request { head, body, output: output.clone() });
    }
}

impl Request {
    pub fn call<M: Wire>(&self) -> M {
        Encoding::Protobuf.decode(&self.body).unwrap().message
    }

    /// Each of the `headers` ends in CRLF.
    pub fn reply(&self, status: u16, headers: &str, body: impl AsRef<[u8]>) {
        let head = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
        self.write([head.as_bytes(), body.as_ref()].concat());
    }

    pub fn open_stream(&self, id: &str) {
        let headers = "Content-Type: application/x-protobuf\r\nTransfer-Encoding: chunked";
        self.write(format!("HTTP/1.1 200 OK\r\nmesos-stream-id: {id}\r\n{headers}\r\n\r\n").into());
    }

    pub fn send(&self, event: &impl Wire) {
        let record = recordio::frame(&Encoding::Protobuf.encode(event));
        self.write([format!("{:x}\r\n", record.len()).as_bytes(), &record, b"\r\n"].concat());
    }

    pub fn close(&self) {
        self.write(Vec::new());
    }

    fn write(&self, bytes: Vec<u8>) {
        let _ = self.output.send(bytes);
    }
}

/// A message from Mesos's JSON.
pub fn message<M: Wire>(json: serde_json::Value) -> M {
    let decoded = Encoding::Json.decode(json.to_string().as_bytes()).unwrap();
    assert!(decoded.ignored.is_empty(), "{json}");
    decoded.message
}
