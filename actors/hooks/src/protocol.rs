//! The JSON that programs and webhooks read and write.

use std::io::Write;

use mesolith_wire::{Encoding, Wire, json};
use serde_json::value::RawValue;

use crate::{Call, Context, Parameters, Reply, Stop, Subject, Verdict, members::Members, state::rules};

/// The longest reply, in bytes.
pub const LONGEST_REPLY: usize = 16 << 20;
/// How much memory the message in a reply may take.
const LARGEST_DECODED: usize = 64 << 20;

pub fn too_long() -> String {
    format!("a reply is longer than {}", mesolith_model::units::format_size(LONGEST_REPLY as u64))
}

/// Writes the requests of one hook.
pub struct Requests {
    parameters: String,
}

impl Requests {
    pub fn new(parameters: &Parameters) -> Self {
        // Like the rest of the line these are ASCII, so that a reader in any locale gets them right.
        let escape = |c: char| match c.is_ascii() {
            true => c.to_string(),
            false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        Self { parameters: serde_json::Value::from(parameters.clone()).to_string().chars().map(escape).collect() }
    }

    /// One line, with its end.
    pub fn line(&self, call: &Context, subject: &Subject) -> Vec<u8> {
        let mut out = Vec::with_capacity(2048);
        let _ = write!(out, r#"{{"id":{},"point":"{}""#, call.id, call.point);
        match subject {
            Subject::Task(task) => member(&mut out, "task", &**task),
            Subject::Environment { executor, environment } => {
                member(&mut out, "executor", &**executor);
                member(&mut out, "environment", environment);
            }
            Subject::Status(status) => member(&mut out, "status", &**status),
            Subject::Sandbox { executor, container_id, directory } => {
                member(&mut out, "executor", &**executor);
                member(&mut out, "container_id", container_id);
                let _ = write!(out, r#","directory":{}"#, serde_json::Value::from(directory.to_string_lossy()));
            }
            Subject::Agent => {}
            Subject::Resources(all) => list(&mut out, "resources", all),
            Subject::Attributes(all) => list(&mut out, "attributes", all),
        }
        if let Some(framework) = &call.framework {
            member(&mut out, "framework", framework.info());
        }
        member(&mut out, "agent", &*call.agent);
        let _ = writeln!(out, r#","parameters":{}}}"#, self.parameters);
        out
    }
}

fn member(out: &mut Vec<u8>, key: &str, message: &impl Wire) {
    let _ = write!(out, r#","{key}":"#);
    json::write(message, out);
}

fn list(out: &mut Vec<u8>, key: &str, messages: &[impl Wire]) {
    let _ = write!(out, r#","{key}":[{}]"#, messages.iter().map(json::to_string).collect::<Vec<_>>().join(","));
}

/// A reply whose id is known. The rest is not checked yet.
pub struct Envelope<'a> {
    pub id: u64,
    members: Members<'a>,
}

impl<'a> Envelope<'a> {
    pub fn open(reply: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(reply).map_err(|_| "expected UTF-8 text")?;
        let members = Members::parse(text.trim_start_matches('\u{feff}'))?;
        let id = members.get("id", "the number from the request")?;
        Ok(Self { id: id.ok_or("\"id\" is missing")?, members })
    }

    /// Does to `subject` what the reply says.
    pub fn apply(&self, subject: &mut Subject) -> Verdict {
        self.read(subject).unwrap_or_else(|fault| Err(Stop::Fail(format!("bad reply: {fault}"))))
    }

    fn read(&self, subject: &mut Subject) -> Result<Verdict, String> {
        let key = match subject {
            Subject::Task(_) => Some("task"),
            Subject::Environment { .. } => Some("environment"),
            Subject::Status(_) => Some("status"),
            Subject::Resources(_) => Some("resources"),
            Subject::Attributes(_) => Some("attributes"),
            Subject::Sandbox { .. } | Subject::Agent => None,
        };
        self.members.allow(&["id", "reject", "error"].into_iter().chain(key).collect::<Vec<_>>())?;
        if let Some(reason) = self.members.get("reject", "a string that says why")? {
            return Ok(Err(Stop::Reject(reason)));
        }
        if let Some(cause) = self.members.get("error", "a string that says what went wrong")? {
            return Ok(Err(Stop::Fail(cause)));
        }
        let Some((key, text)) = key.and_then(|key| Some((key, self.members.raw(key)?))) else { return Ok(Ok(())) };
        let replaced = match subject {
            Subject::Task(task) => replace(&mut **task, text),
            Subject::Environment { environment, .. } => replace(environment, text),
            Subject::Status(status) => replace(&mut **status, text),
            Subject::Resources(all) => replace_list(all, text),
            Subject::Attributes(all) => replace_list(all, text),
            Subject::Sandbox { .. } | Subject::Agent => Ok(()),
        };
        replaced.map(Ok).map_err(|fault| format!("{key}: {fault}"))
    }
}

/// For the fuzzer: what a reply makes of the subject of `call`, if that is a change that its point allows.
#[doc(hidden)]
pub fn read_reply(call: &Call, reply: &[u8]) -> Reply {
    let mut subject = call.subject.clone();
    Envelope::open(reply).map_err(Stop::Fail)?.apply(&mut subject)?;
    Ok(rules::admit(call, &call.subject, subject)?)
}

/// Whether two messages differ in nothing but defaults that the trip through JSON has filled in.
pub fn same<M: Wire + PartialEq>(one: &M, other: &M) -> bool {
    one == other || json::to_vec(one) == json::to_vec(other)
}

fn replace<M: Wire + PartialEq>(message: &mut M, text: &str) -> Result<(), String> {
    let new = decode(text)?;
    if !same(message, &new) {
        *message = new;
    }
    Ok(())
}

fn replace_list<M: Wire + PartialEq>(messages: &mut Vec<M>, text: &str) -> Result<(), String> {
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| "expected a list")?;
    let new = items.iter().map(|item| decode(item.get())).collect::<Result<Vec<M>, _>>()?;
    if new.len() != messages.len() || !new.iter().zip(&*messages).all(|(new, old)| same(new, old)) {
        *messages = new;
    }
    Ok(())
}

fn decode<M: Wire>(text: &str) -> Result<M, String> {
    let decoded = Encoding::Json.decode_within(text.as_bytes(), LARGEST_DECODED).map_err(|error| error.to_string())?;
    decoded.ignored.first().map_or(Ok(decoded.message), |ignored| Err(ignored.to_string()))
}
