//! A connection that is plain or encrypted.

use std::{
    fmt,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_rustls::TlsStream;

use crate::explain::explained;

/// A TCP connection, with or without TLS.
///
/// **Flush after writing**: with TLS, a write may leave bytes behind when the socket is full. A peer that closes
/// without TLS's farewell, as most do, reads as a plain end, so the protocol above must mark where its messages end.
pub struct Stream(Kind);

enum Kind {
    Plain(TcpStream),
    Tls(Box<Session>),
}

struct Session {
    stream: TlsStream<TcpStream>,
    /// What ended a read that had brought bytes already.
    failure: Option<io::Error>,
}

impl Stream {
    pub(crate) fn encrypted(stream: TlsStream<TcpStream>) -> Self {
        Self(Kind::Tls(Box::new(Session { stream, failure: None })))
    }

    /// Whether it is encrypted.
    pub fn is_tls(&self) -> bool {
        matches!(self.0, Kind::Tls(_))
    }

    /// The socket, for its addresses and options.
    pub fn tcp(&self) -> &TcpStream {
        match &self.0 {
            Kind::Plain(socket) => socket,
            Kind::Tls(session) => session.stream.get_ref().0,
        }
    }

    /// Whether written bytes still wait for room in the socket.
    #[inline]
    pub fn needs_flush(&self) -> bool {
        matches!(&self.0, Kind::Tls(session) if session.stream.get_ref().1.wants_write())
    }
}

impl From<TcpStream> for Stream {
    fn from(socket: TcpStream) -> Self {
        Self(Kind::Plain(socket))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple(if self.is_tls() { "Tls" } else { "Plain" }).field(self.tcp()).finish()
    }
}

impl Session {
    /// Takes all records that have arrived, as a plain read would: callers work in batches of what one read brings.
    fn poll_read(&mut self, cx: &mut Context<'_>, space: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let start = space.filled().len();
        while self.failure.is_none() && space.remaining() > 0 {
            let before = space.filled().len();
            match Pin::new(&mut self.stream).poll_read(cx, space) {
                Poll::Pending if before == start => return Poll::Pending,
                Poll::Ready(Ok(())) if space.filled().len() > before => {}
                Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => self.failure = Some(error),
                _ => break,
            }
        }
        Poll::Ready(self.failure.take_if(|_| space.filled().len() == start).map(explained).map_or(Ok(()), Err))
    }
}

/// Calls the same method of either kind of stream.
macro_rules! either {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match &mut $stream.get_mut().0 {
            Kind::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Kind::Tls(session) => Pin::new(&mut session.stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, space: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match &mut self.get_mut().0 {
            Kind::Plain(socket) => Pin::new(socket).poll_read(cx, space),
            Kind::Tls(session) => session.poll_read(cx, space),
        }
    }
}

impl AsyncWrite for Stream {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self.poll_write(cx, bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, all: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        either!(self.poll_write_vectored(cx, all))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_shutdown(cx))
    }
}
