//! What an agent tells an executor through its environment.

use std::time::Duration;

use mesolith_model::{Invalid, quoted, units::parse_duration};

use crate::{
    Error, Tls, TlsSettings,
    http::{Endpoint, Peer},
    v1::{
        self,
        executor::{Call, call::Type},
    },
};

pub(super) const TOKEN: &str = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN";
/// Those of the `LIBPROCESS_SSL_*` variables that a client heeds.
const TLS: [&str; 8] = [
    "ENABLED",
    "CA_FILE",
    "CA_DIR",
    "CERT_FILE",
    "KEY_FILE",
    "SUPPORT_DOWNGRADE",
    "ENABLE_TLS_V1_2",
    "ENABLE_TLS_V1_3",
];

#[derive(Debug)]
pub(super) struct Environment {
    pub endpoint: Endpoint,
    pub framework_id: v1::FrameworkId,
    pub executor_id: v1::ExecutorId,
    /// How long the executor has to exit after SHUTDOWN.
    pub grace_period: Duration,
    /// How long to keep trying when the agent is gone.
    pub patience: Duration,
}

impl Environment {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let given = |name: &str| variable(name).filter(|value| !value.is_empty());
        let program = || std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        let required = |name| given(name).ok_or_else(|| Error::StartedByHand { variable: name, program: program() });
        let duration = |name, default| match given(name) {
            Some(text) => parse_duration(&text).map_err(|fault| fault.within(name)),
            None => Ok(Duration::from_secs(default)),
        };
        let address = required("MESOS_AGENT_ENDPOINT")?;
        if address.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            return Err(Invalid(format!("MESOS_AGENT_ENDPOINT: {}: expected IP:PORT", quoted(&address))).into());
        }
        let token = given(TOKEN).map(|token| token.trim().to_owned());
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Invalid(format!("{TOKEN} holds characters that no token has")).into());
        }
        let names = TLS.iter().map(|name| format!("LIBPROCESS_SSL_{name}"));
        // An agent that still takes plain connections shows its TLS only by this, for the sake of libmesos.
        let is_https = given("MESOS_EXPORT_URL").is_some_and(|url| url.starts_with("https://"));
        let default = |name: &str| (is_https && name == "LIBPROCESS_SSL_ENABLED").then(|| "true".to_owned());
        let variables = names.filter_map(|name| given(&name).or_else(|| default(&name)).map(|value| (name, value)));
        let settings = TlsSettings::from_variables(variables)?;
        let peer = Peer::new(&address, settings.as_ref().map(Tls::new).transpose()?);
        let endpoint = Endpoint::new(peer, "/api/v1/executor", token.map(|token| format!("Bearer {token}")));
        let grace_period = duration("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", 5)?;
        let checkpoints = matches!(given("MESOS_CHECKPOINT").as_deref(), Some("1" | "true"));
        Ok(Self {
            endpoint,
            framework_id: v1::FrameworkId { value: required("MESOS_FRAMEWORK_ID")? },
            executor_id: v1::ExecutorId { value: required("MESOS_EXECUTOR_ID")? },
            grace_period,
            patience: if checkpoints { duration("MESOS_RECOVERY_TIMEOUT", 900)? } else { grace_period },
        })
    }

    /// A call from this executor, without its arguments.
    pub fn call(&self, kind: Type) -> Call {
        let (framework_id, executor_id) = (self.framework_id.clone(), self.executor_id.clone());
        Call { framework_id, executor_id, r#type: Some(kind.into()), ..Call::default() }
    }
}
