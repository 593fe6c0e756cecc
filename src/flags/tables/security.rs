//! The flags that close a daemon.

use super::NO_MODULES;
use crate::flags::{
    kind::{DURATION, Kind::*, TEXT},
    row::{Flag, ignored, refused, works},
};

const OVER_HTTP: &str = "an agent authenticates as it dials the master, by HTTP basic authentication";

#[rustfmt::skip]
pub const SHARED: &[Flag] = &[
    works("authenticate_http_readonly", Switch, "Ask for credentials on the pages, /files and the metrics.")
        .default("false"),
    works("acls", Document, "Who may do what, as an ACLs. SIGHUP reads the file again."),
    works("allowed_hosts", List, "Further names under which browsers may reach the daemon, such as leader.mesos or \
        *.example.org. Its own name, localhost and IP addresses always work."),
    works("allowed_origins", Form("ORIGIN,..."), "Other sites whose pages may read and call the daemon, such as \
        https://board.example.org."),
];

#[rustfmt::skip]
pub const MASTER: &[Flag] = &[
    works("credentials", Secret, "The principals that may authenticate, and their secrets. SIGHUP reads it again."),
    works("authenticate_http_readwrite", Switch, "Ask for credentials on the operator API, and on the endpoints that \
        change the cluster.").default("false").formerly("authenticate_http"),
    works("authenticate_http_frameworks", Switch, "Ask schedulers for credentials.").default("false"),
    works("authenticate_frameworks", Switch, "Have schedulers on the libprocess protocol authenticate, by CRAM-MD5.")
        .default("false").formerly("authenticate"),
    works("authenticate_agents", Switch, "Ask agents for credentials.").default("false").formerly("authenticate_slaves"),
    works("root_submissions", Switch, "Let frameworks run tasks as root.").default("true"),

    ignored("authentication_v0_timeout", DURATION, "it tunes the internals of Mesos").default("15secs"),

    refused("authenticators", List, NO_MODULES).default("crammd5"),
    refused("authorizers", List, NO_MODULES).default("local"),
    refused("http_authenticators", List, NO_MODULES).default("basic"),
    refused("http_framework_authenticators", List, NO_MODULES).unless(&["basic"]),
];

#[rustfmt::skip]
pub const AGENT: &[Flag] = &[
    works("credential", Secret, "The principal and secret that the agent shows to the master. SIGHUP reads it again."),
    works("http_credentials", Secret, "The principals that may authenticate, and their secrets. SIGHUP reads it again."),
    works("authenticate_http_readwrite", Switch, "Ask for credentials on the operator API.").default("false"),
    works("authenticate_http_executors", Switch, "Ask executors for the token that each is started with.")
        .default("false"),
    works("jwt_secret_key", Secret, "The key that signs those tokens: all the bytes of a file. Without it, an agent that \
        asks for tokens makes one, and keeps it in its work_dir.").formerly("executor_secret_key"),
    works("authenticate_resource_providers", Switch, "Ask resource providers for credentials. \
        --authenticate_http_readwrite implies it.").default("false"),

    ignored("authentication_backoff_factor", DURATION, OVER_HTTP).default("1secs"),
    ignored("authentication_timeout_max", DURATION, OVER_HTTP).default("1mins"),
    ignored("authentication_timeout_min", DURATION, OVER_HTTP).default("5secs"),

    refused("authenticatee", TEXT, NO_MODULES).default("crammd5"),
    refused("authorizer", TEXT, NO_MODULES).default("local"),
    refused("http_authenticators", List, NO_MODULES).unless(&["basic", "jwt"]),
];
