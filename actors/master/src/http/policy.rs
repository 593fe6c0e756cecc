//! Weights and quota: their operator calls, `/weights` and `/quota`.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{
        Method, StatusCode,
        header::{ALLOW, HeaderValue},
    },
    web,
};
use mesolith_access::{Action, Caller};
use mesolith_model::{Format, Invalid, Quota, Role};
use mesolith_runtime::http::{self, Refusal};
use mesolith_wire::{
    Wire, json,
    v1::{
        self,
        quota::{QuotaInfo, QuotaStatus},
    },
};
use tokio::sync::oneshot;

use super::{Edge, roles};
use crate::{PolicyChange, PolicyError, actor::Input};

/// Returns once the change is stored and in force.
pub(super) async fn submit(change: Result<PolicyChange, Invalid>, caller: Caller, edge: &Edge) -> Result<(), Refusal> {
    let change = change.map_err(|fault| Refusal::bad_request(fault.0))?;
    // Clients of the old call expect 409 where those of the new one expect 400.
    let is_old = matches!(change, PolicyChange::FirstQuota { .. });
    let (verdict, answer) = oneshot::channel();
    edge.master.do_send(Input::Policy(caller, change, verdict));
    answer.await.map_err(Refusal::stopping)?.map_err(|fault| match fault {
        PolicyError::Unmeetable(cause) if is_old => Refusal::new(StatusCode::CONFLICT, cause),
        PolicyError::Unmeetable(cause) | PolicyError::Invalid(Invalid(cause)) => Refusal::bad_request(cause),
        PolicyError::Forbidden(denied) => denied.into(),
    })
}

pub(super) async fn weight_infos(caller: &Caller, edge: &Edge) -> Result<Vec<v1::WeightInfo>, Refusal> {
    let weights = edge.read(|state, _| state.policy().weights.clone()).await?;
    let seen = weights.iter().filter(|(role, _)| caller.may(Action::ViewRole, Some(role.as_str())));
    Ok(seen.map(|(role, weight)| weight.to_wire(role)).collect())
}

pub(super) async fn quota_status(caller: &Caller, edge: &Edge) -> Result<QuotaStatus, Refusal> {
    let mut quotas = edge.read(|state, _| state.policy().quotas.clone()).await?;
    quotas.retain(|role, _| caller.may(Action::GetQuota, Some(role.as_str())));
    let info = |(role, quota): (&Role, &Quota)| QuotaInfo {
        role: Some(role.to_string()),
        principal: None,
        guarantee: roles::scalars(&quota.guarantees).to_wire(Format::Refined, None),
    };
    let configs = quotas.iter().map(|(role, quota)| quota.to_wire(role)).collect();
    Ok(QuotaStatus { infos: quotas.iter().map(info).collect(), configs })
}

pub(super) async fn weights(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let caller = http::caller(&request);
    match *request.method() {
        Method::GET => {
            let items: Vec<_> = weight_infos(&caller, &edge).await?.iter().map(json::to_vec).collect();
            Ok(http::json(&request, [b"[", &items.join(&b',')[..], b"]"].concat()))
        }
        Method::PUT => {
            let body = http::read_body(&request, payload).await?;
            let update = decode_list(&body, "weights");
            done(
                submit(update.and_then(|weight_infos: Vec<_>| PolicyChange::weights(&weight_infos)), caller, &edge)
                    .await,
            )
        }
        _ => Err(wrong_method(&request, "GET, PUT")),
    }
}

pub(super) async fn quota(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let caller = http::caller(&request);
    match *request.method() {
        Method::GET => Ok(http::json(&request, json::to_vec(&quota_status(&caller, &edge).await?))),
        Method::POST => {
            let body = http::read_body(&request, payload).await?;
            done(submit(decode(&body).and_then(|wanted| PolicyChange::first_quota(&wanted)), caller, &edge).await)
        }
        Method::DELETE => Err(Refusal::bad_request("name the role in the path: DELETE /quota/ROLE")),
        _ => Err(wrong_method(&request, "GET, POST")),
    }
}

pub(super) async fn quota_of_role(
    request: HttpRequest,
    role: web::Path<String>,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    match *request.method() {
        Method::DELETE => {
            done(submit(Role::parse(&role).map(PolicyChange::RemoveQuota), http::caller(&request), &edge).await)
        }
        _ => Err(wrong_method(&request, "DELETE")),
    }
}

pub(super) fn decode_list<M: Wire>(body: &[u8], what: &str) -> Result<Vec<M>, Invalid> {
    serde_json::from_slice::<Vec<&serde_json::value::RawValue>>(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body))
        .map_err(|fault| Invalid(format!("the body is not a JSON array of {what}: {fault}")))
        .and_then(|items| items.iter().map(|item| decode(item.get().as_bytes())).collect())
}

pub(super) fn decode<M: Wire>(body: &[u8]) -> Result<M, Invalid> {
    json::from_slice(body).map(|decoded| decoded.message).map_err(|fault| Invalid(format!("in the body: {fault}")))
}

pub(super) fn done(outcome: Result<(), Refusal>) -> Result<HttpResponse, Refusal> {
    outcome.map(|()| HttpResponse::Ok().finish())
}

fn wrong_method(request: &HttpRequest, allowed: &'static str) -> Refusal {
    let reason = format!("{} takes {allowed}, not {}", request.path(), request.method());
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, reason).with_header(ALLOW, HeaderValue::from_static(allowed))
}
