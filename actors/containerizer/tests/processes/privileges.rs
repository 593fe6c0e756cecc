//! Resource limits, capabilities and no_new_privs.

use mesolith_containerizer::{Launch, Stage, StartError};
use mesolith_wire::v1::{CapabilityInfo, capability_info::Capability};
use serde_json::{Value, json};

use crate::isolated::{IDLE, Machine, asking};

tests![
    rlimits_apply_and_one_that_cannot_is_named,
    a_container_has_the_capabilities_that_it_may_ask_for_and_so_has_a_visit,
    privileges_whose_isolator_is_off_are_refused,
];

fn rlimits(rlimits: Value) -> Value {
    json!({"rlimit_info": {"rlimits": rlimits}})
}

fn rlimits_apply_and_one_that_cannot_is_named() {
    let machine = Machine::new("posix/rlimits,linux/nnp");
    let agent = machine.try_start(&[]).unwrap();
    let files = |soft: Value, hard: Value| json!({"type": "RLMT_NOFILE", "soft": soft, "hard": hard});
    let launch = agent.shell("a", "ulimit -Sn; ulimit -Hn; grep NoNewPrivs /proc/self/status");
    assert_eq!(agent.output(asking(launch, rlimits(json!([files(json!(20), json!(30))])))), "20\n30\nNoNewPrivs:\t1\n");
    let cases = [
        (json!([files(json!(20), json!(null))]), "RLMT_NOFILE needs both"),
        (json!([files(json!(30), json!(20))]), "above the 'hard' of 20"),
        (json!([files(json!(20), json!(30)), files(json!(20), json!(30))]), "given twice"),
        (json!([{"soft": 1, "hard": 1}]), "no type"),
        (json!([files(json!(null), json!(null))]), "cannot set RLMT_NOFILE: operation not permitted"),
    ];
    for (asked, words) in cases {
        agent.assert_fails(asking(agent.shell("b", ""), rlimits(asked)), Stage::Isolation, words);
    }
}

fn a_container_has_the_capabilities_that_it_may_ask_for_and_so_has_a_visit() {
    let set = |all: &[Capability]| Some(CapabilityInfo { capabilities: all.iter().map(|own| *own as i32).collect() });
    let mut machine = Machine::new("linux/capabilities");
    machine.config.bounding_capabilities = set(&[Capability::Chown, Capability::Kill]);
    let Some(agent) = machine.start() else { return };
    let show = "echo $(grep -E 'Cap(Eff|Bnd)' /proc/self/status | cut -c23-)";
    let nobody = |launch| Launch { user: Some("nobody".into()), ..launch };
    let wish = |field: &str, name: &str| json!({"linux_info": {field: {"capabilities": [name]}}});
    assert_eq!(agent.output(agent.shell("root", show)), "21 21\n");
    assert_eq!(agent.output(nobody(agent.shell("none", show))), "00 21\n");
    assert_eq!(
        agent.output(asking(nobody(agent.shell("some", show)), wish("effective_capabilities", "KILL"))),
        "20 21\n"
    );
    for field in ["effective_capabilities", "bounding_capabilities"] {
        agent.assert_fails(asking(agent.shell("more", ""), wish(field, "NET_RAW")), Stage::Isolation, "lack NET_RAW");
    }
    agent.launch(asking(agent.shell("less", IDLE), wish("bounding_capabilities", "CHOWN")));
    agent.launch(agent.visit("less", "visit", &format!("test \"$({show})\" = '01 01'")));
    assert_eq!(agent.status("visit"), Some(0));

    drop(agent);
    machine.config.effective_capabilities = set(&[Capability::SysTime]);
    assert!(matches!(machine.try_start(&[]), Err(StartError::Isolation(reason)) if reason.contains("lack SYS_TIME")));
}

fn privileges_whose_isolator_is_off_are_refused() {
    let machine = Machine::new("");
    let agent = machine.try_start(&[]).unwrap();
    let capabilities = json!({"linux_info": {"effective_capabilities": {}}});
    agent.assert_fails(asking(agent.shell("a", ""), capabilities), Stage::Isolation, "lacks linux/capabilities");
    let core = rlimits(json!([{"type": "RLMT_CORE"}]));
    agent.assert_fails(asking(agent.shell("a", ""), core), Stage::Isolation, "lacks posix/rlimits");
}
