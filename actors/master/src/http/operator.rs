//! `/api/v1`: the operator API.

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{CallError, call_type};
use mesolith_runtime::http::{self, Refusal};
use mesolith_wire::v1::master::{Call, Response, call::Type, response};

use super::{Edge, policy};

pub(super) async fn call(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    if policy::answers(&call) {
        return Ok(policy::call(call, &reply, &edge).await.unwrap_or_else(|refusal| reply.refuse(refusal)));
    }
    if super::reservations::is_operation(&call) {
        let outcome = super::reservations::operate(call, &edge).await;
        return Ok(outcome.map_or_else(|refusal| reply.refuse(refusal), |()| reply.accepted()));
    }
    Ok(match answer(&call) {
        Ok(response) => reply.message(&response),
        Err(fault) => reply.refuse(fault.into()),
    })
}

fn answer(call: &Call) -> Result<Response, CallError> {
    match call_type(call.r#type)? {
        Type::GetHealth => Ok(Response {
            r#type: Some(response::Type::GetHealth.into()),
            get_health: Some(response::GetHealth { healthy: true }),
            ..Response::default()
        }),
        other => Err(CallError::Unsupported(format!("the operator call {}", other.as_str_name()))),
    }
}
