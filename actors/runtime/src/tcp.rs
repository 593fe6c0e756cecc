//! How the server and the link set up, read and close a TCP connection.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// How long a peer that holds up memory or a close may go without progress.
pub(crate) const STALL: Duration = Duration::from_secs(5);
const LONGEST_LINGER: Duration = Duration::from_secs(30);

/// Turns Nagle's delay off, and finds a peer that vanished within two minutes.
/// Setting an option fails only on a dead socket, which the next read reports.
pub(crate) fn tune(stream: &TcpStream) {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(stream).set_tcp_keepalive(&probes.with_retries(6));
}

/// Keeps the kernel from hiding megabytes of backlog, behind which a slow reader would look like a stalled one.
pub(crate) fn shorten_backlog(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_tcp_notsent_lowat(256 * 1024);
}

/// Makes the close of `stream` a reset, which also frees what the kernel has queued.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Appends what has arrived to `input` and returns its size, 0 at the end.
/// It reads through the stack, so that an idle connection needs no buffer.
pub(crate) fn poll_fill(
    stream: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    input: &mut BytesMut,
) -> Poll<io::Result<usize>> {
    if input.is_empty() {
        *input = BytesMut::new();
    }
    let mut space = [const { MaybeUninit::uninit() }; 32 * 1024];
    let mut space = ReadBuf::uninit(&mut space);
    ready!(Pin::new(stream).poll_read(cx, &mut space))?;
    input.extend_from_slice(space.filled());
    Poll::Ready(Ok(space.filled().len()))
}

/// Closes once the peer has stopped sending. Closing on unread input is a reset, which can destroy our last words.
pub(crate) async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = timeout(LONGEST_LINGER, async {
        let _ = stream.shutdown().await;
        let mut discard = |cx: &mut Context<'_>| poll_fill(&mut stream, cx, &mut BytesMut::new());
        while let Ok(Ok(1..)) = timeout(STALL, std::future::poll_fn(&mut discard)).await {}
    })
    .await;
}
