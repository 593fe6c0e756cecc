//! The timers that end a connection whose peer sends too slowly, or is idle without a place.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use actix_web::http::StatusCode;
use tokio::time::{Sleep, sleep};

use super::Refusal;
use super::peers::{PeerBounds, Seat};

/// How much of a body must arrive within the server's patience. A whole head counts as that much.
const QUOTA: usize = 8 * 1024;

/// What a connection is doing, as far as its bounds care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// The daemon is at work on a request, or keeps the connection.
    Served,
    /// It waits for the rest of a request.
    Starved,
    /// It waits for anything else that is the peer's to do.
    Idle,
}

/// Why a connection must end.
pub(super) enum Verdict {
    Late(Refusal),
    Surplus,
}

pub(super) struct Vigil {
    pub seat: Seat,
    /// What has arrived since `deadline` was set.
    progress: usize,
    deadline: Option<Pin<Box<Sleep>>>,
    /// Whether a request has begun since `grace` was set.
    was_used: bool,
    grace: Option<Pin<Box<Sleep>>>,
}

impl Vigil {
    pub fn new(seat: Seat) -> Self {
        Self { seat, progress: 0, deadline: None, was_used: false, grace: None }
    }

    pub fn note_head(&mut self) {
        (self.progress, self.was_used) = (QUOTA, true);
    }

    pub fn note_body(&mut self, size: usize) {
        self.progress = self.progress.saturating_add(size);
    }

    /// Sets the timers that are needed now, and looks at those that are due. A connection with a place has none
    /// between requests.
    pub fn poll(&mut self, cx: &mut Context<'_>, activity: Activity) -> Option<Verdict> {
        let PeerBounds { grace, patience, .. } = self.seat.peers.bounds;
        if activity != Activity::Starved || self.progress >= QUOTA {
            (self.deadline, self.progress) = (None, 0);
        }
        if activity == Activity::Starved && has_passed(&mut self.deadline, patience, cx) {
            let reason = format!("The request's head, or the next {QUOTA} bytes of its body, took over {patience:?}");
            self.seat.complain("a request has arrived too slowly");
            return Some(Verdict::Late(Refusal::new(StatusCode::REQUEST_TIMEOUT, reason)));
        }
        while self.seat.is_passing() && has_passed(&mut self.grace, grace, cx) {
            // A long call, such as WAIT_CONTAINER, leaves the places to those who need them.
            if activity == Activity::Served {
                continue;
            }
            let was_used = std::mem::take(&mut self.was_used);
            if !self.seat.settle() && !was_used {
                self.seat.complain_of_idleness();
                return Some(Verdict::Surplus);
            }
        }
        None
    }
}

/// Sets the timer unless it runs, and clears it once it is due.
fn has_passed(timer: &mut Option<Pin<Box<Sleep>>>, time: Duration, cx: &mut Context<'_>) -> bool {
    let is_due = timer.get_or_insert_with(|| Box::pin(sleep(time))).as_mut().poll(cx).is_ready();
    timer.take_if(|_| is_due).is_some()
}
