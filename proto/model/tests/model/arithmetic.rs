//! Resource arithmetic, against a model that holds every thousandth and every port singly.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Amount, Format, Name, Quantities, Ranges, Resources, Scalar};
use mesolith_wire::v1;
use proptest::prelude::*;
use serde_json::json;

use crate::{message, seeded};

fn resource() -> impl Strategy<Value = v1::Resource> {
    let value = prop_oneof![
        (prop::sample::select(&["cpus", "licences"][..]), 0..5000_u32)
            .prop_map(|(name, count)| json!({"name": name, "type": "SCALAR", "scalar": {"value": f64::from(count) / 1000.0}})),
        (prop::sample::select(&[0, u64::MAX - 40][..]), 0..30_u64, 0..=11_u64).prop_map(|(base, begin, length)| {
            json!({"name": "ports", "type": "RANGES", "ranges": {"range": {"begin": base + begin, "end": base + begin + length}}})
        }),
        prop::collection::btree_set("[a-e]", 0..4).prop_map(|items| json!({"name": "drives", "type": "SET", "set": {"item": items}})),
        (1..3_u8).prop_map(|size| json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "disk": {"source": {"type": "MOUNT"}}})),
    ];
    let reservations = prop::sample::select(vec![
        json!([]),
        json!([{"type": "STATIC", "role": "a"}]),
        json!([{"type": "DYNAMIC", "role": "a", "principal": "p"}]),
        json!([{"type": "STATIC", "role": "a"}, {"type": "DYNAMIC", "role": "a/b"}]),
    ]);
    (value, reservations).prop_map(|(mut value, reservations)| {
        value["reservations"] = reservations;
        message(value)
    })
}

fn resources() -> impl Strategy<Value = Resources> {
    prop::collection::vec(resource(), 0..8).prop_map(|list| Resources::from_wire(&list).unwrap())
}

#[derive(Debug, Default, PartialEq)]
struct Plain {
    counts: BTreeMap<String, u64>,
    members: BTreeSet<String>,
}

fn plain(resources: &Resources) -> Plain {
    let mut plain = Plain::default();
    for resource in resources.iter() {
        let kind = format!("{} {:?}", resource.name(), resource.reservations());
        match resource.amount() {
            Amount::Scalar(scalar) => _ = plain.counts.insert(kind, (scalar.to_f64() * 1000.0).round() as u64),
            Amount::Whole { size, copies } => _ = plain.counts.insert(format!("{kind} {size}"), *copies),
            Amount::Set(set) => plain.members.extend(set.items().map(|item| format!("{kind} {item}"))),
            Amount::Ranges(ranges) => {
                let ports = ranges.spans().iter().flat_map(|(begin, end)| *begin..=*end);
                plain.members.extend(ports.map(|port| format!("{kind} {port}")));
            }
        }
    }
    plain
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn adding_agrees_with_the_plain_model_in_any_order(a in resources(), b in resources()) {
        let (mut expected, other, mut sum) = (plain(&a), plain(&b), a.clone());
        other.counts.into_iter().for_each(|(kind, count)| *expected.counts.entry(kind).or_default() += count);
        expected.members.extend(other.members);
        sum += &b;
        prop_assert_eq!(plain(&sum), expected);
        prop_assert_eq!(sum, [&b, &a].into_iter().sum());
    }

    #[test]
    fn subtracting_and_containing_agree_with_the_plain_model(a in resources(), b in resources()) {
        let (mut expected, other) = (plain(&a), plain(&b));
        let has = |kind| expected.counts.get(kind).copied().unwrap_or_default();
        let contains = other.members.is_subset(&expected.members) && other.counts.iter().all(|(kind, count)| has(kind) >= *count);
        prop_assert_eq!(a.contains(&b), contains);
        prop_assert_eq!(b.without(&a).is_empty(), contains);

        expected.members = &expected.members - &other.members;
        other.counts.into_iter().for_each(|(kind, count)| _ = expected.counts.entry(kind).and_modify(|own| *own = own.saturating_sub(count)));
        expected.counts.retain(|_, count| *count > 0);
        prop_assert_eq!(plain(&a.without(&b)), expected);
    }

    #[test]
    fn what_is_taken_and_given_back_leaves_no_trace(a in resources(), b in resources()) {
        let (mut rest, part) = (a.clone(), a.without(&b));
        prop_assert!(rest.take(&part));
        rest += &part;
        prop_assert_eq!(&rest, &a);
        prop_assert!(rest.take(&b) || rest == a);

        let mut quantities = Quantities::default();
        quantities += &a;
        quantities -= &part;
        quantities -= &a.without(&part);
        prop_assert_eq!(quantities, Quantities::default());
    }

    #[test]
    fn every_format_reads_back_the_same(a in resources()) {
        for format in [Format::Refined, Format::Legacy, Format::Both] {
            prop_assert_eq!(&Resources::from_wire(&a.to_wire(format, None)).unwrap(), &a);
        }
    }

    #[test]
    fn three_decimals_survive_a_double_up_to_the_largest_amount(thousandths in 0..=1_000_000_000_000_000_u64) {
        let scalar: Scalar = format!("{}.{:03}", thousandths / 1000, thousandths % 1000).parse().unwrap();
        prop_assert_eq!(Scalar::new(scalar.to_f64()), Ok(scalar));
        let (whole, decimals) = (thousandths / 1000, format!(".{:03}", thousandths % 1000));
        prop_assert_eq!(scalar.to_string(), format!("{whole}{}", decimals.trim_end_matches('0').trim_end_matches('.')));
    }
}

#[test]
fn all_ports_that_there_can_be_are_counted_without_overflow() {
    let all = Ranges::new(vec![(0, u64::MAX)]).unwrap();
    assert_eq!(all.count().to_string(), "18446744073709551616");
    assert_eq!(all.without(&all), Ranges::default());
}

#[test]
fn a_mount_disk_is_taken_whole_or_not_at_all() {
    let mount = |size: u8| {
        let disk =
            json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "disk": {"source": {"type": "MOUNT"}}});
        Resources::from_wire(&[message(disk)]).unwrap()
    };
    assert!(!mount(10).contains(&mount(5)));
    assert_eq!((mount(10).without(&mount(10)).is_empty(), mount(10).quantity(&Name::DISK)), (true, Scalar::whole(10)));
}
