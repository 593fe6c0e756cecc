//! The way of a call to the master or agent, and of its verdict back.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use mesolith_wire::Wire;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use crate::{
    Error,
    http::{Endpoint, Pipeline, Reply},
};

/// The answer of the master or agent to a call, as a future.
///
/// The call is on its way whether or not this is awaited. If it is dropped, a refusal is logged through `tracing`.
/// `Ok` means that the call was taken; what becomes of a task arrives as an [`Event`](crate::Event).
#[derive(Debug)]
pub struct Verdict(oneshot::Receiver<Result<(), Error>>);

impl Verdict {
    pub(crate) fn known(verdict: Result<(), Error>) -> Self {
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

/// What the calls of one subscription share.
#[derive(Debug)]
pub(crate) struct Line {
    endpoint: Endpoint,
    pipeline: Pipeline,
    /// Takes the reason why the subscription should be made anew.
    broken: mpsc::Sender<String>,
}

impl Line {
    /// Also returns where a lost call is reported, and the task that carries the calls.
    pub fn open(endpoint: Endpoint, stream_id: &str) -> (Self, mpsc::Receiver<String>, JoinHandle<()>) {
        let ((pipeline, task), (broken, reasons)) = (Pipeline::open(&endpoint.peer), mpsc::channel(1));
        (Self { endpoint: endpoint.with_header("Mesos-Stream-Id", stream_id), pipeline, broken }, reasons, task)
    }

    /// `review` sees the verdict before the caller does, whether or not that waits for it.
    pub fn send(
        &self,
        name: &'static str,
        call: &impl Wire,
        review: impl FnOnce(Result<(), Error>) -> Result<(), Error> + Send + 'static,
    ) -> Verdict {
        let (sender, receiver) = oneshot::channel();
        let (address, broken) = (self.endpoint.peer.address.clone(), self.broken.clone());
        self.pipeline.send(self.endpoint.post(call), move |answer| {
            let verdict = review(Reply::judge(answer, &address, name).map(drop));
            // A lost call could leave offers with a scheduler that has forgotten them. A new subscription voids them.
            if let Err(error) = &verdict
                && error.needs_subscription()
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
