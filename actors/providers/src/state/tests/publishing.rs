use mesolith_model::Run;
use mesolith_wire::v1::{
    self,
    resource_provider::{Call, call, call::update_publish_resources_status::Status, event::PublishResources},
};
use serde_json::json;

use super::harness::*;
use crate::{Report, Request};

fn ask(harness: &mut Harness, needed: &[v1::Resource], in_use: &[v1::Resource]) -> Vec<PublishResources> {
    harness.request(Request::Publish { run: Run(1), needed: total(needed), in_use: total(in_use) });
    harness.events.drain(..).filter_map(|(_, event)| event?.publish_resources).collect()
}

fn answer(harness: &mut Harness, peer: &Peer, request: &PublishResources, status: Status) -> Option<String> {
    let update = Some(call::UpdatePublishResourcesStatus { uuid: request.uuid.clone(), status: status.into() });
    let r#type = Some(call::Type::UpdatePublishResourcesStatus.into());
    harness.call(peer, Call { r#type, update_publish_resources_status: update, ..Default::default() }).unwrap()
}

fn outcomes(harness: &mut Harness) -> Vec<Result<(), String>> {
    let outcome = |report| if let Report::Published { outcome, .. } = report { Some(outcome) } else { None };
    harness.reports.drain(..).filter_map(outcome).collect()
}

#[test]
fn a_launch_waits_for_each_of_its_providers_which_hear_of_all_their_resources_in_use() {
    let (mut harness, first) = Harness::with_provider();
    let second = harness.join();
    let requests = ask(&mut harness, &[first.raw(10), second.raw(20)], &[first.raw(5), first.mount(7)]);
    assert_eq!([&requests[0].resources[..], &requests[1].resources], [[first.raw(15)], [second.raw(20)]]);
    assert!(answer(&mut harness, &first, &requests[1], Status::Ok).is_some(), "that one is not its own");
    answer(&mut harness, &first, &requests[0], Status::Ok);
    assert_eq!(outcomes(&mut harness), []);
    answer(&mut harness, &second, &requests[1], Status::Ok);
    assert_eq!(outcomes(&mut harness), [Ok(())]);
}

#[test]
fn a_shared_volume_is_published_once_however_many_hold_it() {
    let (mut harness, peer) = Harness::with_provider();
    let mut volume = v1::Resource { shared: Some(Default::default()), ..reserved(peer.mount(10)) };
    volume.disk.as_mut().unwrap().persistence = Some(message(json!({"id": "v"})));
    let (once, twice) = ([volume.clone()], [volume.clone(), volume]);
    harness.state(&peer, 2, &once, &[]);
    assert_eq!(ask(&mut harness, &twice, &once)[0].resources, once);
}

#[test]
fn a_launch_fails_once_with_the_cause() {
    type Mishap = fn(&mut Harness, &Peer, &[PublishResources]);
    let cases: [(u32, Mishap, &str); 4] = [
        (10, |harness, peer, asked| _ = answer(harness, peer, &asked[0], Status::Failed), "has failed to publish"),
        (10, |harness, peer, _| harness.disconnect(peer), "it has disconnected"),
        (10, |_, _, _| (), "in 60s"),
        (101, |_, _, _| (), "no longer has"),
    ];
    for (size, mishap, cause) in cases {
        let (mut harness, peer) = Harness::with_provider();
        let asked = ask(&mut harness, &[peer.raw(size)], &[]);
        mishap(&mut harness, &peer, &asked);
        harness.wait(60);
        assert!(matches!(&outcomes(&mut harness)[..], [Err(fault)] if fault.contains(cause)), "{cause}");
        harness.disconnect(&peer);
        ask(&mut harness, &[peer.raw(1)], &[]);
        assert!(matches!(&outcomes(&mut harness)[..], [Err(fault)] if fault.ends_with("is not connected")));
    }
}
