//! The environment of tasks and executors. Nothing of the agent's own is in it.

use std::{collections::BTreeMap, path::Path, time::Duration};

use mesolith_model::{Run, units::format_duration};
use mesolith_wire::store::Login;

use super::Agent;

/// The keeper tells a task's stray processes by this variable, so nothing overrides it.
pub(super) const SANDBOX: &str = "MESOS_SANDBOX";

const KEY_FILE: &str = "LIBPROCESS_SSL_KEY_FILE";

/// The longest that an executor should wait between attempts to subscribe again.
const SUBSCRIPTION_BACKOFF: Duration = Duration::from_secs(2);

impl Agent {
    /// Defaults, overridden in turn by `--executor_environment_variables`, the `MESOS_*` variables and the command's.
    /// It is for the container `run`, or for one within that.
    pub(super) fn environment(
        &self,
        run: Run,
        sandbox: &Path,
        login: &Login,
        has_image: bool,
    ) -> Vec<(String, String)> {
        let facts = &self.containers[&run].facts;
        let (config, sandbox) = (&self.config, sandbox.to_string_lossy());
        let checkpoints = self.frameworks[&facts.framework].spec.checkpoints();
        let mut all = BTreeMap::from_iter(config.local_ip.map(|ip| ("LIBPROCESS_IP", ip.to_string())));
        // An image has a PATH of its own.
        all.extend((!has_image).then(|| ("PATH", config.task_path.clone())));
        all.extend(facts.membership.as_ref().map(|_| ("MESOS_CONTAINER_IP", config.node.address.ip().to_string())));
        let has_key = config.executor_environment_variables.contains_key(KEY_FILE)
            || login.variables.iter().any(|(name, _)| name == KEY_FILE);
        all.extend(config.tls_variables(has_key));
        all.extend(config.executor_environment_variables.iter().map(|(name, value)| (name.as_str(), value.clone())));
        all.extend([
            ("LIBPROCESS_PORT", "0".into()),
            ("MESOS_AGENT_ENDPOINT", config.endpoint()),
            ("MESOS_ALLOCATION_ROLE", facts.role.to_string()),
            ("MESOS_CHECKPOINT", u8::from(checkpoints).to_string()),
            ("MESOS_DIRECTORY", sandbox.to_string()),
            ("MESOS_EXECUTOR_ID", facts.executor_id.to_string()),
            ("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", format_duration(self.shutdown_grace_period(facts))),
            ("MESOS_EXPORT_URL", self.export_url(run)),
            ("MESOS_FRAMEWORK_ID", facts.framework.to_string()),
            ("MESOS_HTTP_COMMAND_EXECUTOR", "0".into()),
            ("MESOS_SLAVE_ID", self.id.as_ref().map(ToString::to_string).unwrap_or_default()),
            ("MESOS_SLAVE_PID", config.node.agent_pid()),
        ]);
        if checkpoints {
            all.insert("MESOS_RECOVERY_TIMEOUT", format_duration(config.recovery_timeout));
            all.insert(
                "MESOS_SUBSCRIPTION_BACKOFF_MAX",
                format_duration(SUBSCRIPTION_BACKOFF.min(config.executor_reregistration_timeout)),
            );
        }
        all.extend(login.variables.iter().map(|(name, value)| (name.as_str(), value.clone())));
        all.insert(SANDBOX, sandbox.into_owned());
        all.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }
}
