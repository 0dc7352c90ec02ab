//! A device with a site to visit.

use std::{env, fs, path::Path, time::Duration};

use drover_device::{Device, Options};
use drover_ops::operations::Call;
use drover_proto::v1::{Outcome, Report};
use drover_runtime::{Attempt, Context, Executor};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::site::Site;

/// Only so that a broken test ends.
const TEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Set for a test that runs itself again, to what the outer run tells the inner.
const INNER: &str = "DEVICE_TEST_INNER";

pub struct Rig {
    pub device: Device,
    pub site: Site,
    /// Listens where the device believes its relay to be.
    pub relay: Site,
    pub dir: TempDir,
}

pub fn headless() -> Options {
    Options {
        headless: true,
        chromium: env::var_os("DROVER_CHROMIUM").map(Into::into),
        ..Options::default()
    }
}

pub async fn open_device(options: Options, dir: &Path, relay_port: u16) -> anyhow::Result<Device> {
    Device::open(
        options,
        Context {
            dir: dir.to_owned(),
            relay: Some(("127.0.0.1".to_owned(), relay_port)),
        },
    )
    .await
}

impl Rig {
    pub async fn start() -> Self {
        Self::with(headless(), tempfile::tempdir().unwrap(), "127.0.0.1:0").await
    }

    pub async fn with(options: Options, dir: TempDir, relay_bind: &str) -> Self {
        let (site, relay) = (
            Site::start("127.0.0.1:0").await,
            Site::start(relay_bind).await,
        );
        let device = open_device(options, dir.path(), relay.address.port())
            .await
            .expect("this test needs Chromium");
        Self {
            device,
            site,
            relay,
            dir,
        }
    }

    /// The same device, started again.
    pub async fn reopened(self) -> Self {
        Self {
            device: open_device(headless(), self.dir.path(), self.relay.address.port())
                .await
                .unwrap(),
            ..self
        }
    }

    pub async fn showing(html: &str) -> Self {
        let rig = Self::start().await;
        rig.show(html).await;
        rig
    }

    pub async fn show(&self, html: &str) -> Value {
        self.ok("navigate", json!({"url": self.site.page(html)}))
            .await
    }

    pub async fn cancellable(
        &self,
        method: &str,
        params: Value,
        cancel: CancellationToken,
    ) -> Report {
        let call = Call::new(method, params.as_object().unwrap().clone()).unwrap();
        let attempt = Attempt {
            node: "browser".to_owned(),
            cancel,
            ..Attempt::default()
        };
        tokio::time::timeout(TEST_TIMEOUT, self.device.start(attempt, call))
            .await
            .expect("the job never ended")
    }

    pub async fn call(&self, method: &str, params: Value) -> Report {
        self.cancellable(method, params, CancellationToken::new())
            .await
    }

    /// The reply of a method that must succeed.
    pub async fn ok(&self, method: &str, params: Value) -> Value {
        let reply = succeeded(&self.call(method, params).await);
        assert_eq!(reply["success"], true);
        reply
    }

    /// Checks the code of a method that must fail, without waiting for its element. Returns the
    /// error.
    pub async fn fails(&self, method: &str, mut params: Value, code: &str) -> Value {
        if method.starts_with("click")
            || ["fill", "type", "check", "select-option"].contains(&method)
        {
            params["timeout"] = 0.into();
        }
        let report = self.call(method, params).await;
        ended(&report, Outcome::Failed, code);
        value(&report)["error"].take()
    }

    /// The address of a new page on another site, which Chromium gives a process of its own.
    pub fn elsewhere(&self, html: &str) -> String {
        self.site.page(html).replace("127.0.0.1", "localhost")
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.ok("evaluate", json!({"expression": expression})).await["result"].take()
    }

    pub async fn control(&self, method: &str, tab: &Value, params: Value) -> Report {
        let mut request = json!({"version": 1, "method": method, "params": params});
        if !tab.is_null() {
            request["tabId"] = tab.clone();
        }
        self.call("control", json!({"request": request})).await
    }

    /// The value of a control request that must succeed.
    pub async fn control_ok(&self, method: &str, tab: &Value, params: Value) -> Value {
        let reply = succeeded(&self.control(method, tab, params).await);
        assert_eq!(
            reply,
            json!({"version": 1, "ok": true, "value": reply["value"]})
        );
        reply["value"].clone()
    }

    pub async fn tabs(&self) -> Vec<Value> {
        self.control_ok("tabs.list", &Value::Null, json!({}))
            .await
            .as_array()
            .unwrap()
            .clone()
    }

    pub async fn tab(&self) -> Value {
        self.tabs()
            .await
            .iter()
            .find(|tab| tab["active"] == true)
            .unwrap()["id"]
            .clone()
    }
}

pub fn value(report: &Report) -> Value {
    serde_json::from_str(&report.value).unwrap()
}

/// One field of each item of a list.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

#[track_caller]
pub fn succeeded(report: &Report) -> Value {
    assert_eq!(report.outcome(), Outcome::Succeeded, "{:?}", report.error);
    value(report)
}

/// Checks the outcome and the code, and returns the message.
#[track_caller]
pub fn ended(report: &Report, outcome: Outcome, code: &str) -> String {
    let error = report.error.clone().unwrap_or_default();
    assert_eq!(
        (report.outcome(), error.code.as_str()),
        (outcome, code),
        "{}",
        report.value
    );
    assert_eq!(value(report)["error"]["code"], code);
    error.message
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TEST_TIMEOUT, waiting)
        .await
        .unwrap_or_else(|_| panic!("waited in vain for {what}"));
}

/// The browser that has this device's profile open.
pub fn browser_of(dir: &Path) -> Pid {
    let lock = fs::read_link(dir.join("chromium/SingletonLock")).unwrap();
    Pid::from_raw(
        lock.to_str()
            .unwrap()
            .rsplit('-')
            .next()
            .unwrap()
            .parse()
            .unwrap(),
    )
}

/// Empty once the process has ended.
pub fn command_line(pid: Pid) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

pub fn inner_run() -> Option<String> {
    env::var(INNER).ok()
}

/// Runs the current test again in a process of its own, behind the given wrapper.
pub fn rerun(wrapper: &[&str], note: &str) -> Command {
    let mut command = Command::new(wrapper[0]);
    command
        .args(&wrapper[1..])
        .arg(env::current_exe().unwrap())
        .env(INNER, note)
        .kill_on_drop(true);
    command.args([
        "--exact",
        "--ignored",
        "--nocapture",
        std::thread::current().name().unwrap(),
    ]);
    command
}

pub async fn passes(command: &mut Command, needs: &str) {
    let output = command
        .output()
        .await
        .unwrap_or_else(|error| panic!("this test needs {needs}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stdout.contains(" 1 passed"),
        "this test needs {needs}\n{stdout}{stderr}"
    );
}
