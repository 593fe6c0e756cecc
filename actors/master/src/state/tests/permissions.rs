//! What `--acls` and `--no-root_submissions` let frameworks, operators and agents do.

use mesolith_access::{Action, Caller, Policy};
use mesolith_hooks::Point;
use mesolith_model::{CallError, Operation, Role};
use mesolith_wire::v1;
use serde_json::{Value, json};

use super::{
    groups::{group, pod},
    harness::{Cluster, SECOND, config, framework_info, merged, message, on_executor, resources, task},
    hooks::{calls, pass, with_hooks},
    operations::{create_disk, mount, named, raw},
    reservations::{operation, volume},
};
use crate::{Command, CommandError, PolicyChange, PolicyError, Sharing, demands::permit_operation};

/// An action, and its one object. Without one it is ANY.
type Grant = (Action, Option<&'static str>);

/// Puts rules into force that allow alice this, and nobody anything else.
fn grant(cluster: &Cluster, grants: &[Grant]) -> Caller {
    let mut acls = json!({"permissive": false});
    for (action, object) in grants {
        let objects = object.map_or(json!({"type": "ANY"}), |own| json!({"values": [own]}));
        let rules = acls.as_object_mut().unwrap().entry(action.key()).or_insert(json!([]));
        rules.as_array_mut().unwrap().push(json!({"principals": {"values": ["alice"]}, action.field(): objects}));
    }
    enforce(cluster, acls)
}

fn enforce(cluster: &Cluster, acls: Value) -> Caller {
    let guard = &cluster.master.config.gate.guard;
    guard.replace(Policy { acls: Some(acls.to_string().parse().unwrap()), ..Policy::default() });
    guard.caller(Some("alice"))
}

/// These grants are enough for a deed, and all the grants that there are but for one of their actions are not.
#[track_caller]
fn assert_needs(cluster: &mut Cluster, grants: &[Grant], mut is_allowed: impl FnMut(&mut Cluster, &Caller) -> bool) {
    for (at, missing) in grants.iter().enumerate() {
        let others = Action::ALL.iter().filter(|action| **action != missing.0).map(|action| (*action, None));
        let rest = grants.iter().enumerate().filter(|(own, _)| *own != at).map(|(_, own)| *own);
        let caller = grant(cluster, &Vec::from_iter(others.chain(rest)));
        assert!(!is_allowed(cluster, &caller), "it is allowed without {missing:?}");
    }
    let caller = grant(cluster, grants);
    assert!(is_allowed(cluster, &caller), "{grants:?} are not enough");
}

fn as_user(user: &str) -> Value {
    json!({"command": {"value": "true", "user": user}})
}

fn executor_as(user: &str) -> Value {
    merged(on_executor("e")["executor"].take(), json!({"command": {"value": "./e", "user": user}}))
}

/// Disk under reservations, each given as its role and its principal.
fn disk(size: f64, reservations: &[(&str, &str)]) -> Value {
    let one = |(role, principal): &(&str, &str)| json!({"type": "DYNAMIC", "role": role, "principal": principal});
    json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "reservations": Value::from_iter(reservations.iter().map(one))})
}

#[test]
fn every_role_of_a_subscription_or_an_update_must_be_allowed() {
    let mut cluster = Cluster::new(config());
    grant(&cluster, &[(Action::RegisterFramework, Some("dev")), (Action::RegisterFramework, Some("eng/%"))]);
    for (principal, roles) in
        [(Some("alice"), &["dev", "eng"][..]), (Some("alice"), &[]), (Some("bob"), &["dev"]), (None, &["dev"])]
    {
        let client = cluster.subscribe(json!({"principal": principal, "roles": roles}));
        assert!(cluster.take(&client, "ERROR")[0]["message"].as_str().unwrap().contains("register_frameworks"));
    }
    let client = cluster.subscribe(json!({"principal": "alice"}));
    let update = |cluster: &mut Cluster, roles: &[&str]| {
        let info = framework_info(json!({"id": {"value": client.id}, "principal": "alice", "roles": roles}));
        cluster.call(&client, "UPDATE_FRAMEWORK", json!({"framework_info": info}))
    };
    assert_eq!(update(&mut cluster, &["eng/web"]), Ok(None));
    assert!(
        matches!(update(&mut cluster, &["dev", "prod"]), Err(CallError::Forbidden(cause)) if cause.contains("prod"))
    );
    assert_eq!(cluster.master.snapshot().frameworks[0].spec.info().roles, ["eng/web"]);

    enforce(&cluster, json!({"register_frameworks": [{"principals": {"type": "ANY"}, "roles": {"type": "NONE"}}]}));
    assert_eq!(update(&mut cluster, &[]), Ok(None));
}

#[test]
fn no_other_principal_takes_a_framework_over_even_from_a_new_master() {
    let mut cluster = Cluster::new(config());
    let id = json!({"value": cluster.subscribe(json!({"principal": "alice"})).id});
    for _ in 0..2 {
        for principal in [Some("bob"), None] {
            assert_eq!(cluster.subscribe(json!({"id": id, "principal": principal})).id, "");
        }
        cluster.restart();
    }
    assert_eq!(cluster.subscribe(json!({"id": id, "principal": "alice"})).id, id["value"]);
}

#[test]
fn without_root_submissions_neither_a_framework_nor_a_task_nor_an_executor_is_root() {
    let mut cluster = Cluster::new(config());
    let old = json!({"value": cluster.subscribe(json!({"user": "root"})).id});
    let sharing = Sharing { root_submissions: false, ..Sharing::default() };
    cluster.master.config = crate::Config { sharing, ..config() }.into();
    cluster.restart();
    // A framework keeps its first user, whichever it states later.
    for fields in [json!({"user": "root"}), json!({"id": old, "user": "me"})] {
        let client = cluster.subscribe(fields);
        assert!(cluster.take(&client, "ERROR")[0]["message"].as_str().unwrap().contains("--no-root_submissions"));
    }
    let (agent, client) = (cluster.agent(), cluster.subscribe(json!({})));
    cluster.wait(SECOND);
    let offer = cluster.offers(&client).remove(0);
    let on_root = json!({"command": null, "executor": executor_as("root")});
    let tasks = [("a", as_user("root")), ("b", on_root), ("c", json!({}))].map(|(id, own)| task(&offer, id, own));
    assert_eq!(cluster.launch(&client, &agent, &offer, &tasks).len(), 1);
    assert_eq!(cluster.updates(&client), ["a", "b"].map(|id| format!("{id} TASK_ERROR REASON_TASK_UNAUTHORIZED")));
}

#[test]
fn a_task_is_judged_by_its_own_user_or_its_executors_or_its_frameworks_under_the_latest_rules() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"principal": "alice"}));
    grant(&cluster, &[(Action::RunTask, Some("web"))]);
    let on = |user| json!({"command": null, "executor": executor_as(user)});
    let all = [("a", as_user("web")), ("b", as_user("db")), ("c", json!({})), ("d", on("db")), ("e2", on("web"))];
    let launched = cluster.launch(&client, &agent, &offer, &all.map(|(id, own)| task(&offer, id, own)));
    assert_eq!(Vec::from_iter(launched.iter().map(|own| &own.task.task_id.value)), ["a", "e2"]);
    assert_eq!(cluster.updates(&client), ["b", "c", "d"].map(|id| format!("{id} TASK_ERROR REASON_TASK_UNAUTHORIZED")));
    assert_eq!(cluster.offered_cpus(&client), 1.5);
}

#[test]
fn a_forbidden_member_or_executor_ends_its_whole_group_and_no_other_step() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"principal": "alice"}));
    grant(&cluster, &[(Action::RunTask, Some("web"))]);
    let member = |id, user| task(&offer, id, as_user(user));
    let custom =
        merged(executor_as("root"), json!({"type": "CUSTOM", "resources": resources("cpus:0.5;mem:32;disk:8")}));
    let steps = [
        group(pod("p"), &[member("a", "web"), member("b", "db")]),
        group(custom, &[member("c", "web")]),
        group(pod("q"), &[member("d", "web")]),
    ];
    cluster.accept(&client, &[&offer], json!(steps));
    assert_eq!(
        cluster.updates(&client),
        ["a", "b", "c"].map(|id| format!("{id} TASK_ERROR REASON_TASK_GROUP_UNAUTHORIZED"))
    );
    assert_eq!((cluster.orders(&agent).len(), cluster.metric("master/tasks_staging")), (1, 1.0));
}

#[test]
fn no_hook_hears_of_a_forbidden_task_and_what_a_hook_returns_is_judged_again() {
    let (mut cluster, agent, client, offer) = with_hooks(&[Point::PreMasterLaunchTask]);
    enforce(&cluster, json!({"run_tasks": [{"principals": {"type": "NONE"}, "users": {"values": ["db"]}}]}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "a", as_user("db")), task(&offer, "b", json!({}))]);
    let [call] = &calls(&mut cluster)[..] else { panic!("only b goes to the hooks") };
    pass(&mut cluster, call, as_user("db"));
    let updates = cluster.take(&client, "UPDATE");
    assert_eq!(Vec::from_iter(updates.iter().map(|own| &own["status"]["reason"])), ["REASON_TASK_UNAUTHORIZED"; 2]);
    assert!(updates[1]["status"]["message"].as_str().unwrap().contains("hook editor"));
    cluster.wait(SECOND);
    assert_eq!((cluster.orders(&agent).len(), cluster.offered_cpus(&client)), (0, 4.0));
}

#[test]
fn an_explanation_tells_of_refused_tasks_only_to_those_who_may_see_tasks() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"principal": "alice", "user": "web"}));
    grant(&cluster, &[]);
    cluster.launch(&client, &agent, &offer, &[task(&offer, "a", json!({}))]);
    assert_needs(
        &mut cluster,
        &[(Action::ViewFramework, Some("web")), (Action::ViewTask, Some("web"))],
        |own, caller| {
            let inquiry = own.master.inquire(&client.id, None, &caller.clone().into(), own.now);
            inquiry.is_ok_and(|own| own.refused.iter().any(|own| own.cause.contains("run_tasks")))
        },
    );
}

#[test]
fn each_operation_needs_its_own_actions_on_its_own_objects() {
    use Action::*;
    let (own, refined) = (disk(8.0, &[("dev", "bob")]), disk(8.0, &[("dev", "bob"), ("dev/a", "eve")]));
    let mut logs = volume(own.clone(), false);
    logs["disk"]["persistence"]["principal"] = "eve".into();
    let moved = |from: &Value, to: Value| json!({"type": "RESERVE", "reserve": {"source": [from], "resources": [to]}});
    let destroy = |kind| {
        let mut source = mount(8.0);
        source["disk"]["source"] = json!({"type": kind, "id": "d"});
        json!({"type": "DESTROY_DISK", "destroy_disk": {"source": source}})
    };
    let reserved_raw = merged(raw(8.0), json!({"reservations": own["reservations"]}));
    let cases: [(Value, &[Grant]); 14] = [
        (operation("RESERVE", &own), &[(ReserveResources, Some("dev"))]),
        (operation("RESERVE", &refined), &[(ReserveResources, Some("dev/a"))]),
        (operation("UNRESERVE", &refined), &[(UnreserveResources, Some("eve"))]),
        (
            moved(&refined, disk(8.0, &[("dev", "bob"), ("dev/b", "alice")])),
            &[(UnreserveResources, Some("eve")), (ReserveResources, Some("dev/b"))],
        ),
        (
            moved(&refined, disk(8.0, &[("ops", "alice"), ("ops/a", "alice")])),
            &[
                (UnreserveResources, Some("eve")),
                (UnreserveResources, Some("bob")),
                (ReserveResources, Some("ops")),
                (ReserveResources, Some("ops/a")),
            ],
        ),
        (operation("CREATE", &logs), &[(CreateVolume, Some("dev"))]),
        (operation("DESTROY", &logs), &[(DestroyVolume, Some("eve"))]),
        (
            json!({"type": "GROW_VOLUME", "grow_volume": {"volume": logs, "addition": own}}),
            &[(ResizeVolume, Some("dev"))],
        ),
        (
            json!({"type": "SHRINK_VOLUME", "shrink_volume": {"volume": logs, "subtract": {"value": 1}}}),
            &[(ResizeVolume, Some("dev"))],
        ),
        (create_disk(8.0), &[(CreateMountDisk, Some("*"))]),
        (
            json!({"type": "CREATE_DISK", "create_disk": {"source": reserved_raw, "target_type": "BLOCK"}}),
            &[(CreateBlockDisk, Some("dev"))],
        ),
        (destroy("MOUNT"), &[(DestroyMountDisk, Some("*"))]),
        (destroy("BLOCK"), &[(DestroyBlockDisk, Some("*"))]),
        (destroy("RAW"), &[(DestroyRawDisk, Some("*"))]),
    ];
    for (wire, grants) in cases {
        let operation = Operation::parse(&message(wire)).unwrap();
        assert_needs(&mut Cluster::new(config()), grants, |_, caller| permit_operation(caller, &operation).is_ok());
    }
}

#[test]
fn a_forbidden_operation_of_a_framework_is_an_error_and_the_next_goes_on() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"principal": "alice"}));
    grant(&cluster, &[(Action::ReserveResources, Some("dev"))]);
    let own = disk(8.0, &[("dev", "alice")]);
    let steps = [operation("RESERVE", &own), named("x", operation("UNRESERVE", &own)), operation("RESERVE", &own)];
    cluster.accept(&client, &[&offer], json!(steps));
    let status = &cluster.take(&client, "UPDATE_OPERATION_STATUS")[0]["status"];
    assert_eq!((&status["state"], cluster.orders(&agent).len()), (&json!("OPERATION_ERROR"), 2));
    assert!(status["message"].as_str().unwrap().contains("unreserve_resources"));
}

#[test]
fn an_operator_reserves_only_in_its_own_name_and_for_its_own_roles() {
    let mut cluster = Cluster::new(config());
    let (agent, alice) = (cluster.agent(), grant(&cluster, &[(Action::ReserveResources, Some("dev"))]));
    let mut reserve = |reservation| {
        let operation = Operation::parse(&message(operation("RESERVE", &disk(8.0, &[reservation])))).unwrap();
        cluster.master.operate_as(&alice, &agent.id, &operation, cluster.now)
    };
    assert!(matches!(reserve(("dev", "bob")), Err(CallError::Invalid(_))));
    assert!(matches!(reserve(("ops", "alice")), Err(CallError::Forbidden(_))));
    assert_eq!(reserve(("dev", "alice")), Ok(()));
    cluster.settle();
    assert_eq!(cluster.orders(&agent).len(), 1);
}

#[test]
fn each_command_needs_its_own_actions() {
    use Action::*;
    let (mut cluster, agent, client, _) = Cluster::with_offer(json!({"principal": "bob"}));
    let drain = |mark_gone| Command::Drain(agent.id.clone(), v1::DrainConfig { max_grace_period: None, mark_gone });
    let cases: [(Command, &[Grant]); 10] = [
        (Command::Kill { framework: client.id.clone(), task: "t".into() }, &[(TeardownFramework, Some("bob"))]),
        (Command::Teardown(client.id.clone()), &[(TeardownFramework, Some("bob"))]),
        (Command::Deactivate(agent.id.clone()), &[(DeactivateAgent, None)]),
        (Command::Reactivate(agent.id.clone()), &[(ReactivateAgent, None)]),
        (drain(None), &[(DrainAgent, None)]),
        (drain(Some(true)), &[(DrainAgent, None), (MarkAgentGone, None)]),
        (Command::MarkGone(agent.id.clone()), &[(MarkAgentGone, None)]),
        (Command::Schedule(Default::default()), &[(UpdateSchedule, None)]),
        (Command::StartMaintenance(Vec::new()), &[(StartMaintenance, None)]),
        (Command::StopMaintenance(Vec::new()), &[(StopMaintenance, None)]),
    ];
    for (command, grants) in cases {
        assert_needs(&mut cluster, grants, |cluster, caller| {
            let stored = cluster.registry.len();
            let outcome = cluster.master.command_as(caller, command.clone(), cluster.now);
            cluster.settle();
            let is_allowed = !matches!(outcome, Err(CommandError::Forbidden(_)));
            assert!(is_allowed || cluster.registry.len() == stored);
            is_allowed
        });
    }
    assert!(cluster.master.snapshot().frameworks.is_empty());
}

#[test]
fn a_change_of_weights_or_quota_needs_each_of_its_roles() {
    use Action::*;
    let roles = ["dev", "eng/web"].map(|name| Role::parse(name).unwrap());
    let cases: [(PolicyChange, &[Grant]); 5] = [
        (
            PolicyChange::Weights(roles.clone().map(|role| (role, Default::default())).into()),
            &[(UpdateWeight, Some("dev")), (UpdateWeight, Some("eng/%"))],
        ),
        (PolicyChange::Weights(Vec::new()), &[(UpdateWeight, None)]),
        (
            PolicyChange::Quotas { quotas: vec![(roles[0].clone(), Default::default())], force: true },
            &[(UpdateQuota, Some("dev"))],
        ),
        (
            PolicyChange::FirstQuota { role: roles[0].clone(), quota: Default::default(), force: true },
            &[(UpdateQuota, Some("dev"))],
        ),
        (PolicyChange::RemoveQuota(roles[0].clone()), &[(UpdateQuota, Some("dev"))]),
    ];
    for (change, grants) in cases {
        assert_needs(&mut Cluster::new(config()), grants, |cluster, caller| {
            !matches!(
                cluster.master.change_policy_as(caller, change.clone(), cluster.now),
                Err(PolicyError::Forbidden(_))
            )
        });
    }
}
