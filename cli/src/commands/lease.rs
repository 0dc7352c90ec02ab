//! `lease` and `release`.

use std::time::Duration;

use anyhow::ensure;
use drover_ops::selector::fold_names;
use drover_proto::{
    time::{millis, parse_duration, rough},
    v1::{LeaseProfile, LeaseRequest, Problem, ReleaseRequest},
};
use serde_json::{Value, json};

use crate::{
    client::Client,
    show::{self, Format},
};

#[derive(clap::Args)]
#[command(
    after_help = r#"Until the lease ends, jobs from other sign-ins are refused there, and yours with --any go there.
Mocks and emulation end with the lease. So do its tabs and sign-ins, unless its profile is `shared`.

Example:
  phone=$(drover lease platform=ios --for 10m)
  drover browser "$phone" navigate --url https://example.com
  drover lease "$phone" --for 5m          Holds it anew
  drover release "$phone""#
)]
pub struct Lease {
    /// The devices to choose from
    #[arg(value_name = "SEL")]
    selector: String,
    /// For how long
    #[arg(long = "for", value_name = "D", default_value = "10m", value_parser = parse_duration)]
    time: Duration,
    /// Wait this long for one to come free [default: 10s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Where your jobs keep their tabs, cookies and storage
    #[arg(long, value_enum, default_value = "copy")]
    profile: Profile,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profile {
    /// The lease's own, which starts with the device's sign-ins
    Copy,
    /// The lease's own, which starts empty
    Clean,
    /// The device's, where whatever you sign in to stays for the next person
    Shared,
}

#[derive(clap::Args)]
pub struct Release {
    /// Which devices
    #[arg(value_name = "SEL", default_value = "all")]
    selector: String,
    /// Also free those that others hold
    #[arg(long, requires = "selector")]
    force: bool,
}

pub async fn lease(
    client: &Client,
    Lease {
        selector,
        time,
        wait,
        profile,
    }: Lease,
    format: Format,
) -> anyhow::Result<()> {
    // This home's own relay could keep nobody off, and so a device takes no lease from it.
    ensure!(
        client.via.is_none(),
        Problem::invalid("only the fleet's relay leases devices; leave out `--via lan`")
    );
    let profile = match profile {
        Profile::Copy => LeaseProfile::Copy,
        Profile::Clean => LeaseProfile::Clean,
        Profile::Shared => LeaseProfile::Shared,
    };
    let duration_ms = millis(time);
    let wait_ms = wait.map_or(0, millis);
    let request = LeaseRequest {
        selector,
        duration_ms,
        wait_ms,
        profile: profile.into(),
    };
    let leased = client
        .call(async |rpc| rpc.lease(request.clone()).await)
        .await?;
    show::warn(&leased.warnings);
    for node in &leased.nodes {
        format.print(&json!({"nodes": [show::json::node(node)]}), &node.name)?;
        if !format.is_json() {
            show::note(&format!(
                "Yours for {}; `drover release {}` frees it sooner.",
                rough(time),
                node.name
            ));
        }
    }
    Ok(())
}

pub async fn release(
    client: &Client,
    Release { selector, force }: Release,
    format: Format,
) -> anyhow::Result<()> {
    let request = ReleaseRequest { selector, force };
    let freed = client
        .call(async |rpc| rpc.release(request.clone()).await)
        .await?
        .nodes;
    let line = match fold_names(freed.iter().map(|node| node.name.as_str())) {
        _ if freed.is_empty() => "None of those was leased.".to_owned(),
        names => format!("Released {names}."),
    };
    Ok(format.print(
        &json!({"nodes": freed.iter().map(show::json::node).collect::<Value>()}),
        &line,
    )?)
}
