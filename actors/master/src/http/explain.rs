//! `/explain`: why a framework gets no offers.

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web};
use mesolith_allocator::{Cause, Example, Explain, OpenOffer, RoleExplanation};
use mesolith_model::FrameworkId;
use mesolith_runtime::{
    Time,
    http::{self, Refusal},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Edge;
use crate::state::{
    inquiry::{Inquiry, NoSubject},
    sight::Sight,
};

#[derive(Deserialize)]
struct Query {
    framework_id: String,
    role: Option<String>,
}

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let query = web::Query::<Query>::from_query(request.query_string())
        .map_err(|_| Refusal::bad_request("expected /explain?framework_id=ID, and at most one &role=ROLE"))?;
    let sight = Sight::from(http::caller(&request));
    let reader = sight.clone();
    let answer = edge.read(move |state, now| state.inquire(&query.framework_id, query.role.as_deref(), &reader, now));
    let inquiry = answer.await?.map_err(|fault| match fault {
        NoSubject::Unknown(cause) => Refusal::new(StatusCode::NOT_FOUND, cause),
        NoSubject::Ambiguous(cause) => Refusal::bad_request(cause),
        NoSubject::Forbidden(denied) => denied.into(),
    })?;
    let mut roles = edge.allocator.send(Explain(inquiry.question.clone())).await.map_err(Refusal::stopping)?;
    let examples = roles.iter_mut().flat_map(|role| role.groups.values_mut()).flat_map(|group| &mut group.examples);
    examples.for_each(|example| conceal(example, &inquiry, &sight));
    http::render(&request, move || serde_json::to_vec(&document(&inquiry, &roles))).await
}

/// Takes the reservations and the offer that the reader may not see out of an example.
fn conceal(example: &mut Example, inquiry: &Inquiry, sight: &Sight) {
    example.free = sight.resources(&example.free).into_owned();
    example.offer.take_if(|OpenOffer { holding, .. }| {
        holding.resources = sight.resources(&holding.resources).into_owned();
        !inquiry.frameworks.contains_key(&holding.framework) || !sight.sees_role(holding.role.as_str())
    });
}

fn document(inquiry: &Inquiry, roles: &[RoleExplanation]) -> Value {
    let refused = inquiry.refused.iter().rev().map(|own| {
        json!({"time": own.time.as_secs_f64(), "operation": own.operation, "agent_id": own.agent, "cause": own.cause})
    });
    json!({
        "time": inquiry.now.as_secs_f64(),
        "framework_id": inquiry.question.framework,
        "name": name(inquiry, &inquiry.question.framework),
        "connected": inquiry.connected,
        "roles": Value::from_iter(roles.iter().map(|own| role(inquiry, own))),
        "roles_omitted": inquiry.roles_omitted,
        "refused_operations": Value::from_iter(refused),
    })
}

fn role(inquiry: &Inquiry, role: &RoleExplanation) -> Value {
    let causes = role.groups.iter().map(|(cause, group)| {
        let (cause, summary) = words(*cause);
        let agents = Value::from_iter(group.examples.iter().map(|own| agent(inquiry, own)));
        json!({"cause": cause, "summary": summary, "count": group.count, "agents": agents})
    });
    json!({"role": role.role, "share": role.share, "causes": Value::from_iter(causes)})
}

fn agent(inquiry: &Inquiry, example: &Example) -> Value {
    json!({
        "id": example.agent,
        "hostname": example.hostname,
        "free": example.free.to_string(),
        "until": example.until.map(Time::as_secs_f64),
        "offer": example.offer.as_ref().map(|own| offer(inquiry, own)),
    })
}

fn offer(inquiry: &Inquiry, offer: &OpenOffer) -> Value {
    json!({
        "id": offer.id,
        "framework_id": offer.holding.framework,
        "framework_name": name(inquiry, &offer.holding.framework),
        "role": offer.holding.role,
        "resources": offer.holding.resources.to_string(),
        "held_secs": inquiry.now.since(offer.made).as_secs_f64(),
    })
}

fn name<'a>(inquiry: &'a Inquiry, framework: &FrameworkId) -> &'a str {
    inquiry.frameworks.get(framework).map_or("", |spec| &spec.info().name)
}

/// A cause's name for programs, and its meaning for people.
fn words(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::Disconnected => ("disconnected", "the framework is not subscribed"),
        Cause::Suppressed => ("suppressed", "the framework has suppressed this role; REVIVE ends that"),
        Cause::AgentDisconnected => ("agent_disconnected", "disconnected from the master"),
        Cause::AgentDeactivated => ("agent_deactivated", "deactivated or drained by an operator"),
        Cause::MasterRecovering => {
            ("master_recovering", "held back until frameworks and agents have returned to this new master")
        }
        Cause::HasGpus => ("gpus", "with gpus, and kept for frameworks that have the capability GPU_RESOURCES"),
        Cause::RemoteRegion => ("remote_region", "in another region, and kept for frameworks that are REGION_AWARE"),
        Cause::Constraint => ("constraint", "failing the framework's offer constraints"),
        Cause::InUse => ("in_use", "in use by tasks, or by launches that wait for hooks"),
        Cause::ReservedForOthers => ("reserved_for_others", "reserved for other roles"),
        Cause::LacksCapability => {
            ("capability", "offered only with the capability RESERVATION_REFINEMENT or REVOCABLE_RESOURCES")
        }
        Cause::BelowMinimum => ("below_minimum", "below the smallest offer (min_allocatable_resources)"),
        Cause::QuotaLimit => ("quota_limit", "beyond the limit of the role's quota"),
        Cause::HeldForGuarantee => ("held_for_guarantee", "held back for the guarantees of other roles"),
        Cause::Filtered => ("filtered", "declined by the framework, and filtered"),
        Cause::OfferedToOther => ("offered_to_other", "in an offer to another framework or role"),
        Cause::Offered => ("offered", "in an offer to this framework"),
        Cause::Pending => ("pending", "about to be offered"),
    }
}
