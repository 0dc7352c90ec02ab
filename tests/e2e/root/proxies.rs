//! A network whose only way out is an HTTP proxy, which alone knows the relay's name.

use std::fs;

use super::rig::{Machine, RELAY_IP, RELAY_NAME, Site, needs};
use crate::harness::{Process, until};

pub struct Office {
    _tinyproxy: Process,
    _gateway: Machine,
    proxy_ip: String,
    pub desk: Machine,
}

impl Office {
    pub fn new(site: &Site, settings: &str) -> Self {
        ["tinyproxy", "ss"].into_iter().for_each(needs);
        let (gateway, desk) = (Machine::new(), Machine::new());
        let proxy_ip = site.plug(&gateway);
        gateway.set_hosts(&format!("{RELAY_IP} {RELAY_NAME}"));
        let config = gateway.path("tinyproxy.conf");
        fs::write(
            &config,
            format!("Listen {proxy_ip}\nPort 3128\nTimeout 600\nConnectPort 8443\n{settings}\n"),
        )
        .unwrap();
        let tinyproxy = Process::spawn(&mut gateway.command(&[
            "tinyproxy",
            "-d",
            "-c",
            config.to_str().unwrap(),
        ]));
        until("the proxy listens", || {
            gateway
                .sh("ss --listening --tcp --numeric")
                .stdout
                .contains(":3128")
        });

        site.plug(&desk);
        desk.firewall(
            "output",
            &format!("oif lo accept; ip daddr {proxy_ip} tcp dport 3128 accept; drop"),
        );
        Self {
            _tinyproxy: tinyproxy,
            _gateway: gateway,
            proxy_ip,
            desk,
        }
    }

    /// Words that run a command at the desk. `credentials` end with their `@`.
    pub fn through_proxy(&self, credentials: &str) -> Vec<String> {
        let setting = format!("HTTPS_PROXY=http://{credentials}{}:3128", self.proxy_ip);
        [self.desk.prefix(), vec!["env".into(), setting]].concat()
    }
}

fn join_login_and_run(site: &Site, prefix: &[String]) {
    let _agent = site.start_agent(prefix, "web", &["--join", &site.fleet.invite(&[])]);
    assert_eq!(site.fleet.node("web")["transport"], "tcp");
    site.login(prefix).exits(0);
    let output = site
        .drover(
            prefix,
            &["run", "web", "--raw", "--", "head -c 5000000 /dev/zero"],
        )
        .exits(0);
    assert_eq!(output.bytes.len(), 5_000_000);
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn node_and_cli_work_through_a_proxy() {
    let site = Site::start();
    let office = Office::new(&site, "");
    site.login(&office.desk.prefix()).exits(5);
    join_login_and_run(&site, &office.through_proxy(""));
}

#[test]
#[ignore = "needs root; run ./tests/run"]
fn a_proxy_s_password_is_sent_and_never_shown() {
    let site = Site::start();
    let office = Office::new(&site, "BasicAuth alice open-sesame");
    site.login(&office.through_proxy(""))
        .exits(5)
        .says("the proxy");
    let refused = site
        .login(&office.through_proxy("alice:mistyped@"))
        .exits(5)
        .says("the proxy");
    assert!(!refused.stderr.contains("mistyped"), "{}", refused.stderr);
    join_login_and_run(&site, &office.through_proxy("alice:open%2Dsesame@"));
}
