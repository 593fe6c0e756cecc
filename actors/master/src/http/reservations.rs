//! An operator's calls on reservations and volumes, the older endpoints for them, and `/reservations`.

use actix_web::{HttpRequest, HttpResponse, Route, web};
use mesolith_access::Caller;
use mesolith_model::{CallError, Claim, Format, Invalid, Operation, legacy::Each};
use mesolith_runtime::{
    Time,
    http::{self, Form, Refusal},
};
use mesolith_wire::{
    json::{self, AsJson},
    v1::{
        self,
        master::{Call, call::Type},
        offer::operation::{self, Type as Kind},
    },
};
use serde_json::{json, value::RawValue};
use tokio::sync::oneshot;

use super::Edge;
use crate::{
    actor::Input,
    state::{sight::Sight, snapshot::AgentFacts},
};

/// Carries out a call that reserves or unreserves, or that creates, destroys or resizes a volume.
pub(super) async fn operate(call: Call, caller: Caller, edge: &Edge) -> Result<(), Refusal> {
    let name = call.r#type().as_str_name();
    let missing = || format!("a call of type {name} needs the field '{}', with an 'agent_id'", name.to_lowercase());
    let (agent, wire) = as_offer_operation(call).ok_or_else(|| CallError::invalid(missing()))?;
    let operation = Operation::parse(&wire).map_err(CallError::from)?.into();
    let (verdict, answer) = oneshot::channel();
    edge.master.do_send(Input::Operate { caller, agent: agent.value, operation, verdict });
    Ok(answer.await.map_err(Refusal::stopping)?.map(drop)?)
}

fn as_offer_operation(call: Call) -> Option<(v1::AgentId, v1::offer::Operation)> {
    let mut wire = v1::offer::Operation::default();
    let (agent, kind) = match call.r#type() {
        Type::ReserveResources => {
            let own = call.reserve_resources?;
            wire.reserve = Some(operation::Reserve { source: own.source, resources: own.resources });
            (own.agent_id, Kind::Reserve)
        }
        Type::UnreserveResources => {
            let own = call.unreserve_resources?;
            wire.unreserve = Some(operation::Unreserve { resources: own.resources });
            (own.agent_id, Kind::Unreserve)
        }
        Type::CreateVolumes => {
            let own = call.create_volumes?;
            wire.create = Some(operation::Create { volumes: own.volumes });
            (own.agent_id, Kind::Create)
        }
        Type::DestroyVolumes => {
            let own = call.destroy_volumes?;
            wire.destroy = Some(operation::Destroy { volumes: own.volumes });
            (own.agent_id, Kind::Destroy)
        }
        Type::GrowVolume => {
            let own = call.grow_volume?;
            wire.grow_volume = Some(operation::GrowVolume { volume: own.volume, addition: own.addition }.into());
            (own.agent_id?, Kind::GrowVolume)
        }
        _ => {
            let own = call.shrink_volume?;
            wire.shrink_volume = Some(operation::ShrinkVolume { volume: own.volume, subtract: own.subtract }.into());
            (own.agent_id?, Kind::ShrinkVolume)
        }
    };
    wire.set_type(kind);
    Some((agent, wire))
}

/// A form with `slaveId`, and the lists of the call as JSON.
pub(super) fn form(kind: Type) -> Route {
    web::to(move |request, payload, edge| submit_form(kind, request, payload, edge))
}

async fn submit_form(
    kind: Type,
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let call = call_from_form(kind, &Form::posted(&request, payload).await?).map_err(CallError::from)?;
    operate(call, http::caller(&request), &edge).await.map(|()| HttpResponse::Accepted().finish())
}

fn call_from_form(kind: Type, form: &Form) -> Result<Call, Invalid> {
    let agent = form.get("slaveId").ok_or_else(|| Invalid("the form lacks the field 'slaveId'".into()))?;
    let mut payload = format!(r#""agent_id":{}"#, json!({"value": agent}));
    for (name, text) in ["resources", "source", "volumes"].into_iter().filter_map(|name| Some((name, form.get(name)?)))
    {
        let list: &RawValue =
            serde_json::from_str(text).map_err(|fault| Invalid(format!("{name}: not JSON: {fault}")))?;
        payload += &format!(r#","{name}":{list}"#);
    }
    let name = kind.as_str_name();
    let call = format!(r#"{{"type":"{name}","{}":{{{payload}}}}}"#, name.to_lowercase());
    json::from_slice(call.as_bytes()).map(|decoded| decoded.message).map_err(|fault| Invalid(fault.to_string()))
}

pub(super) async fn list(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let sight = Sight::from(http::caller(&request));
    let reader = sight.clone();
    let ((agents, takers), seen, now) =
        edge.read(move |state, now| (state.reservations(), state.seen_frameworks(&reader), now)).await?;
    let write = move || {
        let is_seen = |claim: &Claim| {
            claim.owner.iter().all(|id| seen.has(id.as_str()))
                && claim.resources.iter().all(|own| sight.sees_resource(own))
        };
        let claims = agents.iter().flat_map(|agent| agent.ledger.claims().map(move |claim| (agent, claim)));
        let claims = claims.filter(|(_, claim)| is_seen(claim));
        serde_json::to_vec(
            &claims.map(|(agent, claim)| entry(agent, claim, takers.is_orphan(claim), now)).collect::<Vec<_>>(),
        )
    };
    http::render(&request, write).await
}

fn entry(agent: &AgentFacts, claim: &Claim, orphaned: bool, now: Time) -> serde_json::Value {
    let (since, resources) = (Time::from_nanos(claim.since), claim.resources.to_wire(Format::Refined, None));
    json!({
        "agent_id": agent.id,
        "hostname": agent.node.hostname,
        "role": claim.reservations().last().map(|reservation| &reservation.role),
        "framework_id": claim.owner,
        "resources": Each(resources.iter().map(AsJson)),
        "since": since.as_secs_f64(),
        "age_seconds": now.since(since).as_secs_f64(),
        "bound": claim.bound_to().is_some(),
        "orphaned": orphaned,
    })
}
