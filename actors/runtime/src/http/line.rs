//! Tells a client's connections apart, for protocols in which a connection stands for its caller.

use std::sync::Arc;

use actix_web::HttpRequest;
use tokio::sync::watch;

use super::connection::Connection;

/// The connection that a request came on. It does not keep that open, and may go to any thread.
#[derive(Clone, Debug)]
pub struct Line(watch::Receiver<Keep>);

/// While there is one, its connection may be idle without taking one of its peer's places.
#[derive(Clone, Debug, Default)]
pub struct Keep(Arc<()>);

impl Keep {
    /// Whether there is one beside the connection's own.
    pub(super) fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Line {
    /// That of `request`. One that came through no socket is closed already.
    pub fn of(request: &HttpRequest) -> Self {
        request.conn_data::<Connection>().map_or_else(|| Self::stand_in().0, |connection| Self(connection.life()))
    }

    /// One without a socket, for tests. It is open until the second value is dropped.
    pub fn stand_in() -> (Self, impl Send + 'static) {
        let (life, line) = watch::channel(Keep::default());
        (Self(line), life)
    }

    /// Whether more requests may come on it.
    pub fn is_open(&self) -> bool {
        self.0.has_changed().is_ok()
    }

    /// For a connection whose loss its client would take for a disconnect.
    pub fn keep(&self) -> Keep {
        self.0.borrow().clone()
    }

    /// Resolves once it has closed, which is after its last request has been answered.
    pub async fn closed(mut self) {
        _ = self.0.changed().await;
    }
}

impl PartialEq for Line {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}
