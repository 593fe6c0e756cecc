use mesolith_model::{CallError, Ledger, Operation};
use mesolith_wire::{
    json,
    link::{self, to_agent::Message},
    v1::{self, TaskState::*},
};
use serde_json::{Value, json};

use super::harness::{Client, Cluster, Link, merged, task};

pub fn reserved(name: &str, amount: f64, lifetime: &str) -> Value {
    let labels = json!({"labels": {"key": "mesolith.lifetime", "value": lifetime}});
    json!({"name": name, "type": "SCALAR", "scalar": {"value": amount}, "reservations": {"type": "DYNAMIC", "role": "dev", "labels": labels}})
}

pub fn volume(disk: Value, shared: bool) -> Value {
    let place = json!({"persistence": {"id": "logs"}, "volume": {"container_path": "data", "mode": "RW"}});
    merged(disk, json!({"disk": place, "shared": shared.then(|| json!({}))}))
}

pub fn operation(kind: &str, resource: &Value) -> Value {
    let field = if kind.ends_with("RESERVE") { "resources" } else { "volumes" };
    json!({"type": kind, kind.to_lowercase(): {field: [resource]}})
}

pub fn operate(cluster: &mut Cluster, agent: &Link, operation: Value) -> Result<(), CallError> {
    let decoded =
        json::from_slice(operation.to_string().as_bytes()).map_err(|fault| CallError::invalid(fault.to_string()))?;
    let operation = Operation::parse(&decoded.message)?;
    let outcome = cluster.master.operate(&agent.id, &operation, cluster.now);
    cluster.settle();
    outcome
}

fn reservations(cluster: &Cluster) -> (f64, f64) {
    (cluster.metric("master/reservations"), cluster.metric("master/reservations_orphaned"))
}

fn leave_role(cluster: &mut Cluster, client: &Client) -> Client {
    cluster.subscribe(json!({"id": {"value": client.id}, "roles": ["ops"], "checkpoint": true}))
}

#[test]
fn the_steps_of_an_accept_reach_the_agent_in_order_and_a_bad_one_is_passed_over() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let disk = reserved("disk", 8.0, "ever");
    let launch = |id, fields| json!({"type": "LAUNCH", "launch": {"task_infos": task(&offer, id, fields)}});
    let (create, user) =
        (operation("CREATE", &volume(disk.clone(), false)), json!({"resources": volume(disk.clone(), false)}));
    cluster.accept(
        &client,
        &[&offer],
        json!([create, launch("a", json!({})), operation("RESERVE", &disk), create, launch("b", user)]),
    );

    let kinds: Vec<_> = cluster.orders(&agent).iter().map(|order| matches!(order, Message::Convert(_))).collect();
    assert_eq!(kinds, [false, true, true, false]);
    let refused = &cluster.master.frameworks[client.id.as_str()].refused;
    assert!(
        refused.len() == 1 && refused[0].operation == "CREATE" && refused[0].cause.contains("lacks"),
        "{refused:?}"
    );
}

#[test]
fn an_operator_overtakes_proposals_and_rescinds_only_for_a_call_that_succeeds() {
    let (mut cluster, agent, client, _) = Cluster::with_offer(json!({}));
    let too_much = operate(&mut cluster, &agent, operation("RESERVE", &reserved("cpus", 5.0, "ever")));
    assert!(matches!(too_much, Err(CallError::Conflict(_))) && cluster.take(&client, "RESCIND").is_empty());

    cluster.delays_proposals = true;
    for _ in 0..2 {
        operate(&mut cluster, &agent, operation("RESERVE", &reserved("cpus", 1.0, "ever"))).unwrap();
    }
    cluster.delays_proposals = false;
    cluster.settle();
    assert_eq!((cluster.take(&client, "RESCIND").len(), cluster.offered_cpus(&client)), (1, 4.0));
}

#[test]
fn a_shared_volume_comes_with_every_offer_and_outlasts_its_last_process() {
    let capabilities = ["MULTI_ROLE", "RESERVATION_REFINEMENT", "SHARED_RESOURCES"].map(|name| json!({"type": name}));
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"capabilities": capabilities}));
    let (disk, shared) = (reserved("disk", 8.0, "ever"), volume(reserved("disk", 8.0, "ever"), true));
    cluster.accept(&client, &[&offer], json!([operation("RESERVE", &disk), operation("CREATE", &shared)]));
    let offer = cluster.offers(&client).remove(0);
    let users =
        cluster.launch(&client, &agent, &offer, &["a", "b"].map(|id| task(&offer, id, json!({"resources": shared}))));
    cluster.call(&client, "TEARDOWN", json!({})).unwrap();

    for user in &users {
        assert!(
            operate(&mut cluster, &agent, operation("DESTROY", &shared)).unwrap_err().to_string().contains("in use")
        );
        cluster.update(&agent, user, TaskKilled, TaskKilled);
    }
    assert_eq!((users.len(), operate(&mut cluster, &agent, operation("DESTROY", &shared))), (2, Ok(())));
}

#[test]
fn a_bound_reservation_goes_with_its_role_and_its_last_task_and_the_others_are_orphans() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"failover_timeout": 60}));
    let (bound, plain) = (reserved("cpus", 1.0, "framework"), reserved("cpus", 1.0, "ever"));
    cluster.accept(&client, &[&offer], json!([operation("RESERVE", &bound), operation("RESERVE", &plain)]));
    let offer = cluster.offers(&client).remove(0);
    let user = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({"resources": bound}))]).remove(0);
    cluster.hang_up(&client);
    assert_eq!(reservations(&cluster), (2.0, 0.0));

    leave_role(&mut cluster, &client);
    assert_eq!(reservations(&cluster), (2.0, 2.0));
    cluster.update(&agent, &user, TaskFinished, TaskFinished);
    assert_eq!(reservations(&cluster), (1.0, 1.0));
}

#[test]
fn a_bound_reservation_on_an_absent_agent_goes_when_that_is_back_unless_it_holds_a_volume() {
    for (has_volume, left) in [(false, 0.0), (true, 1.0)] {
        let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
        let disk = reserved("disk", 8.0, "framework");
        let steps = [operation("RESERVE", &disk), operation("CREATE", &volume(disk, false))];
        cluster.accept(&client, &[&offer], json!(steps[..=usize::from(has_volume)]));
        let facts = cluster.master.reservations().0.remove(0);
        let estate = link::Estate {
            total: facts.total.to_wire(mesolith_model::Format::Refined, None),
            ledger: Ledger::to_wire(&facts.ledger),
        };
        cluster.cut(&agent);
        cluster.call(&client, "TEARDOWN", json!({})).unwrap();
        assert_eq!(reservations(&cluster), (1.0, 1.0));

        let id = Some(v1::AgentId { value: agent.id.clone() });
        cluster.register(agent.port, |register| (register.info.id, register.estate) = (id, Some(estate)));
        assert_eq!(reservations(&cluster), (left, left));
    }
}
