//! The two points at which hooks change what an agent says about itself.

use std::sync::Arc;

use mesolith_hooks::{Call, Chain, Outcome, Point, Session, Subject};
use mesolith_model::{Attributes, Format, Invalid, Node, Resources};
use mesolith_wire::v1;

use crate::{Error, resources::Declared};

/// Runs `agent_resources` and then `agent_attributes`, and waits for them.
pub fn describe_agent(
    chain: &Chain,
    node: &Node,
    resources: &mut Resources,
    attributes: &mut Attributes,
) -> Result<(), Error> {
    let points = chain.points().filter(Point::is_at_start);
    let failed = |error| Error(format!("cannot run the hooks: {error}"));
    let session = Session::start(chain.only(points)).map_err(failed)?;
    for point in points.iter() {
        let agent = v1::AgentInfo {
            hostname: node.hostname.clone(),
            port: Some(node.address.port().into()),
            resources: resources.to_wire(Format::Refined, None),
            attributes: attributes.as_wire().to_vec(),
            ..Default::default()
        };
        let subject = match point {
            Point::AgentResources => Subject::Resources(agent.resources.clone()),
            _ => Subject::Attributes(agent.attributes.clone()),
        };
        let call = Call { ticket: 0, point, framework: None, agent: Arc::new(agent), subject };
        let (hook, fault) = match session.run(call).map_err(failed)? {
            Outcome::Passed { subject, changed_by } => match take(subject, resources, attributes) {
                Ok(()) => continue,
                Err(fault) => (changed_by.join("\" or \""), format!("made an invalid change at {point}: {fault}")),
            },
            Outcome::Rejected { hook, reason } => (hook, format!("rejected the start at {point}: {reason}")),
            Outcome::Invalid { hook, fault } => (hook, format!("made an invalid change at {point}: {fault}")),
            Outcome::Failed { hook, cause } => (hook, format!("failed at {point}: {cause}")),
        };
        return Err(Error(format!("hook \"{hook}\" {fault}")));
    }
    Ok(())
}

fn take(subject: Option<Subject>, resources: &mut Resources, attributes: &mut Attributes) -> Result<(), Invalid> {
    match subject {
        Some(Subject::Resources(list)) => *resources = Declared::from_wire(&list)?,
        Some(Subject::Attributes(list)) => *attributes = Attributes::from_wire(list)?,
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use mesolith_hooks::{Daemon, Modules, Registry};
    use serde_json::json;

    use super::*;

    /// What an agent with one cpu has after a program that replies with these members.
    fn describe(point: &str, members: &str) -> Result<(String, usize), String> {
        let program = ["sh", "-c", r#"read _; echo "{\"id\": 1, $0}"; cat >/dev/null"#, members];
        let mut modules = Modules::default();
        modules.add(&json!({"hooks": [{"name": "h", "program": program, "points": [point]}]}).to_string()).unwrap();
        let chain = Chain::load("h", &modules, &Registry::default(), Daemon::Agent).unwrap();
        let node = Node { hostname: "here".into(), address: "127.0.0.1:1".parse().unwrap() };
        let (mut resources, mut attributes) = ("cpus:1".parse().unwrap(), Attributes::default());
        describe_agent(&chain, &node, &mut resources, &mut attributes).map_err(|error| error.0)?;
        Ok((resources.to_string(), attributes.as_wire().len()))
    }

    #[test]
    fn hooks_replace_the_resources_and_the_attributes() {
        let resources = r#""resources": [{"name": "fpgas", "type": "SCALAR", "scalar": {"value": 2}}]"#;
        assert_eq!(describe("agent_resources", resources), Ok(("fpgas:2".into(), 0)));
        let attributes = r#""attributes": [{"name": "rack", "type": "TEXT", "text": {"value": "r1"}}]"#;
        assert_eq!(describe("agent_attributes", attributes), Ok(("cpus:1".into(), 1)));
    }

    #[test]
    fn a_veto_a_failure_or_a_result_that_no_flag_could_hold_stops_the_start() {
        let revocable = r#""resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}, "revocable": {}}]"#;
        for (point, members, fault) in [
            ("agent_resources", revocable, "made an invalid change at agent_resources: cpus: "),
            ("agent_attributes", r#""attributes": [{"name": "a", "type": "TEXT"}]"#, "made an invalid change at"),
            ("agent_resources", r#""reject": "drained""#, "rejected the start at agent_resources: drained"),
            ("agent_attributes", r#""error": "no rack""#, "failed at agent_attributes: no rack"),
        ] {
            let error = describe(point, members).unwrap_err();
            assert!(error.starts_with(&format!("hook \"h\" {fault}")), "{error}");
        }
    }
}
