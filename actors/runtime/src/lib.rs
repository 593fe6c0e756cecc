//! Deadlines, metrics, the HTTP server, the link and the store that Mesolith's actors share.
