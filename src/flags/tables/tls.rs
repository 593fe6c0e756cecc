//! The flags of TLS.

use crate::flags::{
    kind::Kind::*,
    row::{Flag, works},
};

/// What a client needs too.
#[rustfmt::skip]
pub const FILES: &[Flag] = &[
    works("tls_cert_file", File, "The own certificate and its intermediates, in PEM. It turns TLS on. A daemon reads \
        it again on SIGHUP."),
    works("tls_key_file", File, "The private key of that certificate, in PEM and without a passphrase."),
    works("tls_ca_file", File, "The authorities to trust, in PEM. Without this and --tls_ca_dir, they are the \
        machine's."),
    works("tls_ca_dir", Folder, "A folder of such files."),
];

#[rustfmt::skip]
pub const SERVER: &[Flag] = &[
    works("tls_require_client_cert", Switch, "Admit only clients with a certificate from one of those authorities.")
        .default("false"),
    works("tls_support_downgrade", Switch, "Also speak plain HTTP, with peers that have no TLS yet.").default("false"),
    works("tls_version", OneOf(&["any", "1.2", "1.3"]), "The version of TLS to speak; any is 1.2 and 1.3.")
        .default("any"),
];
