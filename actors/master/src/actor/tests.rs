use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    thread::{self, ThreadId},
};

use futures::FutureExt;

use super::mailbox::{Mailbox, Thread, Worker};

enum Job {
    Brief(usize),
    Long(usize),
    Stop,
    Panic,
}

/// Reports each job's number, with the thread that has taken it.
struct Recorder {
    taken: mpsc::Sender<(usize, ThreadId)>,
    home: mpsc::Sender<Box<Recorder>>,
}

impl Worker for Recorder {
    type Input = Job;

    fn is_brief(&self, job: &Job) -> bool {
        !matches!(job, Job::Long(_))
    }

    fn take(&mut self, job: Job) -> ControlFlow<()> {
        match job {
            Job::Brief(number) | Job::Long(number) => self.taken.send((number, thread::current().id())).unwrap(),
            Job::Stop => return ControlFlow::Break(()),
            Job::Panic => panic!("an invariant is broken"),
        }
        ControlFlow::Continue(())
    }

    fn finish(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn go_home(self: Box<Self>) {
        self.home.clone().send(self).unwrap();
    }
}

/// An idle worker, whose own thread ends with it.
fn start() -> (Mailbox<Recorder>, mpsc::Receiver<(usize, ThreadId)>) {
    let (mailbox, (taken, seen), (home, turns)) = (Mailbox::default(), mpsc::channel(), mpsc::channel());
    assert!(mailbox.work(Box::new(Recorder { taken, home }), Thread::Own).is_none());
    let own = mailbox.clone();
    thread::spawn(move || turns.iter().filter_map(|worker| own.work(worker, Thread::Own)).for_each(Worker::go_home));
    (mailbox, seen)
}

#[test]
fn a_sender_takes_a_brief_input_itself_and_never_a_long_one() {
    let (mailbox, seen) = start();
    assert!(mailbox.send(Job::Brief(0)).now_or_never().is_some());
    mailbox.do_send(Job::Long(1));
    let is_here = |(number, thread)| (number, thread == thread::current().id());
    assert_eq!(seen.iter().take(2).map(is_here).collect::<Vec<_>>(), [(0, true), (1, false)]);
}

#[test]
fn the_inputs_of_many_senders_are_all_taken_in_their_order() {
    const EACH: usize = 2000;
    let (mailbox, seen) = start();
    thread::scope(|scope| {
        for sender in 0..4 {
            let job = |number| if number % 97 == 0 { Job::Long(number) } else { Job::Brief(number) };
            let mailbox = &mailbox;
            scope.spawn(move || (0..EACH).for_each(|index| mailbox.do_send(job(sender * EACH + index))));
        }
    });
    let mut numbers: Vec<_> = seen.iter().take(4 * EACH).map(|(number, _)| number).collect();
    numbers.sort_by_key(|number| number / EACH);
    assert!(numbers.into_iter().eq(0..4 * EACH));
}

#[test]
fn after_a_stop_or_a_panic_the_worker_is_dropped_and_no_sender_waits() {
    for (end, panics) in [(Job::Stop, false), (Job::Panic, true)] {
        let (mailbox, seen) = start();
        assert_eq!(catch_unwind(AssertUnwindSafe(|| mailbox.do_send(end))).is_err(), panics);
        assert!(mailbox.send(Job::Long(0)).now_or_never().is_some());
        assert!(seen.recv().is_err());
    }
}
