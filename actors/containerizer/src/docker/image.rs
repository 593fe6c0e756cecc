//! The parts of an image's name.

/// The registry of names that have none.
pub const DOCKER_HUB: &str = "docker.io";

/// The host that the name begins with, if it does.
pub fn registry(name: &str) -> Option<&str> {
    let (first, _) = name.split_once('/')?;
    (first.contains(['.', ':']) || first == "localhost").then_some(first)
}

/// The repository, and its digest or tag. Without the second, the daemon would pull every tag.
pub fn split(name: &str) -> (&str, &str) {
    let (tagged, digest) = name.split_once('@').map_or((name, None), |(tagged, digest)| (tagged, Some(digest)));
    let (repository, tag) = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, "latest"));
    (repository, digest.unwrap_or(tag))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag_nor_a_team_for_a_host() {
        let cases = [
            ("app", None, ("app", "latest")),
            ("team/app:1.2", None, ("team/app", "1.2")),
            ("localhost/app", Some("localhost"), ("localhost/app", "latest")),
            ("host:5000/app", Some("host:5000"), ("host:5000/app", "latest")),
            ("a.example/b/c:1@sha256:0f", Some("a.example"), ("a.example/b/c", "sha256:0f")),
        ];
        for (name, host, parts) in cases {
            assert_eq!((registry(name), split(name)), (host, parts));
        }
    }
}
