//! The way of a call to the master, and of its verdict back.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::sync::{mpsc, oneshot};

use crate::{
    Error,
    http::{Endpoint, Pipeline, Reply},
    v1::{self, scheduler::Call},
};

/// The master's answer to a call, as a future.
///
/// The call is on its way whether or not this is awaited. If it is dropped, a refusal is logged through `tracing`.
/// `Ok` means that the master took the call; what becomes of a task arrives as an [`Event`](crate::Event).
#[derive(Debug)]
pub struct Verdict(oneshot::Receiver<Result<(), Error>>);

impl Verdict {
    pub(super) fn known(verdict: Result<(), Error>) -> Self {
        let (sender, receiver) = oneshot::channel();
        let _ = sender.send(verdict);
        Self(receiver)
    }
}

impl Future for Verdict {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|verdict| verdict.unwrap_or(Err(Error::Disconnected)))
    }
}

/// Whether calls can be made.
#[derive(Debug)]
pub(super) enum State {
    Subscribed(Link),
    Disconnected,
    Stopped,
}

/// What the calls of one subscription share.
#[derive(Debug)]
pub(super) struct Link {
    pub framework_id: v1::FrameworkId,
    pub endpoint: Endpoint,
    pub pipeline: Pipeline,
    /// Takes the reason why the subscription should be made anew.
    pub broken: mpsc::Sender<String>,
}

impl Link {
    pub fn call(&self, call: Call) -> Verdict {
        self.call_then(call, |verdict| verdict)
    }

    /// `review` sees the verdict before the caller does, whether or not that waits for it.
    pub fn call_then(
        &self,
        mut call: Call,
        review: impl FnOnce(Result<(), Error>) -> Result<(), Error> + Send + 'static,
    ) -> Verdict {
        call.framework_id = Some(self.framework_id.clone());
        let (sender, receiver) = oneshot::channel();
        let (name, address, broken) = (call.r#type().as_str_name(), self.endpoint.address.clone(), self.broken.clone());
        self.pipeline.send(self.endpoint.post(&call), move |answer| {
            let verdict = review(Reply::judge(answer, &address, name).map(drop));
            // A lost call could leave offers with a scheduler that has forgotten them. A new subscription voids them.
            if let Err(error) = &verdict
                && (error.is_temporary() || matches!(error, Error::Unanswered { .. }))
            {
                let _ = broken.try_send(error.to_string());
            } else if let (Err(error), true) = (&verdict, sender.is_closed()) {
                tracing::warn!("{error}");
            }
            let _ = sender.send(verdict);
        });
        Verdict(receiver)
    }
}
