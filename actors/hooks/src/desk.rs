//! The dispatcher as all threads share it. Whichever has a call or a reply works it off itself, since waking another
//! thread costs more than most hooks do. Only our own code runs under its lock, and the daemon never waits for that.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Waker,
    time::Duration,
};

use actix::Addr;
use futures::future::{AbortHandle, AbortRegistration};
use mesolith_runtime::{Clock, Time, Wake};

use crate::{
    Answer, Call, Chain, Dispatcher, Effect, HookManager, Reply, Request,
    chain::{Kind, Module},
    hook::AnyHook,
    runner::at_once,
};

/// How long a reply may lie while its hook's thread is in a later call.
const LINGER: Duration = Duration::from_millis(5);

pub type Deliver = Arc<dyn Fn(Vec<Answer>) + Send + Sync>;

pub struct Desk {
    pub manager: Addr<HookManager>,
    pub clock: Clock,
    /// Apart from the rest, so that a caller can always leave its calls, and they keep their order.
    calls: Mutex<Vec<Call>>,
    books: Mutex<Books>,
    deliver: Deliver,
}

struct Books {
    state: Dispatcher,
    places: Vec<Place>,
    replies: Vec<(u64, Reply)>,
    answers: Vec<Answer>,
    /// When the manager looks in. It stays until it has passed, so that few calls have to set it.
    alarm: Option<Time>,
}

/// Where the calls of a hook run.
enum Place {
    /// On whichever thread is at the desk.
    Direct(Arc<dyn AnyHook>),
    Runner(Tray),
}

/// The calls of a runner. Those that time out are taken back, so nothing piles up behind a blocked thread.
#[derive(Default)]
struct Tray {
    unstarted: BTreeMap<u64, Request>,
    started: BTreeMap<u64, AbortHandle>,
    runner: Option<Waker>,
}

impl Desk {
    pub fn new(chain: &Chain, manager: Addr<HookManager>, deliver: Deliver) -> Self {
        let place = |module: &Module| match &module.kind {
            Kind::Rust { hook, may_block: false, .. } => Place::Direct(hook.clone()),
            _ => Place::Runner(Tray::default()),
        };
        let (state, places) = (Dispatcher::new(chain), chain.hooks.iter().map(place).collect());
        let books = Books { state, places, replies: Vec::new(), answers: Vec::new(), alarm: None };
        Self { manager, clock: Clock::new(), calls: Mutex::default(), books: books.into(), deliver }
    }

    /// Starts calls, or leaves them to the manager if another thread is at the desk.
    pub fn call(&self, mut calls: Vec<Call>) {
        locked(&self.calls).append(&mut calls);
        let Ok(mut books) = self.books.try_lock() else { return self.manager.do_send(Wake) };
        self.take_calls(&mut books);
        self.leave(books);
    }

    /// Gives a runner its new calls, and wakes it when there are more.
    pub fn requests(&self, hook: usize, runner: &Waker) -> Vec<(Request, AbortRegistration)> {
        let Place::Runner(tray) = &mut locked(&self.books).places[hook] else { return Vec::new() };
        tray.runner = Some(runner.clone());
        let start = |(id, request)| {
            let (abort, registration) = AbortHandle::new_pair();
            tray.started.insert(id, abort);
            (request, registration)
        };
        mem::take(&mut tray.unstarted).into_iter().map(start).collect()
    }

    /// Keeps a reply for [`settle`](Self::settle), so that answers go out in batches. If the runner may block before
    /// it gets to that, the manager steps in.
    pub fn reply(&self, hook: usize, id: u64, reply: Reply, may_block: bool) {
        let mut books = locked(&self.books);
        if let Place::Runner(tray) = &mut books.places[hook] {
            tray.started.remove(&id);
        }
        books.replies.push((id, reply));
        if may_block && books.move_alarm(self.clock.now() + LINGER) {
            drop(books);
            self.manager.do_send(Wake);
        }
    }

    /// Works off the replies that have come.
    pub fn settle(&self) {
        let mut books = locked(&self.books);
        self.take_replies(&mut books);
        self.leave(books);
    }

    /// The manager's turn: works off all that has come, lets `act` at the state, and says when the next turn is due.
    pub fn attend(&self, act: impl FnOnce(&mut Dispatcher, Time)) -> Option<Time> {
        let mut books = locked(&self.books);
        self.take_replies(&mut books);
        self.take_calls(&mut books);
        let now = self.clock.now();
        act(&mut books.state, now);
        books.work(&self.clock);
        let alarm = books.alarm.filter(|time| *time > now).into_iter().chain(books.state.next_deadline()).min();
        books.alarm = alarm;
        self.leave(books);
        alarm
    }

    pub fn read<T>(&self, look: impl FnOnce(&Dispatcher) -> T) -> T {
        look(&locked(&self.books).state)
    }

    fn take_calls(&self, books: &mut Books) {
        let calls = mem::take(&mut *locked(&self.calls));
        for call in calls {
            books.state.call(call, self.clock.now());
            books.work(&self.clock);
        }
    }

    fn take_replies(&self, books: &mut Books) {
        for (id, reply) in mem::take(&mut books.replies) {
            books.state.reply(id, reply, self.clock.now());
            books.work(&self.clock);
        }
    }

    /// Wakes other threads only once the lock is free, or they would wake to wait for it.
    fn leave(&self, mut books: MutexGuard<'_, Books>) {
        let is_alarm_new = books.state.next_deadline().is_some_and(|time| books.move_alarm(time));
        let with_work = |place: &mut Place| match place {
            Place::Runner(tray) if !tray.unstarted.is_empty() => tray.runner.take(),
            _ => None,
        };
        let runners: Vec<_> = books.places.iter_mut().filter_map(with_work).collect();
        let answers = mem::take(&mut books.answers);
        drop(books);
        runners.into_iter().for_each(Waker::wake);
        if !answers.is_empty() {
            (self.deliver)(answers);
        }
        if is_alarm_new {
            self.manager.do_send(Wake);
        }
    }
}

impl Books {
    /// Runs the direct hooks, and gathers what is to go to other threads.
    fn work(&mut self, clock: &Clock) {
        let mut effects = self.state.effects();
        while !effects.is_empty() {
            effects.into_iter().for_each(|effect| self.carry_out(effect, clock));
            effects = self.state.effects();
        }
    }

    fn carry_out(&mut self, effect: Effect, clock: &Clock) {
        match effect {
            Effect::Ask(hook, request) => match (request.context.id, &mut self.places[hook]) {
                (id, Place::Direct(hook)) => self.state.reply(id, at_once(&**hook, request), clock.now()),
                (id, Place::Runner(tray)) => drop(tray.unstarted.insert(id, request)),
            },
            Effect::Cancel(id) => {
                for place in &mut self.places {
                    let Place::Runner(tray) = place else { continue };
                    tray.unstarted.remove(&id);
                    tray.started.remove(&id).iter().for_each(AbortHandle::abort);
                }
            }
            Effect::Answer(answer) => self.answers.push(answer),
        }
    }

    /// Makes the alarm no later than `time`. If that has moved it, the manager must be told.
    fn move_alarm(&mut self, time: Time) -> bool {
        let is_earlier = self.alarm.is_none_or(|alarm| time < alarm);
        if is_earlier {
            self.alarm = Some(time);
        }
        is_earlier
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
