//! The operator calls that master and agent answer alike.
//!
//! Both APIs give these calls, their answers and their fields the same names and numbers, so the master's messages
//! serve for both.

use actix_web::HttpResponse;
use mesolith_access::{Action, Caller};
use mesolith_model::units::duration_from_wire;
use mesolith_wire::v1::master::call::Type;
use mesolith_wire::v1::master::{Call, Response, response};
use mesolith_wire::{Wire, v1};
use prost::Message;

use super::files::{MOST_READ, at_most};
use super::{Daemon, Refusal, Reply, attached, standard};
use crate::files::Chunk;
use crate::logging;

/// Whether [`answer_shared_call`] takes the operator call with this `type`: health, flags, version, metrics, the
/// logging level and files.
pub fn is_shared_call(kind: Option<i32>) -> bool {
    kind.is_some_and(|kind| (Type::GetHealth as i32..=Type::ReadFile as i32).contains(&kind))
}

/// The field that a call of the type named `kind` must have, or a 400.
pub fn argument<T>(field: Option<T>, kind: &str) -> Result<T, Refusal> {
    let missing = || format!("a call of type {kind} needs the field '{}'", kind.to_lowercase());
    field.ok_or_else(|| Refusal::bad_request(missing()))
}

/// Answers an operator call of either daemon for which [`is_shared_call`] holds.
pub async fn answer_shared_call(
    call: &impl Wire,
    reply: &Reply,
    daemon: &dyn Daemon,
    caller: &Caller,
) -> Result<HttpResponse, Refusal> {
    let stray = |_| Refusal::bad_request("the call has a field that belongs to another type of call");
    let call = Call::decode(&call.encode_to_vec()[..]).map_err(stray)?;
    let (name, mut response) = (call.r#type().as_str_name(), Response::default());
    response.r#type = response::Type::from_str_name(name).map(Into::into);
    match call.r#type() {
        Type::GetHealth => response.get_health = Some(response::GetHealth { healthy: true }),
        Type::GetFlags => {
            caller.check(Action::ViewFlags, None)?;
            let flags = daemon.flags().clone().into_iter().map(|(name, value)| v1::Flag { name, value: Some(value) });
            response.get_flags = Some(response::GetFlags { flags: flags.collect() });
        }
        Type::GetVersion => {
            let version = || Some(response::GetVersion { version_info: standard::VERSION.clone() });
            return reply.build(move || Response { get_version: version(), ..response }).await;
        }
        Type::GetMetrics => {
            caller.check(Action::GetEndpoint, Some("/metrics/snapshot"))?;
            let all = daemon.metrics_for(caller.clone()).await?;
            let metric = |(name, value): (&str, f64)| v1::Metric { name: name.into(), value: Some(value) };
            let metrics = move || Some(response::GetMetrics { metrics: all.iter().map(metric).collect() });
            return reply.build(move || Response { get_metrics: metrics(), ..response }).await;
        }
        Type::GetLoggingLevel => {
            response.get_logging_level = Some(response::GetLoggingLevel { level: logging::verbosity() });
        }
        Type::SetLoggingLevel => {
            let wanted = argument(call.set_logging_level, name)?;
            let duration = duration_from_wire(&wanted.duration).map_err(|fault| fault.within("duration").0);
            standard::set_verbosity(caller, wanted.level, duration.map_err(Refusal::bad_request)?)?;
            return Ok(reply.ok());
        }
        Type::ListFiles => {
            let file_infos = attached::list(daemon, caller, &argument(call.list_files, name)?.path).await?;
            response.list_files = Some(response::ListFiles { file_infos });
        }
        Type::ReadFile => {
            let wanted = argument(call.read_file, name)?;
            let length = at_most(wanted.length, MOST_READ);
            let Chunk { size, data } =
                attached::read(daemon, caller, &wanted.path, Some(wanted.offset), length).await?;
            response.read_file = Some(response::ReadFile { size, data });
        }
        _ => return Err(Refusal::not_supported(format!("the operator call {name}"))),
    }
    reply.build(|| response).await
}
