//! An operator's change of weights or quota, checked as far as it can be without the master's state.

use mesolith_access::Denied;
use mesolith_model::{Invalid, Quota, Role, Weight};
use mesolith_wire::v1::{
    self,
    master::{Call, call::Type},
};

/// What an operator asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum PolicyChange {
    /// UPDATE_WEIGHTS.
    Weights(Vec<(Role, Weight)>),
    /// UPDATE_QUOTA.
    Quotas {
        /// The new quota of each role.
        quotas: Vec<(Role, Quota)>,
        /// Skips the checks against the cluster's size and the role's use.
        force: bool,
    },
    /// SET_QUOTA, which is for a role that has none.
    FirstQuota {
        /// The role.
        role: Role,
        /// Its quota.
        quota: Quota,
        /// Skips the checks against the cluster's size and the role's use.
        force: bool,
    },
    /// REMOVE_QUOTA, which is for a role that has one.
    RemoveQuota(Role),
}

/// Why a [`PolicyChange`] is refused.
#[derive(Clone, Debug, PartialEq)]
pub enum PolicyError {
    /// It is wrong in itself.
    Invalid(Invalid),
    /// The cluster as it is cannot honour it. `force` overrides this.
    Unmeetable(String),
    /// The ACLs do not allow it.
    Forbidden(Denied),
}

impl From<Invalid> for PolicyError {
    fn from(fault: Invalid) -> Self {
        Self::Invalid(fault)
    }
}

impl PolicyChange {
    /// Reads UPDATE_WEIGHTS, UPDATE_QUOTA, SET_QUOTA or REMOVE_QUOTA.
    pub fn parse(call: Call) -> Result<Self, Invalid> {
        let (kind, name) = (call.r#type(), call.r#type().as_str_name());
        let missing = || Invalid(format!("a call of type {name} needs the field '{}'", name.to_lowercase()));
        match kind {
            Type::UpdateWeights => Self::weights(&call.update_weights.ok_or_else(missing)?.weight_infos),
            Type::UpdateQuota => {
                let update = call.update_quota.ok_or_else(missing)?;
                let quotas = update.quota_configs.iter().map(Quota::from_wire).collect::<Result<_, _>>()?;
                Ok(Self::Quotas { quotas, force: update.force() })
            }
            Type::SetQuota => Self::first_quota(&call.set_quota.ok_or_else(missing)?.quota_request),
            Type::RemoveQuota => Role::parse(&call.remove_quota.ok_or_else(missing)?.role).map(Self::RemoveQuota),
            _ => Err(Invalid(format!("{name} changes neither weights nor quota"))),
        }
    }

    /// The roles that it concerns.
    pub(crate) fn roles(&self) -> Vec<&Role> {
        match self {
            Self::Weights(weights) => weights.iter().map(|(role, _)| role).collect(),
            Self::Quotas { quotas, .. } => quotas.iter().map(|(role, _)| role).collect(),
            Self::FirstQuota { role, .. } | Self::RemoveQuota(role) => vec![role],
        }
    }

    pub(crate) fn weights(infos: &[v1::WeightInfo]) -> Result<Self, Invalid> {
        infos.iter().map(Weight::from_wire).collect::<Result<_, _>>().map(Self::Weights)
    }

    pub(crate) fn first_quota(request: &v1::quota::QuotaRequest) -> Result<Self, Invalid> {
        Quota::from_request(request).map(|(role, quota)| Self::FirstQuota { role, quota, force: request.force() })
    }
}
