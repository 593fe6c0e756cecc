//! What each of the five principals may do.

use mesolith_access::Action::{self, *};
use serde_json::{Value, json};

pub const PRINCIPALS: [&str; 5] = ["operator", "viewer", "framework", "agent", "provider"];

/// Neither flags, logs nor sandboxes, which may hold secrets.
const VIEWER: &[Action] = &[
    ViewFramework,
    ViewTask,
    ViewExecutor,
    ViewContainer,
    ViewStandalone,
    ViewRole,
    ViewProvider,
    GetQuota,
    GetSchedule,
    GetMaintenanceStatus,
];
const VIEWER_PATHS: [&str; 3] = ["/containers", "/metrics/snapshot", "/monitor/statistics"];

const FRAMEWORK_IN_ANY_ROLE: &[Action] = &[
    RegisterFramework,
    ViewRole,
    ReserveResources,
    CreateVolume,
    ResizeVolume,
    CreateBlockDisk,
    DestroyBlockDisk,
    CreateMountDisk,
    DestroyMountDisk,
    DestroyRawDisk,
];
const FRAMEWORK_FOR_ITS_USERS: &[Action] = &[RunTask, ViewFramework, ViewTask, ViewExecutor, AccessSandbox];
const FRAMEWORK_FOR_ITSELF: &[Action] = &[TeardownFramework, UnreserveResources, DestroyVolume];

/// The text of `--acls`, with a rule on each line. `users` are those that the framework may run tasks as.
pub fn acls(users: &[String]) -> String {
    let of_action = |&action: &Action| {
        let rule = |principal| {
            let (principals, objects) = (json!({"values": [principal]}), objects(principal, action, users)?);
            Some(format!("    {{\"principals\": {principals}, \"{}\": {objects}}}", action.field()))
        };
        let rules = Vec::from_iter(PRINCIPALS.into_iter().filter_map(rule));
        format!(",\n  \"{}\": [\n{}\n  ]", action.key(), rules.join(",\n"))
    };
    format!("{{\n  \"permissive\": false{}\n}}\n", String::from_iter(Action::ALL.iter().map(of_action)))
}

/// What a principal may do an action to, if anything.
fn objects(principal: &str, action: Action, users: &[String]) -> Option<Value> {
    let any = || json!({"type": "ANY"});
    match (principal, action) {
        // An agent's static reservations count as its RESERVE.
        ("agent", RegisterAgent | ReserveResources) | ("provider", ModifyProvider) => Some(any()),
        ("operator", RegisterAgent | ModifyProvider) => None,
        ("operator", _) => Some(any()),
        ("viewer", GetEndpoint) => Some(json!({"values": VIEWER_PATHS})),
        ("viewer", _) => VIEWER.contains(&action).then(any),
        ("framework", _) if FRAMEWORK_FOR_ITS_USERS.contains(&action) => Some(json!({"values": users})),
        ("framework", _) if FRAMEWORK_FOR_ITSELF.contains(&action) => Some(json!({"values": [principal]})),
        ("framework", _) => FRAMEWORK_IN_ANY_ROLE.contains(&action).then(any),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use mesolith_access::Acls;

    use super::*;

    #[test]
    fn each_principal_gets_its_own_work_and_no_more() {
        let acls: Acls = acls(&["web".into(), "a\"b".into()]).parse().unwrap();
        let allowed = |principal, object| {
            Vec::from_iter(Action::ALL.iter().copied().filter(|action| acls.allows(principal, *action, Some(object))))
        };
        assert!(allowed(None, "web").is_empty() && allowed(Some("stranger"), "web").is_empty());
        let agent = allowed(Some("agent"), "web");
        assert!(agent.len() == 2 && agent.contains(&RegisterAgent) && agent.contains(&ReserveResources));
        assert_eq!(allowed(Some("provider"), "web"), [ModifyProvider]);
        assert_eq!(allowed(Some("operator"), "root").len(), Action::ALL.len() - 2);
        let viewer = allowed(Some("viewer"), "/logging/toggle");
        assert!(viewer.iter().all(|action| action.key().starts_with("view_") || action.key().starts_with("get_")));
        assert!([ViewFlags, GetEndpoint, AccessSandbox].iter().all(|action| !viewer.contains(action)));
        let framework = |action, object| acls.allows(Some("framework"), action, Some(object));
        assert!(framework(RunTask, "web") && framework(RunTask, "a\"b") && framework(TeardownFramework, "framework"));
        assert!(!framework(RunTask, "root") && !framework(TeardownFramework, "operator"));
        assert!(!framework(AccessSandbox, "root") && !framework(LaunchSessionAsUser, "web"));
    }
}
