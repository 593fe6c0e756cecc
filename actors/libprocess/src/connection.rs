//! The socket behind a peer: it dials, writes what is queued, and throws the responses away.

use std::{net::SocketAddr, pin::pin, time::Duration};

use mesolith_model::quoted;
use mesolith_tls::{Client, Stream};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{
    Break,
    peer::{Outbox, STALL},
};

/// How long a connection may take to come about.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) async fn run(address: SocketAddr, tls: Option<&Client>, outbox: &Outbox) {
    let stream = match dial(address, tls).await {
        Ok(stream) => stream,
        Err(cause) => return outbox.end(Break::Unreachable(cause)),
    };
    outbox.note_connected();
    let (reader, mut writer) = tokio::io::split(stream);
    let mut responses = pin!(discard(reader));
    let written = tokio::select! {
        biased;
        cause = &mut responses => Err(cause),
        written = write(&mut writer, outbox) => written,
        cause = outbox.ended() => Err(cause),
    };
    match written {
        Err(cause) => outbox.end(cause),
        // A close on unread responses is a reset, which can destroy the last messages.
        Ok(()) => _ = timeout(STALL, futures::future::join(writer.shutdown(), responses)).await,
    }
}

/// A driver sends no heartbeats, so only TCP's probes find one that has vanished.
async fn dial(address: SocketAddr, tls: Option<&Client>) -> Result<Stream, String> {
    let late = |_| format!("it did not answer within {} s", PATIENCE.as_secs());
    let socket = timeout(PATIENCE, TcpStream::connect(address)).await.map_err(late)?;
    let stream = match (socket.map_err(|error| error.to_string())?, tls) {
        (socket, None) => socket.into(),
        (socket, Some(tls)) => {
            let host = address.ip().to_canonical().to_string();
            tls.secure(socket, &host).await.map_err(|error| format!("TLS is on, and {error}"))?
        }
    };
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
    _ = SockRef::from(stream.tcp()).set_tcp_keepalive(&probes.with_retries(6));
    _ = SockRef::from(stream.tcp()).set_tcp_notsent_lowat(256 << 10);
    _ = stream.tcp().set_nodelay(true);
    Ok(stream)
}

async fn write(socket: &mut (impl AsyncWrite + Unpin), outbox: &Outbox) -> Result<(), Break> {
    while let Some(bytes) = outbox.take().await {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let Ok(count @ 1..) = patiently(socket.write(rest), outbox).await? else { return Err(Break::Closed) };
            rest = &rest[count..];
            outbox.note_written(count);
        }
        patiently(socket.flush(), outbox).await?.map_err(|_| Break::Closed)?;
    }
    Ok(())
}

/// Waits for as long as somebody holds the peer.
async fn patiently<T>(work: impl Future<Output = T>, outbox: &Outbox) -> Result<T, Break> {
    let mut work = pin!(work);
    loop {
        match timeout(STALL, &mut work).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) if outbox.is_abandoned() => return Err(Break::Behind),
            Err(_) => {}
        }
    }
}

/// Reads to the end. Only the first response is looked at, and some drivers send none.
async fn discard(mut socket: impl AsyncRead + Unpin) -> Break {
    let mut start = [0; "HTTP/1.1 202".len()];
    if socket.read_exact(&mut start).await.is_err() {
        return Break::Closed;
    }
    if !(start.starts_with(b"HTTP/1.") && start[9] == b'2') {
        return Break::Stranger(format!("it answers {}", quoted(&String::from_utf8_lossy(&start))));
    }
    let mut space = [0; 1024];
    while let Ok(1..) = socket.read(&mut space).await {}
    Break::Closed
}
