//! A daemon's hook manager, with hooks that answer in any order: they pass, relabel, veto, fail or stay silent.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, LazyLock},
};

use mesolith_hooks::{
    Answer, Call, Chain, Daemon, Dispatcher, Effect, Modules, Point, Registry, Reply, Request, Stop, Subject,
};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use crate::env::Env;

/// Only the dispatcher sees these hooks, so nothing dials their URLs.
static MODULES: LazyLock<Modules> = LazyLock::new(|| {
    let points: Vec<_> = Point::ALL.into_iter().filter(|point| !point.is_at_start()).map(Point::name).collect();
    let strict = format!(r#""name": "strict", "points": {points:?}, "timeout": "2secs", "max_in_flight": 2"#);
    let lax = r#""name": "lax", "points": ["pre_master_launch_task", "pre_agent_launch_task"], "on_failure": "ignore""#;
    let (url, mut modules) = (r#""url": "http://hook.invalid""#, Modules::default());
    modules.add(&format!(r#"{{"hooks": [{{{strict}, {url}}}, {{{lax}, {url}}}]}}"#)).unwrap();
    modules
});

static CHAINS: LazyLock<[Chain; 2]> = LazyLock::new(|| {
    [Daemon::Master, Daemon::Agent]
        .map(|daemon| Chain::load("strict,lax", &MODULES, &Registry::default(), daemon).unwrap())
});

/// Hooks at some of a daemon's points, or at none.
pub fn chain(daemon: Daemon, env: &mut Env) -> Chain {
    let (all, has_any) = (&CHAINS[usize::from(daemon == Daemon::Agent)], env.rng.bool());
    all.only(all.points().iter().filter(|_| has_any && env.rng.bool()).collect())
}

pub struct Hooks {
    dispatcher: Dispatcher,
    deadline: Option<Time>,
    requests: Vec<Request>,
    answers: VecDeque<Answer>,
    unanswered: BTreeSet<u64>,
}

impl Hooks {
    pub fn new(chain: &Chain) -> Self {
        let (deadline, requests, answers, unanswered) = Default::default();
        Self { dispatcher: Dispatcher::new(chain), deadline, requests, answers, unanswered }
    }

    pub fn call(&mut self, call: Call, env: &mut Env) {
        assert!(self.unanswered.insert(call.ticket), "two calls of hooks have one ticket");
        self.dispatcher.call(call, env.now);
        self.collect(env);
    }

    /// Lets one hook reply, or time out.
    pub fn work(&mut self, env: &mut Env) -> Option<()> {
        if self.deadline.is_some_and(|deadline| deadline <= env.now) {
            self.dispatcher.wake(env.now);
        } else {
            let request = self.requests.swap_remove(env.rng.choice(0..self.requests.len())?);
            if !env.mishap(40) {
                self.dispatcher.reply(request.context.id, reply(request, env), env.now);
            }
        }
        self.collect(env);
        Some(())
    }

    pub fn next_answer(&mut self) -> Option<Answer> {
        self.answers.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn collect(&mut self, env: &mut Env) {
        for effect in self.dispatcher.effects() {
            match effect {
                Effect::Ask(_, request) => self.requests.push(request),
                // Its reply may still come.
                Effect::Cancel(_) => env.note("a hook times out"),
                Effect::Answer(answer) => {
                    assert!(self.unanswered.remove(&answer.ticket), "a call of hooks is answered twice");
                    self.answers.push_back(answer);
                }
            }
        }
        self.dispatcher.check().unwrap();
        self.deadline = self.dispatcher.next_deadline();
        assert_eq!(self.deadline.is_none(), self.unanswered.is_empty(), "a call of hooks is never answered");
    }
}

fn reply(request: Request, env: &mut Env) -> Reply {
    if env.mishap(12) {
        env.note("a hook objects");
        return Err(if env.rng.bool() { Stop::Reject } else { Stop::Fail }("as the seed wills".into()));
    }
    let changed = env.one_in(3).then(|| Arc::unwrap_or_clone(request.subject));
    Ok(changed.map(|mut subject| {
        let labels = Some(v1::Labels { labels: vec![v1::Label { key: env.serial().to_string(), value: None }] });
        match &mut subject {
            Subject::Task(task) => task.labels = labels,
            Subject::Status(status) => status.labels = labels,
            Subject::Environment { environment, .. } => environment.variables.retain(|own| own.name != "PATH"),
            _ => {}
        }
        subject
    }))
}
