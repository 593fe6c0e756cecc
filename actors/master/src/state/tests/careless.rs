//! Random histories of calls of every type, most of them valid but for one careless mistake.

use fastrand::Rng;
use mesolith_hooks::{Call, Outcome, Point};
use mesolith_wire::{
    link::{self, to_agent, to_master},
    v1::{self, OperationState, TaskState, scheduler::call::Type},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::harness::{
    Client, Cluster, Link, SECOND, config, framework_info, merged, message, on_executor, resources, task,
};
use super::{
    commands::{here, schedule},
    groups::{group, pod},
    hooks::{answer, calls, pass},
    operations::{create_disk, mount, named, provider_left, provider_state, raw, sent_operation, status},
    reservations::{operate, operation, reserved, volume},
};
use crate::{Command, Config, PolicyChange, Sharing};

struct World {
    cluster: Cluster,
    rng: Rng,
    clients: Vec<Client>,
    agents: Vec<Link>,
    offers: Vec<(Client, Value)>,
    launched: Vec<(Link, link::LaunchTask)>,
    acknowledgements: Vec<Value>,
    operations: Vec<(Link, v1::Operation)>,
    hook_calls: Vec<Call>,
}

impl World {
    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    fn name(&mut self) -> &'static str {
        ["a", "b", "c", "d", "e"][self.rng.usize(..5)]
    }

    fn some_task(&mut self, offer: &Value) -> Value {
        let needs = ["cpus:0.5", "cpus:1;mem:64", "cpus:0.1;ports:[31002-31004]", "cpus:3"][self.rng.usize(..4)];
        let runner = if self.rng.bool() { on_executor(["e", "a"][self.rng.usize(..2)]) } else { json!({}) };
        let mut needs = resources(needs);
        if let (Some(list), 0) = (needs.as_array_mut(), self.rng.u8(..4)) {
            list.push(if self.rng.bool() { raw(24.0) } else { volume(self.some_disk(), self.rng.bool()) });
        }
        task(offer, self.name(), merged(runner, json!({"resources": needs, "limits": {"cpus": {"value": 8}}})))
    }

    fn some_disk(&mut self) -> Value {
        let disk = reserved("disk", [8.0, 16.0][self.rng.usize(..2)], ["framework", "ever"][self.rng.usize(..2)]);
        if self.rng.u8(..3) == 0 { merged(raw(8.0), disk) } else { disk }
    }

    fn some_conversion(&mut self) -> Value {
        let disk = self.some_disk();
        let volume = volume(disk.clone(), self.rng.bool());
        match self.rng.u8(..9) {
            0..3 => operation("RESERVE", &disk),
            3 => operation("UNRESERVE", &disk),
            4 | 5 => operation("CREATE", &volume),
            6 => operation("DESTROY", &volume),
            7 => json!({"type": "GROW_VOLUME", "grow_volume": {"volume": volume, "addition": self.some_disk()}}),
            _ => json!({"type": "SHRINK_VOLUME", "shrink_volume": {"volume": volume, "subtract": {"value": 8}}}),
        }
    }

    fn operator_step(&mut self) {
        let (Some(agent), mut call) = (self.pick(&self.agents.clone()), self.some_conversion()) else { return };
        if self.rng.u8(..4) == 0 {
            spoil(&mut call, &mut self.rng);
        }
        _ = operate(&mut self.cluster, &agent, call);
    }

    fn some_operation(&mut self, offer: &Value) -> Value {
        let tasks: Vec<_> = (0..self.rng.usize(1..4)).map(|_| self.some_task(offer)).collect();
        match self.rng.u8(..8) {
            0 => {
                let member =
                    |task| merged(task, json!({"executor": null, "limits": null, "command": {"value": "true"}}));
                group(pod(["e", "pod"][self.rng.usize(..2)]), &tasks.into_iter().map(member).collect::<Vec<_>>())
            }
            1 | 2 => self.some_conversion(),
            3 => named(self.name(), self.some_conversion()),
            4 => named(self.name(), create_disk(16.0)),
            _ => json!({"type": "LAUNCH", "launch": {"task_infos": tasks}}),
        }
    }

    /// A well-formed payload for every type of call, so that a new type does not compile until it has one.
    fn payload(&mut self, kind: Type, client: &Client, offer: &Value) -> Value {
        let (task_id, agent_id) = (json!({"value": self.name()}), &offer["agent_id"]);
        let filters = json!({"refuse_seconds": self.rng.u8(..3)});
        let info = framework_info(
            json!({"id": {"value": client.id}, "roles": [if self.rng.u8(..4) > 0 { "dev" } else { "dev/x" }, self.name()], "failover_timeout": 3}),
        );
        match kind {
            Type::Subscribe | Type::UpdateFramework => {
                let host = json!({"selector": {"pseudoattribute_type": "HOSTNAME"}, "predicate": {"text_matches": {"regex": "l.*"}}});
                let role = &info["roles"][1];
                let constraints = json!({role.as_str().unwrap(): {"groups": [{"attribute_constraints": [host]}]}});
                let suppressed = Vec::from_iter(self.rng.bool().then_some(role));
                json!({"framework_info": info, "suppressed_roles": suppressed, "offer_constraints": {"role_constraints": constraints}})
            }
            Type::Accept => {
                let operations: Vec<_> = (0..self.rng.usize(1..3)).map(|_| self.some_operation(offer)).collect();
                json!({"offer_ids": [offer["id"]], "operations": operations, "filters": filters})
            }
            Type::Decline => json!({"offer_ids": [offer["id"]], "filters": filters}),
            Type::AcceptInverseOffers | Type::DeclineInverseOffers => json!({"inverse_offer_ids": [offer["id"]]}),
            Type::Revive | Type::Suppress => json!({"roles": ["dev"]}),
            Type::Kill => {
                json!({"task_id": task_id, "agent_id": agent_id, "kill_policy": {"grace_period": {"nanoseconds": 1}}})
            }
            Type::Shutdown | Type::Message => {
                json!({"executor_id": {"value": self.name()}, "agent_id": agent_id, "data": "AA=="})
            }
            Type::Acknowledge => self.acknowledgements.pop().unwrap_or_default(),
            Type::AcknowledgeOperationStatus => {
                let sent = self.pick(&self.operations.clone()).unzip().1.unwrap_or_default();
                let sent: Value = serde_json::from_slice(&mesolith_wire::json::to_vec(&sent)).unwrap();
                json!({"operation_id": sent["info"]["id"], "agent_id": agent_id, "uuid": sent["uuid"]["value"]})
            }
            Type::Reconcile => json!({"tasks": [{"task_id": task_id, "agent_id": agent_id}]}),
            Type::ReconcileOperations => json!({"operations": [{"operation_id": task_id}]}),
            Type::Request => json!({"requests": [{"resources": resources("cpus:1")}]}),
            Type::Teardown | Type::Unknown => json!({}),
        }
    }

    fn call(&mut self, kind: Type) {
        let from_offer = (!self.offers.is_empty()).then(|| self.offers.remove(self.rng.usize(..self.offers.len())));
        let anyone = self
            .pick(&self.clients.clone())
            .map(|client| (client, json!({"id": {"value": "o"}, "agent_id": {"value": "x"}})));
        let Some((mut client, offer)) = from_offer.clone().or(anyone) else { return };
        if !matches!(kind, Type::Accept | Type::Decline) {
            self.offers.extend(from_offer);
        }
        let name = kind.as_str_name();
        let mut call = json!({"type": name, "framework_id": {"value": client.id}, name.to_lowercase(): self.payload(kind, &client, &offer)});
        if self.rng.bool() {
            spoil(&mut call, &mut self.rng);
        }
        if kind == Type::Subscribe {
            client.stream = self.cluster.new_stream();
            self.clients.push(client.clone());
        }
        if let Err(fault) = self.cluster.post(client.stream, &call) {
            assert!(fault.to_string().len() > 10, "{fault} does not explain {call}");
        }
    }

    /// An operator's change of a weight or a quota, which is stored at once or along with a later one.
    fn policy_step(&mut self) {
        let (role, amount) = (["dev", "a", "b"][self.rng.usize(..3)], json!({"value": self.rng.u8(1..6)}));
        let mut call = match self.rng.u8(..4) {
            0 => json!({"type": "UPDATE_WEIGHTS", "update_weights": {"weight_infos": [{"role": role, "weight": 2}]}}),
            1 => {
                json!({"type": "SET_QUOTA", "set_quota": {"quota_request": {"role": role, "guarantee": resources("cpus:1")}}})
            }
            2 => json!({"type": "REMOVE_QUOTA", "remove_quota": {"role": role}}),
            _ => {
                let config = json!({"role": role, "guarantees": {"cpus": {"value": 1}}, "limits": {"cpus": amount}});
                json!({"type": "UPDATE_QUOTA", "update_quota": {"force": self.rng.bool(), "quota_configs": [config]}})
            }
        };
        if self.rng.bool() {
            spoil(&mut call, &mut self.rng);
        }
        let decoded = mesolith_wire::json::from_slice(call.to_string().as_bytes()).ok();
        let Some(Ok(change)) = decoded.map(|own| PolicyChange::parse(own.message)) else { return };
        if self.cluster.master.change_policy(change, self.cluster.now).is_ok() && self.rng.bool() {
            self.cluster.settle();
        }
    }

    fn agent_step(&mut self) {
        let Some((agent, task)) = self.pick(&self.launched.clone()) else { return };
        let states = [TaskState::TaskRunning, TaskState::TaskFinished, TaskState::TaskKilled];
        let (state, latest) = (states[self.rng.usize(..3)], states[self.rng.usize(..3)]);
        match self.rng.u8(..8) {
            0 => self.cluster.cut(&agent),
            1 => self.agents.push(self.cluster.reregister(&agent, json!({}), &[])),
            2 => {
                let owner = self.pick(&self.clients.clone()).map(|client| client.id);
                self.agents.push(self.cluster.reregister(&agent, json!({"id": {"value": owner}}), &[(&task, state)]));
            }
            3 => {
                let exit = link::ExecutorExited { run: task.executor_run.unwrap_or(task.run), status: None };
                self.cluster.report(&agent, to_master::Message::ExecutorExited(exit));
            }
            _ => self.acknowledgements.push(self.cluster.update(&agent, &task, state, latest)),
        }
    }

    /// What an agent says of its provider, whether or not that fits what it has said before.
    fn provider_step(&mut self) {
        use OperationState::*;
        let Some(agent) = self.pick(&self.agents.clone()) else { return };
        let (agent, report) = match (self.rng.u8(..6), self.pick(&self.operations.clone())) {
            (0, _) => (agent, provider_left()),
            (1..4, Some((agent, sent))) => {
                let state = [OperationPending, OperationFinished, OperationFailed][self.rng.usize(..3)];
                (agent, status(&sent, state, self.rng.bool().then(|| (raw(16.0), mount(16.0)))))
            }
            _ => (agent, provider_state(self.rng.u64(..), &[raw(self.rng.u8(1..99).into())])),
        };
        self.cluster.report(&agent, report);
    }

    fn command_step(&mut self) {
        let (Some(agent), Some(client)) = (self.pick(&self.agents.clone()), self.pick(&self.clients.clone())) else {
            return;
        };
        let command = match self.rng.u8(..12) {
            0 => Command::MarkGone(agent.id),
            1 => Command::Drain(agent.id, message(json!({"mark_gone": self.rng.bool()}))),
            2 => Command::Deactivate(agent.id),
            3 | 4 => Command::Reactivate(agent.id),
            5 | 6 => schedule(&Vec::from_iter(self.rng.bool().then(here))),
            7 => Command::StartMaintenance(vec![message(here())]),
            8 | 9 => Command::StopMaintenance(vec![message(here())]),
            10 => Command::Kill { framework: client.id, task: self.name().into() },
            _ => return self.cluster.restart(),
        };
        _ = self.cluster.command(command);
    }

    /// Answers some of the calls to the hooks, in any order.
    fn hook_step(&mut self) {
        self.hook_calls.extend(calls(&mut self.cluster));
        while !self.hook_calls.is_empty() && self.rng.u8(..3) > 0 {
            let call = self.hook_calls.swap_remove(self.rng.usize(..self.hook_calls.len()));
            match self.rng.u8(..8) {
                0 => answer(&mut self.cluster, &call, Outcome::Rejected { hook: "h".into(), reason: "no".into() }),
                1 => pass(&mut self.cluster, &call, json!({"resources": resources("cpus:0.75")})),
                _ => pass(&mut self.cluster, &call, json!({})),
            }
        }
    }

    fn step(&mut self) {
        self.hook_step();
        let kinds: Vec<_> = (0..100).filter_map(|number| Type::try_from(number).ok()).collect();
        match self.rng.u8(..28) {
            0 => {
                self.clients.push(self.cluster.subscribe(json!({"checkpoint": self.rng.bool(), "failover_timeout": 3})))
            }
            1 => self.agents.push(self.cluster.agent()),
            2 => self.pick(&self.clients.clone()).into_iter().for_each(|client| self.cluster.hang_up(&client)),
            3 => self.cluster.wait(SECOND * [1, 4, 1500][self.rng.usize(..3)]),
            4 => self.cluster.delays_proposals = self.rng.u8(..4) == 0,
            5..9 => self.agent_step(),
            9..13 => self.call(Type::Accept),
            13 => self.call(Type::Acknowledge),
            14 => self.operator_step(),
            20 => self.call(Type::UpdateFramework),
            21 | 22 => self.policy_step(),
            23..27 => self.provider_step(),
            27 => self.command_step(),
            _ => self.pick(&kinds).into_iter().for_each(|kind| self.call(kind)),
        }
        for client in &self.clients {
            self.offers.extend(self.cluster.offers(client).into_iter().map(|offer| (client.clone(), offer)));
            let rescinded = self.cluster.take(client, "RESCIND");
            self.offers.retain(|(_, offer)| {
                rescinded.iter().all(|own| own["offer_id"] != offer["id"]) || self.rng.u8(..4) == 0
            });
        }
        for agent in &self.agents {
            for order in self.cluster.orders(agent) {
                match order {
                    to_agent::Message::Launch(launch) | to_agent::Message::LaunchGroup(launch) => {
                        self.launched.extend(launch.tasks.into_iter().map(|task| (agent.clone(), task)));
                    }
                    other => self.operations.extend(sent_operation(other).map(|sent| (agent.clone(), sent))),
                }
            }
        }
    }
}

/// Makes one mistake somewhere in a call.
pub fn spoil(value: &mut Value, rng: &mut Rng) {
    let goes_deeper = rng.u8(..12) > 0;
    match value {
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            // The largest field is the likeliest, since the mistakes that matter lie deep.
            let chosen = fields.values_mut().max_by_key(|field| rng.usize(..=field.to_string().len()));
            chosen.into_iter().for_each(|field| spoil(field, rng));
        }
        Value::Array(items) if !items.is_empty() => match (goes_deeper, rng.usize(..items.len())) {
            (true, at) => spoil(&mut items[at], rng),
            (false, at) => items.push(items[at].clone()),
        },
        _ => {
            let long = "x".repeat(5000);
            let numbers = json!([0, -1, 0.0001, 1e300, u64::MAX, i64::MIN, "NaN", "Infinity", null]);
            let others =
                json!(["", "..", "a/b", "*", "\0", long, "TEXT", "RANGES", "UNKNOWN", "dev", null, {}, [], true]);
            let choices = if value.is_number() { numbers } else { others };
            *value = rng.choice(choices.as_array().unwrap()).unwrap().clone();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, cases: 96, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn the_master_stays_consistent_and_usable_whatever_it_is_sent(seed: u64) {
        let sharing = Sharing { offer_contention_timeout: Some(SECOND * 2), ..Default::default() };
        let mut cluster = Cluster::new(Config { sharing, offer_timeout: seed.is_multiple_of(2).then_some(SECOND * 3), ..config() });
        let sharing = ["MULTI_ROLE", "SHARED_RESOURCES"].map(|name| json!({"type": name}));
        let (agents, clients) = (vec![cluster.agent()], vec![cluster.subscribe(json!({"checkpoint": true, "capabilities": sharing}))]);
        cluster.master = cluster.master.with_hooks(seed.is_multiple_of(3).then_some(Point::PreMasterLaunchTask).into_iter().collect());
        let (offers, launched, acknowledgements, operations, hook_calls) = Default::default();
        let mut world = World { cluster, rng: Rng::with_seed(seed), clients, agents, offers, launched, acknowledgements, operations, hook_calls };
        world.cluster.master.watch(0);
        (0..120).for_each(|_| world.step());

        let World { mut cluster, clients, .. } = world;
        (cluster.delays_proposals, cluster.master) = (false, cluster.master.with_hooks(Default::default()));
        clients.iter().for_each(|client| cluster.hang_up(client));
        let quotas = ["dev", "a", "b", "*"].map(|role| super::policy::quota(role, "", None)).into();
        cluster.master.change_policy(PolicyChange::Quotas { quotas, force: true }, cluster.now).unwrap();
        _ = cluster.command(Command::StopMaintenance(vec![message(here())]));
        cluster.wait(SECOND);
        let (agent, client) = (cluster.agent(), cluster.subscribe(json!({"roles": ["fresh"]})));
        let offer = cluster.offers(&client).into_iter().find(|offer| offer["agent_id"]["value"] == agent.id).unwrap();
        prop_assert_eq!(cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).len(), 1);
    }
}
