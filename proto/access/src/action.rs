//! The actions that ACLs govern, under Mesos's keys.

/// What the second entity of a rule lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Objects {
    /// Users or principals.
    Names,
    /// Roles, where `a/%` stands for all below `a`.
    Roles,
    /// Endpoints.
    Paths,
    /// Nothing: it is ANY or NONE.
    Whole,
}

pub(crate) struct Row {
    pub key: &'static str,
    pub field: &'static str,
    pub objects: Objects,
    /// Completes "may not", and is followed by the object if there is one.
    pub deed: &'static str,
}

macro_rules! actions {
    ($($name:ident: $key:literal, $field:literal, $objects:ident, $deed:literal;)*) => {
        /// Something that a principal may be allowed to do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Action {
            $(#[doc = concat!("`", $key, "`, by `", $field, "`: to ", $deed, ".")] $name,)*
        }

        impl Action {
            /// Every action.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        const ROWS: &[Row] = &[$(Row { key: $key, field: $field, objects: Objects::$objects, deed: $deed }),*];
    };
}

actions! {
    RegisterFramework: "register_frameworks", "roles", Roles, "subscribe to the role";
    RunTask: "run_tasks", "users", Names, "run a task as the user";
    TeardownFramework: "teardown_frameworks", "framework_principals", Names,
        "tear down a framework of the principal";
    ReserveResources: "reserve_resources", "roles", Roles, "reserve resources for the role";
    UnreserveResources: "unreserve_resources", "reserver_principals", Names, "end a reservation of the principal";
    CreateVolume: "create_volumes", "roles", Roles, "create a volume for the role";
    DestroyVolume: "destroy_volumes", "creator_principals", Names, "destroy a volume of the principal";
    ResizeVolume: "resize_volumes", "roles", Roles, "resize a volume of the role";
    CreateBlockDisk: "create_block_disks", "roles", Roles, "create a block disk for the role";
    DestroyBlockDisk: "destroy_block_disks", "roles", Roles, "destroy a block disk of the role";
    CreateMountDisk: "create_mount_disks", "roles", Roles, "create a mount disk for the role";
    DestroyMountDisk: "destroy_mount_disks", "roles", Roles, "destroy a mount disk of the role";
    DestroyRawDisk: "destroy_raw_disks", "roles", Roles, "destroy a raw disk of the role";
    GetQuota: "get_quotas", "roles", Roles, "see the quota of the role";
    UpdateQuota: "update_quotas", "roles", Roles, "change the quota of the role";
    ViewRole: "view_roles", "roles", Roles, "see the role";
    UpdateWeight: "update_weights", "roles", Roles, "change the weight of the role";
    GetEndpoint: "get_endpoints", "paths", Paths, "read the endpoint";
    ViewFramework: "view_frameworks", "users", Names, "see a framework of the user";
    ViewTask: "view_tasks", "users", Names, "see a task of the user";
    ViewExecutor: "view_executors", "users", Names, "see an executor of the user";
    ViewContainer: "view_containers", "users", Names, "see a container of the user";
    AccessSandbox: "access_sandboxes", "users", Names, "read a sandbox of the user";
    AccessLog: "access_mesos_logs", "logs", Whole, "read the log";
    ViewFlags: "view_flags", "flags", Whole, "see the flags";
    SetLogLevel: "set_log_level", "level", Whole, "set the level of the log";
    LaunchNestedAsUser: "launch_nested_containers_as_user", "users", Names, "launch a nested container as the user";
    LaunchNestedUnderUser: "launch_nested_containers_under_parent_with_user", "users", Names,
        "launch a container within one of the user";
    LaunchSessionAsUser: "launch_nested_container_sessions_as_user", "users", Names, "open a session as the user";
    LaunchSessionUnderUser: "launch_nested_container_sessions_under_parent_with_user", "users", Names,
        "open a session in a container of the user";
    AttachInput: "attach_containers_input", "users", Names, "write to a container of the user";
    AttachOutput: "attach_containers_output", "users", Names, "read from a container of the user";
    KillNested: "kill_nested_containers", "users", Names, "kill a nested container of the user";
    WaitNested: "wait_nested_containers", "users", Names, "wait for a nested container of the user";
    RemoveNested: "remove_nested_containers", "users", Names, "remove a nested container of the user";
    LaunchStandalone: "launch_standalone_containers", "users", Whole, "launch a standalone container";
    KillStandalone: "kill_standalone_containers", "users", Whole, "kill a standalone container";
    WaitStandalone: "wait_standalone_containers", "users", Whole, "wait for a standalone container";
    RemoveStandalone: "remove_standalone_containers", "users", Whole, "remove a standalone container";
    ViewStandalone: "view_standalone_containers", "users", Whole, "see a standalone container";
    RegisterAgent: "register_agents", "agents", Whole, "register an agent";
    DrainAgent: "drain_agents", "agents", Whole, "drain an agent";
    DeactivateAgent: "deactivate_agents", "agents", Whole, "deactivate an agent";
    ReactivateAgent: "reactivate_agents", "agents", Whole, "reactivate an agent";
    MarkAgentGone: "mark_agents_gone", "agents", Whole, "mark an agent as gone";
    UpdateSchedule: "update_maintenance_schedules", "machines", Whole, "change the maintenance schedule";
    GetSchedule: "get_maintenance_schedules", "machines", Whole, "see the maintenance schedule";
    StartMaintenance: "start_maintenances", "machines", Whole, "begin maintenance";
    StopMaintenance: "stop_maintenances", "machines", Whole, "end maintenance";
    GetMaintenanceStatus: "get_maintenance_statuses", "machines", Whole, "see which machines are in maintenance";
    ViewProvider: "view_resource_providers", "resource_providers", Whole, "see resource providers";
    MarkProviderGone: "mark_resource_providers_gone", "resource_providers", Whole,
        "mark a resource provider as gone";
    ModifyProvider: "modify_resource_provider_configs", "resource_providers", Whole,
        "add or change a resource provider";
    PruneImages: "prune_images", "images", Whole, "prune images";
}

impl Action {
    /// The key of its rules in `--acls`.
    pub fn key(self) -> &'static str {
        self.row().key
    }

    /// The key that stands beside `principals` in each of its rules.
    pub fn field(self) -> &'static str {
        self.row().field
    }

    pub(crate) fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}
