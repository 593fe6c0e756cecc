//! Holds calls back to the rate of their principal.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed};

use actix_web::http::StatusCode;
use mesolith_model::scheduler::Call;
use mesolith_runtime::{
    Clock,
    http::{Outcome, Refusal},
};
use mesolith_wire::v1::scheduler::{Event, event};
use tokio::sync::{Notify, oneshot};

use super::{
    Gate,
    pace::{Arrival, Pace},
};
use crate::{actor::Input, rate_limits::Rate};

/// What a waiting call takes beside its content.
const OVERHEAD: usize = 256;

pub(in crate::http) struct Limiter {
    clock: Clock,
    /// How many bytes of calls that have been answered may wait.
    max_bytes: usize,
    pace: Mutex<Pace<(Arc<Gate>, Input)>>,
    queued: Notify,
    runner: std::sync::Once,
}

impl Limiter {
    pub(super) fn new(rate: Rate, max_bytes: usize) -> Arc<Self> {
        let (pace, runner) = (Mutex::new(Pace::new(rate)), std::sync::Once::new());
        Arc::new(Self { clock: Clock::new(), max_bytes, pace, queued: Notify::new(), runner })
    }

    /// Has a call of `size` bytes carried out in its turn. Where a capacity bounds the queue, one that must wait is
    /// accepted at once. Otherwise its caller waits with it.
    pub async fn call(
        self: &Arc<Self>,
        gate: Arc<Gate>,
        framework: String,
        call: Call,
        size: usize,
    ) -> Result<Outcome, Refusal> {
        gate.count_received(1);
        let (kind, (verdict, answer)) = (call.kind(), oneshot::channel());
        // Their answers say that they have been stored.
        let needs_verdict = matches!(call, Call::UpdateFramework(_) | Call::Teardown);
        let input = Input::Call { framework, stream: Some(gate.stream), call, verdict };
        let admitted = self.admit(&gate, input, size + OVERHEAD);
        let was_overflowing = gate.overflows.swap(admitted.is_err(), Relaxed);
        let may_answer = admitted.map_err(|capacity| {
            let message = format!("Message {} dropped: capacity({capacity}) exceeded", kind.as_str_name());
            if !was_overflowing {
                report(&gate, &message);
            }
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, format!("{message} (--rate_limits)"))
        })?;
        drop(gate);
        if may_answer && !needs_verdict { Ok(Ok(None)) } else { answer.await.map_err(Refusal::stopping) }
    }

    /// Returns whether the call may be answered before its turn, or the capacity that it exceeds.
    fn admit(self: &Arc<Self>, gate: &Arc<Gate>, input: Input, size: usize) -> Result<bool, u64> {
        let mut pace = self.lock();
        match pace.arrive((gate.clone(), input), size, self.clock.now()) {
            Arrival::Free(call) => {
                hand_over(call);
                Ok(false)
            }
            Arrival::Queued => {
                self.runner.call_once(|| _ = actix::spawn(self.clone().run()));
                self.queued.notify_one();
                Ok(pace.is_within(self.max_bytes))
            }
            Arrival::Dropped(capacity) => Err(capacity),
        }
    }

    /// Ends with its HTTP worker.
    async fn run(self: Arc<Self>) {
        loop {
            let next_turn = {
                // The lock keeps a call that arrives meanwhile from overtaking these.
                let (mut pace, now) = (self.lock(), self.clock.now());
                std::iter::from_fn(|| pace.release(now)).for_each(hand_over);
                pace.next_turn()
            };
            match next_turn {
                Some(time) => tokio::time::sleep(time.since(self.clock.now())).await,
                None => self.queued.notified().await,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Pace<(Arc<Gate>, Input)>> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hand_over((gate, input): (Arc<Gate>, Input)) {
    gate.count_processed(1);
    gate.master.do_send(input);
}

fn report(gate: &Gate, message: &str) {
    tracing::warn!(principal = gate.principal, "{message} (--rate_limits)");
    let error = Some(event::Error { message: message.into() });
    let event = Event { r#type: Some(event::Type::Error.into()), error, ..Event::default() };
    gate.master.do_send(Input::Event(gate.stream, event.into()));
}
