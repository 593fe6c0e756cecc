//! `/roles` and GET_ROLES: each role with its frameworks, weight, quota and resources.

use std::collections::BTreeMap;

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{Amount, Format, FrameworkId, Name, Quantities, Resource, Resources, Role, Scalar};
use mesolith_runtime::http::{self, Refusal};
use mesolith_wire::v1;
use serde_json::{Value, json};

use super::Edge;
use crate::state::{policy::Policy, sight::Sight, usage::Usage};

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let (usage, policy) = survey(http::caller(&request).into(), &edge).await?;
    http::render(&request, move || {
        let roles: Vec<_> = usage.iter().map(|(role, usage)| entry(role, usage, &policy)).collect();
        serde_json::to_vec(&json!({"roles": roles}))
    })
    .await
}

pub(super) async fn messages(sight: Sight, edge: &Edge) -> Result<Vec<v1::Role>, Refusal> {
    let (usage, policy) = survey(sight, edge).await?;
    let message = |(role, usage): (&Role, &Usage)| v1::Role {
        name: role.to_string(),
        weight: weight(role, &policy),
        frameworks: usage.frameworks.iter().map(FrameworkId::to_wire).collect(),
        resources: scalars(&held(usage)).to_wire(Format::Both, None),
    };
    Ok(usage.iter().map(message).collect())
}

/// The amounts as plain resources. Ports cannot be stated as a number, and are left out.
pub(super) fn scalars(amounts: &Quantities) -> Resources {
    let any = Role::any();
    amounts.iter().filter_map(|(name, amount)| Resource::new(name.clone(), &any, Amount::Scalar(amount)).ok()).collect()
}

async fn survey(sight: Sight, edge: &Edge) -> Result<(BTreeMap<Role, Usage>, Policy), Refusal> {
    let (snapshot, reader) = (edge.snapshot().await?, sight.clone());
    let (policy, seen) = edge.read(move |state, _| (state.policy().clone(), state.seen_frameworks(&reader))).await?;
    let add_up = move || {
        let listed = snapshot.config.sharing.roles.iter().flat_map(|roles| roles.iter().cloned().chain([Role::any()]));
        let mut usage = snapshot.usage(policy.weights.keys().chain(policy.quotas.keys()).cloned().chain(listed));
        usage.retain(|role, _| sight.sees_role(role.as_str()));
        usage.values_mut().for_each(|own| own.frameworks.retain(|id| seen.has(id.as_str())));
        (usage, policy)
    };
    web::block(add_up).await.map_err(Refusal::stopping)
}

fn entry(role: &Role, usage: &Usage, policy: &Policy) -> Value {
    let quota = policy.quotas.get(role).cloned().unwrap_or_default();
    let mut resources = numbers(held(usage).iter());
    Name::STANDARD.iter().for_each(|name| _ = resources.entry(name.to_string()).or_default());
    json!({
        "name": role,
        "weight": weight(role, policy),
        "frameworks": usage.frameworks,
        "allocated": numbers(usage.allocated.iter()),
        "offered": numbers(usage.offered.iter()),
        "reserved": numbers(usage.reserved.iter()),
        "resources": resources,
        "quota": {
            "role": role,
            "guarantee": numbers(quota.guarantees.iter()),
            "limit": numbers(quota.limits.iter().map(|(name, amount)| (name, *amount))),
            "consumed": numbers(usage.consumed.iter()),
        },
    })
}

fn weight(role: &Role, policy: &Policy) -> f64 {
    policy.weights.get(role).copied().unwrap_or_default().get()
}

fn held(usage: &Usage) -> Quantities {
    let mut held = usage.allocated.clone();
    held += &usage.offered;
    held
}

fn numbers<'a>(amounts: impl Iterator<Item = (&'a Name, Scalar)>) -> BTreeMap<String, f64> {
    amounts.map(|(name, amount)| (name.to_string(), amount.to_f64())).collect()
}
