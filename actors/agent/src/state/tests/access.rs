use mesolith_access::{Action, Caller, Guard, Policy, TokenKey};
use mesolith_hooks::{Outcome, Point};
use mesolith_model::executor::{self, Call};
use serde_json::{Value, json};

use super::harness::{Machine, message};
use crate::state::nested::{Address, Request};

const TOKEN: &str = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN";

fn key() -> TokenKey {
    TokenKey::new(b"key")
}

/// The rules let everybody do that to `user` alone.
fn only(action: Action, user: &str) -> Guard {
    let rule = |users| json!({"principals": {"type": "ANY"}, "users": users});
    let acls = json!({action.key(): [rule(json!({"values": [user]})), rule(json!({"type": "NONE"}))]});
    Guard::new([], Policy { acls: Some(acls.to_string().parse().unwrap()), ..Policy::default() })
}

fn machine(points: &[Point], change: impl FnOnce(&mut crate::Config)) -> Machine {
    let mut machine = Machine::new(points);
    machine.config.jwt_secret_key = Some(key());
    change(&mut machine.config);
    machine.restart();
    machine.connect();
    machine
}

fn run_as(user: &str) -> Value {
    json!({"command": {"value": "true", "user": user}})
}

fn token(machine: &Machine, launch: usize) -> Option<&str> {
    machine.launches[launch].environment.iter().find(|(name, _)| name == TOKEN).map(|(_, token)| &**token)
}

fn bearer(machine: &Machine, launch: usize) -> Caller {
    Caller::of_executor(key().verify(token(machine, launch).unwrap(), 0).unwrap())
}

/// A container within that of a launch.
fn within(machine: &Machine, launch: usize, is_session: bool, user: Option<&str>) -> Request {
    let id = json!({"value": "n", "parent": {"value": machine.launches[launch].container}});
    Request::parse(message(&json!({"container_id": id, "command": {"value": "true", "user": user}})), is_session)
        .unwrap()
}

#[test]
fn only_a_custom_executor_gets_a_token_and_no_hook_store_or_session_has_it() {
    let mut machine = machine(&[Point::ExecutorEnvironment], |_| {});
    machine.launch_on_executor(1, true, json!({}));
    machine.launch(2, json!({}));
    assert!(!format!("{:?}", machine.calls).contains(TOKEN));
    for _ in 0..2 {
        machine.answer(0, |call| Outcome::Passed { subject: Some(call.subject), changed_by: Vec::new() });
    }
    machine.started_at(0);
    let session = within(&machine, 0, true, None);
    machine.agent.launch_nested(session, Default::default(), machine.now).unwrap();
    machine.outcome();
    assert_eq!([0, 1, 2].map(|launch| token(&machine, launch).is_some()), [true, false, false]);

    let claims = bearer(&machine, 0).claims().unwrap().clone();
    assert_eq!(
        [&*claims.framework, &claims.executor, &claims.container],
        ["f", "e", machine.launches[0].container.as_str()]
    );
    let token = token(&machine, 0).unwrap();
    assert!(machine.store.tasks.values().all(|value| !String::from_utf8_lossy(value).contains(token)));
    assert!(!format!("{:?} {:?}", machine.launches, machine.config).contains(token));
}

#[test]
fn a_token_outlives_the_agent_but_not_its_container_even_if_the_executor_returns() {
    let mut machine = machine(&[], |_| {}).with_executor();
    let first = bearer(&machine, 0);
    machine.restart();
    machine.connect();
    assert_eq!(machine.agent.vouch(&first), Ok(()));
    machine.exited(0);
    assert!(machine.agent.vouch(&first).is_err());
    machine.drain(1);
    machine.launch_on_executor(2, true, json!({}));
    assert!(machine.agent.vouch(&first).is_err() && machine.agent.vouch(&bearer(&machine, 1)).is_ok());
    assert!(machine.agent.permit_launch(&first, &within(&machine, 1, false, None)).is_err());
}

#[test]
fn a_token_reaches_only_its_own_containers_and_only_the_users_that_it_was_given() {
    let mut machine = machine(&[], |_| {});
    machine.launch_group(&[1], true, json!({"type": "CUSTOM", "command": {"value": "./e"}}), run_as("web"));
    machine.started();
    machine.run(2, json!({}));
    let (agent, caller) = (&machine.agent, bearer(&machine, 0));
    let launches = |launch, user| agent.permit_launch(&caller, &within(&machine, launch, false, user)).is_ok();
    assert_eq!([None, Some("me"), Some("web"), Some("root")].map(|user| launches(0, user)), [true, true, true, false]);
    assert!(!launches(1, None));
    let [own, other] = [0, 1].map(|launch| within(&machine, launch, false, None).address);
    for action in [Action::WaitNested, Action::KillNested, Action::RemoveNested, Action::AttachOutput] {
        assert!(agent.permit(&caller, action, &own).is_ok() && agent.permit(&caller, action, &other).is_err());
    }
    assert!(agent.permit(&caller, Action::AttachInput, &own).is_err());
}

#[test]
fn a_launch_needs_the_rule_for_the_parents_user_and_that_for_the_user_it_would_run_as() {
    let mut machine = machine(&[], |_| {});
    machine.run(1, json!({}));
    machine.run(2, run_as("root"));
    let kinds = [
        (false, Action::LaunchNestedUnderUser, Action::LaunchNestedAsUser),
        (true, Action::LaunchSessionUnderUser, Action::LaunchSessionAsUser),
    ];
    for (is_session, under, as_user) in kinds {
        let verdicts = |action, is_session| {
            [(0, None), (0, Some("root")), (1, None), (1, Some("me"))].map(|(launch, user)| {
                let request = within(&machine, launch, is_session, user);
                machine.agent.permit_launch(&only(action, "me").caller(None), &request).is_ok()
            })
        };
        assert_eq!(verdicts(under, is_session), [true, true, false, false]);
        assert_eq!(verdicts(as_user, is_session), [true, false, false, true]);
        assert_eq!(verdicts(as_user, !is_session), [true; 4]);
    }
}

#[test]
fn a_container_counts_as_its_executors_user_even_after_that_has_ended() {
    let mut machine = machine(&[], |_| {});
    machine.run(1, run_as("web"));
    let request = within(&machine, 0, false, Some("me"));
    let address = request.address.clone();
    machine.agent.launch_nested(request, Default::default(), machine.now).unwrap();
    let verdicts = |machine: &Machine, address: &Address| {
        let caller = |user| only(Action::WaitNested, user).caller(None);
        ["web", "me"].map(|user| machine.agent.permit(&caller(user), Action::WaitNested, address).is_ok())
    };
    assert_eq!(verdicts(&machine, &address), [true, false]);
    machine.exited_at(0, 0);
    assert_eq!(verdicts(&machine, &address), [true, false]);
    machine.drain(1);
    assert_eq!(verdicts(&machine, &address), [false, false]);
    let user = machine.agent.user_of_sandbox("f", machine.launches[0].container.as_str());
    assert_eq!((user.as_deref(), machine.agent.user_of_sandbox("f", "other")), (Some("web"), None));
}

#[test]
fn the_agents_own_rules_refuse_a_task_and_a_whole_group() {
    let mut machine = machine(&[], |config| config.gate.guard = only(Action::RunTask, "me"));
    assert!(machine.launch(1, json!({})).contains(&"launch".into()));
    assert!(machine.launch(2, run_as("root")).contains(&"t2 TASK_ERROR REASON_TASK_UNAUTHORIZED".into()));
    assert!(machine.message_of(2).contains(r#"may not run a task as the user "root""#));
    let lines = machine.launch_group(&[3, 4], true, json!({}), run_as("root"));
    assert_eq!(lines.iter().filter(|line| line.ends_with("TASK_ERROR REASON_TASK_GROUP_UNAUTHORIZED")).count(), 2);
    let executor = json!({"type": "CUSTOM", "command": {"value": "./e", "user": "root"}});
    let lines = machine.launch_group(&[5], true, executor, run_as("me"));
    assert!(lines.contains(&"t5 TASK_ERROR REASON_TASK_GROUP_UNAUTHORIZED".into()), "{lines:?}");
    assert_eq!(machine.launches.len(), 1);
}

#[test]
fn a_sandbox_is_labelled_only_if_its_owner_will_not_tell_its_user_and_a_rule_may_ask() {
    let label = |switch_user, guard| {
        let mut machine = machine(&[], |config| (config.switch_user, config.gate.guard) = (switch_user, guard));
        machine.launch(1, run_as("web"));
        machine.launches[0].confinement.label.clone()
    };
    let ruled = || only(Action::AccessSandbox, "web");
    assert_eq!(
        [label(false, ruled()), label(true, ruled()), label(false, Guard::default())],
        [Some("web".into()), None, None]
    );
}

#[test]
fn a_heartbeat_may_have_the_placeholders_of_libmesos_for_ids() {
    let mut machine = Machine::new(&[]).with_executor();
    let caller = executor::Caller { framework: "unused".into(), executor: "unused".into() };
    assert_eq!(machine.agent.call(&caller, Call::Heartbeat, machine.now), Ok(None));
    assert!(machine.agent.call(&caller, Call::Message(Vec::new()), machine.now).is_err());
}
