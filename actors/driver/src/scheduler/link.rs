//! A scheduler's subscription, as its calls see it.

use crate::{
    Error, Verdict,
    line::Line,
    v1::{self, scheduler::Call},
};

/// Whether calls can be made.
#[derive(Debug)]
pub(super) enum State {
    Subscribed(Link),
    Disconnected,
    Stopped,
}

#[derive(Debug)]
pub(super) struct Link {
    pub framework_id: v1::FrameworkId,
    pub line: Line,
}

impl Link {
    pub fn call(&self, call: Call) -> Verdict {
        self.call_then(call, |verdict| verdict)
    }

    /// See [`Line::send`].
    pub fn call_then(
        &self,
        mut call: Call,
        review: impl FnOnce(Result<(), Error>) -> Result<(), Error> + Send + 'static,
    ) -> Verdict {
        call.framework_id = Some(self.framework_id.clone());
        self.line.send(call.r#type().as_str_name(), &call, review)
    }
}
