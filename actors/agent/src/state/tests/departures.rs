use mesolith_wire::link::{self, to_agent::Message as Order};
use serde_json::json;

use super::{
    harness::{Machine, NOTHING, SECOND},
    volumes::{convert, disk, volume},
};

#[test]
fn an_agent_that_leaves_ends_all_in_silence_and_returns_as_a_new_one_with_its_volumes() {
    let mut machine = Machine::new(&[]).with_executor();
    convert(&mut machine, &disk(), &volume());
    machine.run(2, json!({}));
    machine.agent.leave(machine.now);
    assert_eq!(machine.outcome(), ["leave", "SHUTDOWN", "terminate"]);
    assert_eq!((machine.launch(3, json!({})), machine.exited(15)), (vec![], vec!["t2 ended".to_owned()]));
    assert_eq!((machine.wait(SECOND * 5), machine.agent.is_closed()), (vec!["kill".to_owned()], false));
    assert_eq!(machine.connect(), ["droplink"]);

    machine.restart();
    assert_eq!((machine.agent.id(), machine.store.tasks.len()), (None, 0));
    machine.connect();
    assert!(machine.registration().estate.is_some());
}

#[test]
fn a_shutdown_in_place_of_the_admission_takes_the_id_only_if_it_says_so() {
    for forget_id in [false, true] {
        let mut machine = Machine::new(&[]);
        machine.run(1, json!({}));
        machine.open_link();
        let order = Order::Shutdown(link::Shutdown { reason: "it is gone".into(), forget_id: Some(forget_id) });
        assert_eq!(machine.order(order), ["register", "terminate"]);
        machine.exited(15);
        assert!(machine.agent.is_closed() && machine.agent.departure().unwrap().ends_with("it is gone"));
        machine.restart();
        assert_eq!((machine.agent.id().is_none(), machine.agent.departure()), (forget_id, None));
    }
}

#[test]
fn cleaning_up_ends_the_old_tasks_whatever_the_flags() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({}));
    (machine.config.recovery.cleans_up, machine.config.resources) = (true, "mem:1".parse().unwrap());
    assert_eq!(machine.try_restart().unwrap(), ["terminate"]);
    assert_eq!([machine.started(), machine.exited(15)], [NOTHING; 2]);
    assert!(machine.agent.is_closed() && machine.store.tasks.is_empty());
}
