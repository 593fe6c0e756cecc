//! Resources in messages.

use mesolith_model::{Format, Resources};
use mesolith_wire::v1;
use serde_json::{Value, json};

use crate::{assert_names, message};

fn cpus(fields: Value) -> v1::Resource {
    let mut resource = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1.0}});
    resource.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    message(resource)
}

#[test]
fn the_old_and_the_new_format_mean_the_same() {
    let pairs = [
        (json!({"role": "*"}), json!({})),
        (json!({"role": "web"}), json!({"reservations": {"type": "STATIC", "role": "web"}})),
        (
            json!({"role": "web", "reservation": {"principal": "p"}}),
            json!({"reservations": {"type": "DYNAMIC", "role": "web", "principal": "p"}}),
        ),
    ];
    for (old, new) in pairs.map(|(old, new)| (vec![cpus(old)], vec![cpus(new)])) {
        assert_eq!(Resources::from_wire(&old).unwrap().to_wire(Format::Refined, None), new);
        assert_eq!(Resources::from_wire(&new).unwrap().to_wire(Format::Legacy, None), old);
    }
}

#[test]
fn reservations_merge_only_if_their_labels_are_the_same_in_some_order() {
    let labelled = |keys: &[&str]| {
        let labels: Vec<_> = keys.iter().map(|key| json!({"key": key})).collect();
        cpus(json!({"reservations": {"type": "DYNAMIC", "role": "web", "labels": {"labels": labels}}}))
    };
    let all = Resources::from_wire(&[labelled(&["a", "b"]), labelled(&["b", "a"]), labelled(&["a"])]).unwrap();
    let mut amounts: Vec<_> = all.iter().map(|resource| resource.quantity().to_f64()).collect();
    amounts.sort_by(f64::total_cmp);
    assert_eq!(amounts, [1.0, 2.0]);
}

#[test]
fn a_malformed_resource_is_refused_with_the_cause() {
    let ranges = |spans: Value| json!({"name": "ports", "type": "RANGES", "scalar": null, "ranges": {"range": spans}});
    let cases = [
        (json!({"name": ""}), "needs a name"),
        (json!({"scalar": null}), "needs the field 'scalar'"),
        (json!({"scalar": {"value": -1}}), "-1"),
        (json!({"scalar": {"value": "NaN"}}), "NaN"),
        (json!({"scalar": {"value": "Infinity"}}), "inf"),
        (json!({"scalar": {"value": 0.0004}}), "0.001"),
        (json!({"name": "gpus", "scalar": {"value": 0.5}}), "whole"),
        (ranges(json!([{"begin": 5, "end": 1}])), "5-1"),
        (ranges(json!([{"begin": 1, "end": 5}, {"begin": 5, "end": 6}])), "overlap"),
        (json!({"name": "x", "type": "SET", "scalar": null, "set": {"item": ["a", "a"]}}), "twice"),
        (json!({"reservation": {}}), "other than *"),
        (json!({"reservations": {"role": "web"}}), "STATIC or DYNAMIC"),
        (json!({"reservations": [{"type": "STATIC", "role": "a"}, {"type": "DYNAMIC", "role": "ab"}]}), "beneath"),
        (json!({"role": "db", "reservations": {"type": "STATIC", "role": "web"}}), "contradict"),
        (json!({"disk": {}}), "named disk"),
        (json!({"shared": {}}), "persistent volume"),
        (json!({"name": "disk", "disk": {"source": {"type": "RAW", "path": {}}}}), "neither"),
    ];
    for (fields, cause) in cases {
        assert_names(Resources::from_wire(&[cpus(fields)]), cause);
    }
}
