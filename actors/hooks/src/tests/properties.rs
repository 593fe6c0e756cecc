use proptest::{prelude::*, test_runner::RngSeed};

use super::{dispatch::Bench, *};
use crate::protocol::Envelope;

fn reply(choice: u64) -> Reply {
    match choice % 6 {
        0 => Err(Stop::Reject("no".into())),
        1 => Err(Stop::Fail("broken".into())),
        2 => Ok(Some(task(json!({"task_id": {"value": "u"}})))),
        3 => Ok(Some(task(labels(&["k"])))),
        _ => Ok(None),
    }
}

/// JSON that is close to what the parsers expect.
fn near_json() -> impl Strategy<Value = Value> {
    let words = || {
        let words = "hooks name program url builtin points parameters timeout id task reject stamp agent_lost 1ms";
        prop::sample::select(words.split(' ').map(String::from).collect::<Vec<_>>())
    };
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), words().prop_map(Value::from)];
    leaf.prop_recursive(3, 30, 5, move |inner| {
        let object = prop::collection::vec((words(), inner.clone()), 0..5).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), object]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_call_gets_one_answer_however_replies_and_time_interleave(
        steps in prop::collection::vec((0..8u8, 0..1200u64), 0..80),
        stops in any::<bool>(),
    ) {
        let hooks = [
            json!({"name": "a", "max_in_flight": 2, "timeout": "1secs", "on_failure": "ignore"}),
            json!({"name": "b", "max_in_flight": 1, "timeout": "2secs"}),
        ];
        let (mut bench, mut points) = (Bench::new(&hooks, Daemon::Master), Vec::new());
        for (action, number) in steps {
            match action {
                0..3 => {
                    let point = [PRE, PRE, POST][usize::from(action)];
                    let framework = framework(["f", "g"][number as usize % 2]);
                    bench.call([Call { framework, ..call(points.len() as u64, point) }]);
                    points.push(point);
                }
                3 => bench.pass(number),
                _ if bench.asked.is_empty() => {}
                _ => {
                    let chosen = number as usize / 6 % bench.asked.len();
                    bench.asked.swap(0, chosen);
                    bench.reply(reply(number));
                }
            }
        }
        if stops { bench.state.stop(bench.now) } else { bench.pass(3000) }
        bench.collect();
        bench.answers.sort_by_key(|answer| answer.ticket);
        prop_assert!(bench.answers.iter().map(|answer| answer.ticket).eq(0..points.len() as u64));
        for (answer, point) in bench.answers.iter().zip(points) {
            let passed = matches!(answer.outcome, Outcome::Passed { .. });
            prop_assert!(passed || point == PRE);
        }
        prop_assert_eq!(bench.state.next_deadline(), None);
    }

    #[test]
    fn no_definition_and_no_reply_causes_a_panic(value in near_json(), cut in 0..200usize) {
        let hooks = json!([merged(json!({"name": "h"}), value.clone())]);
        let _ = load(&hooks, &Registry::default(), Daemon::Master);
        let text = merged(json!({"id": 1}), value.clone()).to_string();
        for text in [&value.to_string(), &text, &text[..cut.min(text.len())]] {
            let _ = Modules::default().add(text);
            let _ = Envelope::open(text.as_bytes()).map(|reply| reply.apply(&mut task(json!({}))));
        }
    }
}
