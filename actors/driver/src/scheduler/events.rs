//! What a scheduler hears.

use tokio::sync::mpsc;

use crate::{
    Error, SchedulerDriver,
    v1::{self, scheduler::event::Type},
};

/// News for a scheduler.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The first event, and the first after each [`Disconnected`](Self::Disconnected). Updates may have been missed
    /// in between, so [`reconcile`](SchedulerDriver::reconcile) the tasks that should be running.
    Subscribed {
        /// The framework's id, which stays the same.
        framework_id: v1::FrameworkId,
        /// The leading master, as `host:port`.
        master: String,
        /// Changes when the master restarts or another one leads. Empty if the master does not tell.
        master_id: String,
    },
    /// The subscription is lost, and all offers are void. The driver subscribes again by itself.
    Disconnected {
        /// Why, for a log.
        reason: String,
    },
    /// Resources, which stay with this framework until it uses or declines them.
    Offers(Vec<v1::Offer>),
    /// An offer is void.
    Rescind(v1::OfferId),
    /// A task's state. The same update may come more than once.
    Update(Box<v1::TaskStatus>),
    /// The state of an operation that was given an `id`. The same update may come more than once.
    OperationUpdate(Box<v1::OperationStatus>),
    /// Bytes from an executor.
    Message(v1::scheduler::event::Message),
    /// An executor has ended, or, if none is named, an agent is lost.
    Failure(v1::scheduler::event::Failure),
}

impl Event {
    /// `None` for an event that is the driver's own business, or that it does not know.
    pub(super) fn from_wire(event: v1::scheduler::Event) -> Result<Option<Self>, Error> {
        Ok(match event.r#type() {
            Type::Offers => event.offers.map(|own| Self::Offers(own.offers)),
            Type::Rescind => event.rescind.map(|own| Self::Rescind(own.offer_id)),
            Type::Update => event.update.map(|own| Self::Update(own.status.into())),
            Type::UpdateOperationStatus => {
                event.update_operation_status.map(|own| Self::OperationUpdate(own.status.into()))
            }
            Type::Message => event.message.map(Self::Message),
            Type::Failure => event.failure.map(Self::Failure),
            Type::Error => return Err(Error::Ended(event.error.unwrap_or_default().message)),
            _ => None,
        })
    }
}

/// A scheduler's events, in order. Dropping this stops the driver, as [`SchedulerDriver::stop`] does.
#[derive(Debug)]
pub struct Events {
    pub(super) queue: mpsc::Receiver<Result<Event, Error>>,
    pub(super) driver: SchedulerDriver,
    pub(super) acknowledges: bool,
}

impl Events {
    /// The next event, or `None` once the driver has stopped. An error is final: the master will not have the
    /// framework back. It is cancel safe, so it can be a branch of `select!`.
    ///
    /// Asking for the next event acknowledges the update before it, so an update that a crash interrupts comes again.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        self.driver.settle();
        let mut event = self.queue.recv().await;
        // After a stop or a teardown, no event could be answered.
        while event.is_some() && self.driver.is_dismissed() {
            event = self.queue.recv().await;
        }
        let event = event.transpose()?;
        if let (Some(event), true) = (&event, self.acknowledges) {
            self.driver.owe(event);
        }
        Ok(event)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.driver.stop();
    }
}
