//! A service manager for unit tests, whose services are as the test says and never change.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_ops::change::ServiceVerb;
use drover_platform::services::{Activity, ListedService, Service, ServiceLister, ServiceManager};
use drover_proto::{ErrorCode, v1::Problem};

pub(crate) struct FakeServices(pub Vec<Service>);

pub(crate) fn service(name: &str, activity: Activity) -> Service {
    Service {
        name: name.to_owned(),
        exists: true,
        activity,
        ..Service::default()
    }
}

pub(crate) fn names(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

fn unsupported<T>() -> Result<T, Problem> {
    Err(Problem::new(
        ErrorCode::Unsupported,
        "the fake only reads services",
    ))
}

impl ServiceLister for FakeServices {
    fn list_failed(&self) -> Result<Vec<ListedService>, Problem> {
        self.list()
    }

    fn list(&self) -> Result<Vec<ListedService>, Problem> {
        unsupported()
    }
}

impl ServiceManager for FakeServices {
    fn name(&self) -> &'static str {
        "the fake"
    }

    fn is_present(&self) -> bool {
        true
    }

    fn read(&self, name: &str) -> Result<Service, Problem> {
        let known = self.0.iter().find(|service| service.name == name);
        Ok(known.cloned().unwrap_or_default())
    }

    fn tied_to(&self, name: &str) -> Result<Vec<String>, Problem> {
        Ok(Vec::from_iter(self.read(name)?.relations.starts))
    }

    fn active(&self) -> Result<BTreeSet<String>, Problem> {
        unsupported()
    }

    fn failed(&self) -> Result<BTreeSet<String>, Problem> {
        unsupported()
    }

    fn run_stamps(&self) -> Result<BTreeMap<String, String>, Problem> {
        unsupported()
    }

    fn owner_of(&self, _: u32) -> Option<String> {
        None
    }

    fn daemon_name(&self, _: &Service) -> Result<String, Problem> {
        unsupported()
    }

    fn is_partly_enabled(&self, _: &Service) -> Result<bool, Problem> {
        Ok(false)
    }

    fn check_possible(&self, _: ServiceVerb, _: &Service) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    fn act(&self, _: ServiceVerb, _: &str) -> Result<(), Problem> {
        unsupported()
    }

    fn restart_only(&self, _: &[&str]) -> Result<(), Problem> {
        unsupported()
    }

    fn action_timeout(&self) -> Duration {
        Duration::ZERO
    }

    fn clear_failure(&self, _: &str) {}

    fn keep_loaded(&self, _: &str) -> Result<Box<dyn Any>, Problem> {
        unsupported()
    }

    fn reread_definitions(&self) -> Result<(), Problem> {
        unsupported()
    }
}
