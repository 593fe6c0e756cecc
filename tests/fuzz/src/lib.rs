//! What must hold for any input to Mesolith's parsers. Each function panics if it does not. `run`, beside this
//! crate, gives them to libFuzzer.

mod samples;

use std::sync::Arc;

use mesolith_hooks::{Call, Point, Subject};
use mesolith_master::Registration;
use mesolith_model::{Attributes, Format, Quantities, Resources, Role, executor, scheduler, units};
use mesolith_runtime::{http, link::read_frames};
use mesolith_wire::{
    Encoding, Wire,
    link::{ToAgent, ToMaster, to_master},
    recordio::{Decoder, frame},
    v1,
};

pub use self::samples::{TARGETS, Target};

/// The first byte of an input chooses how it is read.
fn choice(input: &[u8]) -> (usize, &[u8]) {
    input.split_first().map_or((0, input), |(first, rest)| (usize::from(*first), rest))
}

/// The codec in both encodings, and the checks of the calls behind it.
pub fn json(input: &[u8]) {
    let (choice, input) = choice(input);
    let encoding = if choice & 4 == 0 { Encoding::Json } else { Encoding::Protobuf };
    match choice % 4 {
        0 => drop(decoded(encoding, input).map(scheduler::Request::parse)),
        1 => drop(decoded(encoding, input).map(executor::Request::parse)),
        2 => drop(decoded::<v1::master::Call>(encoding, input)),
        _ => drop(decoded::<v1::agent::Call>(encoding, input)),
    }
}

/// What has been read can be written in both encodings, and is then read as the same.
fn decoded<M: Wire>(encoding: Encoding, input: &[u8]) -> Option<M> {
    let message = encoding.decode::<M>(input).map_err(|fault| fault.to_string()).ok()?.message;
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let written = encoding.encode(&message);
        let text = String::from_utf8_lossy(&written);
        let again = encoding.decode::<M>(&written).unwrap_or_else(|fault| panic!("{fault}: {text}"));
        assert!(again.ignored.is_empty(), "{:?}: {text}", again.ignored);
        assert!(tree(&again.message) == tree(&message), "{text}\nbecomes {}", tree(&again.message));
    }
    Some(message)
}

/// With its defaults filled in, and its keys in no order.
fn tree(message: &impl Wire) -> serde_json::Value {
    serde_json::from_slice(&Encoding::Json.encode(message)).expect("the codec writes JSON")
}

/// A stream yields the same records however it is cut, and so do those when they are framed again.
pub fn recordio(input: &[u8]) {
    let (size, input) = choice(input);
    let read = |input: &[u8], size: usize| {
        let (mut decoder, mut records) = (Decoder::new(1000), Vec::new());
        let outcome = input.chunks(size).try_for_each(|chunk| {
            decoder.push(chunk);
            std::iter::from_fn(|| decoder.next_record().transpose())
                .try_for_each(|own| own.map(|own| records.push(own)))
        });
        (records, outcome.map(|()| decoder.is_mid_record()))
    };
    let whole = read(input, usize::MAX);
    assert_eq!(read(input, size + 1), whole);
    let framed: Vec<_> = whole.0.iter().flat_map(|record| frame(record)).collect();
    assert_eq!(read(&framed, size + 1), (whole.0, Ok(false)));
}

/// Resources, attributes and the other values that flags spell.
pub fn notation(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    _ = (text.parse::<Quantities>(), units::parse_duration(&text), units::parse_size(&text), Role::parse(&text));
    if let Ok(attributes) = text.parse::<Attributes>() {
        assert_eq!(Attributes::from_wire(attributes.as_wire().to_vec()).as_ref(), Ok(&attributes));
    }
    let Ok(resources) = text.parse::<Resources>() else { return };
    assert_eq!(Resources::from_wire(&resources.to_wire(Format::Refined, None)).as_ref(), Ok(&resources));
    let mut rest = resources.clone();
    assert!(rest.take(&resources) && rest.is_empty(), "{resources} leaves {rest}");
}

/// A connection's bytes are split into the same requests however they are cut.
pub fn requests(input: &[u8]) {
    let (size, input) = choice(input);
    // A fault within a line is found at its end at the latest.
    let input = [input, b"\n"].concat();
    assert_eq!(http::split_requests(input.chunks(size + 1)), http::split_requests([&input[..]]));
}

/// The frames of a link, their messages, and the check of a registration.
pub fn link(input: &[u8]) {
    let (choice, input) = choice(input);
    if choice % 4 == 0 {
        return drop(read_frames::<ToAgent>(input, false));
    }
    for message in read_frames::<ToMaster>(input, choice % 4 == 1).0 {
        if let Some(to_master::Message::Register(register)) = message.message {
            _ = Registration::parse(register);
        }
    }
}

/// The reply of a program or webhook, and the check of what it has changed.
pub fn hook_replies(input: &[u8]) {
    let (choice, reply) = choice(input);
    let (points, task) = (Point::ALL, Box::new(samples::task(choice & 16 != 0)));
    let (point, executor) = (points[choice % 16 % points.len()], Box::<v1::ExecutorInfo>::default());
    let subject = match point {
        Point::AgentLost => Subject::Agent,
        Point::AgentResources => Subject::Resources(task.resources),
        Point::AgentAttributes => Subject::Attributes(Vec::new()),
        Point::TaskStatusLabels => Subject::Status(Box::default()),
        Point::ExecutorEnvironment => Subject::Environment { executor, environment: v1::Environment::default() },
        Point::PostFetch | Point::ExecutorRemoved => {
            Subject::Sandbox { executor, container_id: v1::ContainerId::default(), directory: "/".into() }
        }
        _ => Subject::Task(task),
    };
    let call = Call { ticket: 0, point, framework: None, agent: Arc::default(), subject };
    if let (Subject::Task(old), Ok(Some(Subject::Task(new)))) =
        (&call.subject, mesolith_hooks::read_reply(&call, reply))
    {
        assert_eq!((&new.task_id, &new.agent_id), (&old.task_id, &old.agent_id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_hold_whole_and_damaged() {
        let mut random = fastrand::Rng::with_seed(1);
        for Target { check, samples, .. } in TARGETS {
            for sample in samples() {
                check(&sample);
                for _ in 0..20 {
                    let mut damaged = sample.clone();
                    damaged[random.usize(..sample.len())] = random.u8(..);
                    check(&damaged[..random.usize(sample.len() / 2..2 * sample.len()).min(sample.len())]);
                }
            }
        }
    }
}
