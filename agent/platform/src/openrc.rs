//! Services under OpenRC, which can be looked at but not changed.

use std::path::Path;

use drover_proto::{ErrorCode, v1::Problem};

use crate::{
    program::Program,
    services::{ListedService, ServiceLister},
};

pub(crate) struct OpenRc;

pub(crate) fn is_present() -> bool {
    Path::new("/run/openrc").is_dir()
}

impl ServiceLister for OpenRc {
    fn list(&self) -> Result<Vec<ListedService>, Problem> {
        // It exits with a failure if a service has crashed.
        let listed = Program::new("rc-status", ["--nocolor", "--servicelist"]).run()?;
        let services: Vec<_> = listed.stdout.lines().filter_map(parse_service).collect();
        if services.is_empty() && !listed.status.success() {
            return Err(Problem::new(
                ErrorCode::ProgramFailed,
                format!("rc-status: {}", listed.error_summary()),
            ));
        }
        Ok(services)
    }

    fn list_failed(&self) -> Result<Vec<ListedService>, Problem> {
        let mut services = self.list()?;
        services.retain(|service| ["crashed", "failed", "unsupervised"].contains(&&*service.state));
        Ok(services)
    }
}

/// A line is a name, and a state in brackets.
fn parse_service(line: &str) -> Option<ListedService> {
    let (name, state) = line.split_once('[')?;
    let state = state.split([' ', ']']).find(|word| !word.is_empty())?;
    let active = if state == "started" {
        "active"
    } else {
        "inactive"
    };
    Some(ListedService {
        name: name.trim().to_owned(),
        active: active.to_owned(),
        state: state.to_owned(),
        description: None,
    })
}
