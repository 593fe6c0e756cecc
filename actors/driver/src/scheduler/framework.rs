//! What a scheduler subscribes as.

use std::time::Duration;

use mesolith_model::Capability;
use nix::unistd::{Uid, User};

use crate::{Access, Credential, Detector, Error, Tls, v1};

/// A framework's description of itself, and how its driver should behave.
///
/// ```
/// use std::time::Duration;
///
/// let mut framework = mesolith_driver::Framework::new("reports").role("batch");
/// framework = framework.failover_timeout(Duration::from_secs(3600));
/// framework.info.checkpoint = Some(true);
/// ```
#[derive(Clone, Debug)]
pub struct Framework {
    /// What the master is told. Set its `id` to take over the tasks of an earlier run.
    pub info: v1::FrameworkInfo,
    pub(super) acknowledges: bool,
    pub(super) patience: Duration,
    access: Access,
    reads_environment: bool,
}

impl Framework {
    /// A framework in the role `*`, whose tasks run as the current user and outlive its connection by a minute.
    pub fn new(name: impl Into<String>) -> Self {
        let capability = |kind: Capability| v1::framework_info::Capability { r#type: Some(kind.into()) };
        let info = v1::FrameworkInfo {
            name: name.into(),
            user: current_user(),
            roles: vec!["*".into()],
            failover_timeout: Some(60.0),
            capabilities: [Capability::MultiRole, Capability::ReservationRefinement].map(capability).into(),
            ..Default::default()
        };
        Self { info, acknowledges: true, patience: Duration::ZERO, access: Access::default(), reads_environment: true }
    }

    /// Asks for offers to this role, in place of `*`.
    #[must_use]
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.info.roles = vec![role.into()];
        self
    }

    /// Sets how long the master keeps the framework and its tasks while the scheduler is away.
    #[must_use]
    pub fn failover_timeout(mut self, timeout: Duration) -> Self {
        self.info.failover_timeout = Some(timeout.as_secs_f64());
        self
    }

    /// Leaves it to the scheduler to call [`acknowledge`](crate::SchedulerDriver::acknowledge) for each update, and
    /// [`acknowledge_operation`](crate::SchedulerDriver::acknowledge_operation) for each status of an operation.
    #[must_use]
    pub fn manual_acknowledgements(mut self) -> Self {
        self.acknowledges = false;
        self
    }

    /// Has [`connect`](crate::SchedulerDriver::connect) keep trying for this long when no master answers.
    #[must_use]
    pub fn wait_for_master(mut self, longest: Duration) -> Self {
        self.patience = longest;
        self
    }

    /// Authenticates with this, in place of the file in `MESOLITH_CREDENTIAL`. Its principal becomes the framework's,
    /// unless `info` has one.
    #[must_use]
    pub fn credential(mut self, credential: Credential) -> Self {
        self.access.credential = Some(credential);
        self
    }

    /// Speaks TLS with this, whatever the `LIBPROCESS_SSL_*` variables say.
    #[must_use]
    pub fn tls(mut self, tls: Tls) -> Self {
        self.access.tls = Some(tls);
        self
    }

    /// Takes no credential, trusted hosts or TLS from the environment.
    #[must_use]
    pub fn without_environment(mut self) -> Self {
        self.reads_environment = false;
        self
    }

    /// Settles the access: what was set here, or else on `master`, or else in the environment.
    pub(super) fn equip(&mut self, master: Detector) -> Result<(Detector, Access), Error> {
        let variables = std::env::vars_os().filter(|_| self.reads_environment).collect::<Vec<_>>();
        let master = self.access.clone().equip(master, &variables)?;
        let access = Access::of(&master)?;
        if self.info.principal.is_none() {
            self.info.principal = access.credential.as_ref().map(|own| own.principal().into());
        }
        Ok((master, access))
    }
}

fn current_user() -> String {
    let uid = Uid::effective();
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}
