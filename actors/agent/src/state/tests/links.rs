use mesolith_model::link::REVISION;
use mesolith_providers::Report;
use mesolith_wire::link::{self, to_agent::Message as Order, to_master::Message};
use serde_json::json;

use super::harness::{Machine, NOTHING};

fn elected(election: u64) -> link::Registered {
    link::Registered { election: Some(election), ..Default::default() }
}

#[test]
fn a_deposed_master_has_none_of_its_orders_carried_out() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({}));
    machine.open_link();
    machine.admit(elected(7));
    let abandon = || Order::Abandon(link::Abandon { runs: vec![1] });

    machine.open_link();
    assert_eq!(machine.order(abandon()), ["register"]);
    assert_eq!(machine.admit(elected(6)), ["droplink"]);
    assert_eq!((machine.launch(2, json!({})), machine.agent.is_registered()), (vec![], false));

    machine.open_link();
    machine.order(abandon());
    assert_eq!(machine.admit(elected(7)), ["terminate"]);
}

#[test]
fn the_account_waits_for_the_provider_manager_and_what_it_meant_for_an_earlier_link_is_dropped() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({}));
    machine.agent.link_opened(machine.now);
    assert_eq!(machine.exited(0), NOTHING);
    let mut report = |report| {
        machine.agent.providers_reported(report, machine.now);
        machine.outcome()
    };
    let account = |link| Report::Account { link, providers: vec![Default::default()], operations: vec![] };
    let left = |link| Report::Link { link, message: Message::ProviderLeft(Default::default()).into() };
    assert_eq!([report(account(1)), report(left(1))], [NOTHING; 2]);
    assert_eq!(report(account(2)), ["register"]);
    assert_eq!((machine.registration().providers.len(), machine.registration().revision), (1, Some(REVISION)));
    assert_eq!(machine.admit(Default::default()), ["t1 TASK_FINISHED"]);
    machine.agent.providers_reported(left(2), machine.now);
    assert_eq!(machine.outcome(), ["providerleft"]);
}

#[test]
fn the_account_of_a_task_ends_with_the_status_that_awaits_its_acknowledgement() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, json!({}));
    machine.started();
    machine.acknowledge(1);
    machine.exited(0);
    machine.open_link();
    machine.outcome();
    let task = &machine.registration().tasks[0].task;
    let history: Vec<_> = task.statuses.iter().map(|status| status.state().as_str_name()).collect();
    assert_eq!((history, task.state().as_str_name()), (vec!["TASK_STARTING", "TASK_RUNNING"], "TASK_FINISHED"));
}
