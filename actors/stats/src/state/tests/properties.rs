use std::collections::{BTreeMap, BTreeSet};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

const CONTAINERS: [&str; 4] = ["a.1", "a.2", "b", "job"];
const TASKS: [Option<&str>; 4] = [None, Some("t"), Some("u"), Some("v")];

fn stored(it: &Harness, container: &str, task: Option<&str>) -> Option<String> {
    let entry = it.store.entries.values().find(|entry| entry.container.as_str() == container && !entry.terminated)?;
    task.map_or(entry.own(), |task| Some(entry.task(task)?.1)).map(|document| document.json.to_string())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_happens_what_runs_keeps_its_latest_export_and_a_refusal_changes_nothing(
        steps in vec((0..12_u8, 0..4_usize, 0..4_usize, 9..2500_usize), 0..120),
    ) {
        let config = Config { max_size: 4000, max_rate: 8.try_into().unwrap(), memory: 14_000, retention: RETENTION };
        let (mut it, everything) = (Harness::new(config, &CONTAINERS), Filter::default());
        let (mut running, mut latest, mut versions) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
        for (action, container, task, size) in steps {
            let (container, task) = (CONTAINERS[container], TASKS[task]);
            match (action, task) {
                (0, _) => it.start(container),
                (1, None) => {
                    it.end(container);
                    running.retain(|&(other, _)| other != container);
                    latest.retain(|&(other, _), _| other != container);
                }
                (1..=3, Some(task)) if it.store.roster.contains_key(container) => {
                    it.start_task(container, task);
                    running.insert((container, task));
                }
                (4 | 5, Some(task)) => {
                    it.end_task(container, task);
                    running.remove(&(container, task));
                    latest.remove(&(container, Some(task)));
                }
                (2..=5, _) => it.pass(RETENTION / 3),
                _ => {
                    let (before, json) = (it.text(&everything), padded(size));
                    let json = if size % 10 == 0 { json[1..].to_owned() } else { json };
                    if it.export(container, task, &json).is_err() {
                        prop_assert_eq!(it.text(&everything), before);
                        continue;
                    }
                    prop_assert_eq!(stored(&it, container, task), Some(json.clone()));
                    if task.is_none_or(|task| running.contains(&(container, task))) {
                        latest.insert((container, task), json);
                    }
                }
            }
            for (&(container, task), json) in &latest {
                prop_assert_eq!(stored(&it, container, task), Some(json.clone()));
            }
            let text = it.text(&everything);
            prop_assert_eq!(&*versions.entry(it.store.summary(&everything).version).or_insert(text.clone()), &text);
        }
        CONTAINERS.iter().for_each(|container| it.end(container));
        it.pass(RETENTION);
        prop_assert_eq!(it.metric("memory_bytes"), 0);
    }
}
