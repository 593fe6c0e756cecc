//! The one timer of an actor. Actix polls every timer of a context on every wake-up, so they must not pile up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use actix::{Actor, AsyncContext, Context, Handler, Message, SpawnHandle};

use crate::{Clock, Time};

/// Tells an actor to look at its deadlines. It may come when none is due any more.
#[derive(Clone, Copy, Debug)]
pub struct Wake;

impl Message for Wake {
    type Result = ();
}

/// Delivers [`Wake`] to the actor that owns it.
#[derive(Debug, Default)]
pub struct Alarm {
    armed: Option<(Time, SpawnHandle)>,
    fired: Arc<AtomicBool>,
}

impl Alarm {
    /// Makes sure that the actor gets [`Wake`] no later than `time`. Call it after every message, `Wake` included:
    /// it touches the timer only if `time` is earlier than before or the timer has fired.
    pub fn set<A>(&mut self, ctx: &mut Context<A>, clock: &Clock, time: Option<Time>)
    where
        A: Actor<Context = Context<A>> + Handler<Wake>,
    {
        if self.fired.swap(false, Ordering::Relaxed) {
            self.armed = None;
        }
        let Some(time) = time else { return };
        if let Some((armed, timer)) = self.armed {
            if armed <= time {
                return;
            }
            ctx.cancel_future(timer);
        }
        let fired = self.fired.clone();
        let timer = ctx.run_later(time.since(clock.now()), move |actor, ctx| {
            fired.store(true, Ordering::Relaxed);
            actor.handle(Wake, ctx);
        });
        self.armed = Some((time, timer));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use actix::System;

    use super::*;
    use crate::Deadlines;

    /// Reports the keys that were due at each wake-up, and stops the system at key 0.
    struct Sleeper {
        clock: Clock,
        alarm: Alarm,
        plan: Vec<(u8, Duration)>,
        deadlines: Deadlines<u8>,
        wakes: mpsc::Sender<Vec<u8>>,
    }

    impl Actor for Sleeper {
        type Context = Context<Self>;

        fn started(&mut self, ctx: &mut Context<Self>) {
            let start = self.clock.now();
            for (key, delay) in std::mem::take(&mut self.plan) {
                self.deadlines.set(key, start + delay);
                self.alarm.set(ctx, &self.clock, self.deadlines.next());
            }
        }
    }

    impl Handler<Wake> for Sleeper {
        type Result = ();

        fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
            let due: Vec<u8> = std::iter::from_fn(|| self.deadlines.pop_due(self.clock.now())).collect();
            if due.contains(&0) {
                System::current().stop();
            }
            self.wakes.send(due).unwrap();
            self.alarm.set(ctx, &self.clock, self.deadlines.next());
        }
    }

    #[test]
    fn an_alarm_moves_earlier_fires_for_each_deadline_and_leaves_no_stale_timer() {
        let ms = Duration::from_millis;
        let plan = vec![(9, Duration::MAX), (0, ms(90)), (2, ms(40)), (2, ms(20)), (1, ms(0)), (1, ms(0))];
        let (wakes, seen) = mpsc::channel();
        let sleeper =
            Sleeper { clock: Clock::new(), alarm: Alarm::default(), plan, deadlines: Deadlines::default(), wakes };
        let system = System::new();
        let _address = system.block_on(async { sleeper.start() });
        system.run().unwrap();
        let seen: Vec<Vec<u8>> = seen.try_iter().collect();
        assert_eq!(seen.concat(), [1, 2, 0]);
        assert!(seen.iter().all(|due| !due.is_empty()), "{seen:?}");
    }
}
