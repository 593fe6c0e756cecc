//! The master's inputs, in the order in which they came. A sender that finds the master idle works them off itself
//! while they are brief, since waking another thread and being woken by it costs several times what a call does. No
//! sender ever waits for the master, and only the thread that holds the worker can reach the state.

use std::{
    collections::VecDeque,
    mem,
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

/// A thread begins no further input after this long.
const LONGEST_TURN: Duration = Duration::from_millis(1);

/// What takes the inputs. A break ends it for good.
pub(crate) trait Worker: Send + Sized {
    type Input: Send;

    /// Whether it can take this input without holding a thread up.
    fn is_brief(&self, input: &Self::Input) -> bool;

    fn take(&mut self, input: Self::Input) -> ControlFlow<()>;

    /// Does what it has put off, in the hope of more inputs, until the end of a turn.
    fn finish(&mut self) -> ControlFlow<()>;

    /// Has its own thread call [`Mailbox::work`].
    fn go_home(self: Box<Self>);
}

/// Where a turn is taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thread {
    Own,
    Senders,
}

pub(crate) struct Mailbox<W: Worker>(Arc<Mutex<Line<W>>>);

/// An input, and what tells its sender by its drop that it is done with.
type Letter<W> = (<W as Worker>::Input, Option<oneshot::Sender<()>>);

struct Line<W: Worker> {
    letters: VecDeque<Letter<W>>,
    /// Here only while there is no letter.
    idle: Option<Box<W>>,
    is_closed: bool,
}

/// It keeps what it is sent until its worker's first turn.
impl<W: Worker> Default for Mailbox<W> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Line { letters: VecDeque::new(), idle: None, is_closed: false })))
    }
}

impl<W: Worker> Clone for Mailbox<W> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<W: Worker> Mailbox<W> {
    /// Delivers an input, or drops it if the master has stopped.
    pub fn do_send(&self, input: W::Input) {
        self.deliver(input, None);
    }

    /// The same, and resolves once the input is done with.
    pub fn send(&self, input: W::Input) -> impl Future<Output = ()> + use<W> {
        let (receipt, done) = oneshot::channel();
        self.deliver(input, Some(receipt));
        async { _ = done.await }
    }

    fn deliver(&self, input: W::Input, receipt: Option<oneshot::Sender<()>>) {
        if let Some(unfinished) = self.post(input, receipt).and_then(|worker| self.work(worker, Thread::Senders)) {
            unfinished.go_home();
        }
    }

    /// Queues an input. If the worker was idle, it is now the caller's to give a turn.
    pub(super) fn post(&self, input: W::Input, receipt: Option<oneshot::Sender<()>>) -> Option<Box<W>> {
        let mut line = Some(self.line()).filter(|line| !line.is_closed)?;
        line.letters.push_back((input, receipt));
        line.idle.take()
    }

    /// Takes one turn, and returns the worker if inputs are left. A long input only ever begins a turn, on the
    /// worker's own thread, so that it holds up nothing that came before it.
    pub(super) fn work(&self, mut worker: Box<W>, thread: Thread) -> Option<Box<W>> {
        // Whoever is woken finds the worker idle again.
        let (_wakes, _guard) = (mesolith_runtime::hold_wakes(), CloseOnPanic(self));
        let (began, mut may_be_long, mut is_finished) = (Instant::now(), thread == Thread::Own, false);
        loop {
            let mut line = Some(self.line()).filter(|line| !line.is_closed)?;
            let fits =
                |(input, _): &Letter<W>| may_be_long || (worker.is_brief(input) && began.elapsed() < LONGEST_TURN);
            let letter = match line.letters.front().map(fits) {
                Some(true) => line.letters.pop_front(),
                Some(false) if is_finished => return Some(worker),
                None if is_finished => {
                    line.idle = Some(worker);
                    return None;
                }
                Some(false) | None => None,
            };
            drop(line);
            (may_be_long, is_finished) = (false, letter.is_none());
            let flow = match letter {
                Some((input, _receipt)) => worker.take(input),
                None => worker.finish(),
            };
            if flow.is_break() {
                self.close();
            }
        }
    }

    /// Drops the inputs that wait and all later ones, and the worker once its turn is over.
    pub(super) fn close(&self) {
        let closed = Line { letters: VecDeque::new(), idle: None, is_closed: true };
        // What is dropped may send, so the lock must be free by then.
        let _rest = mem::replace(&mut *self.line(), closed);
    }

    fn line(&self) -> MutexGuard<'_, Line<W>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where a panic does not end the process, callers must still learn that the master is gone.
struct CloseOnPanic<'a, W: Worker>(&'a Mailbox<W>);

impl<W: Worker> Drop for CloseOnPanic<'_, W> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
        }
    }
}
