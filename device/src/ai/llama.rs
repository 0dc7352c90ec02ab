//! llama.cpp's server, for a model in a file.

use std::{
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Stdio,
    time::Duration,
};

use drover_llm::{Preset, Service};
use drover_proto::{ErrorCode, ids, time::rough};
use nix::sys::{prctl::set_pdeathsig, signal::Signal};
use tokio::{
    process::{Child, Command},
    time::{Instant, sleep},
};

use crate::error::{Error, Result};

pub const WINDOW: usize = 8192;
const PROGRAM: &str = "llama-server";
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(200);

/// The server ends when this is dropped.
pub struct LlamaServer {
    pub service: Service,
    model: String,
    child: Child,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::failed(ErrorCode::BrowserAiUnavailable, cause)
}

impl LlamaServer {
    pub async fn start(model: &str, file: &Path) -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|free| free.local_addr())
            .map_err(unavailable)?
            .port();
        // Pages and other users can reach the port, so it takes a key, which no process list shows.
        let key = ids::secret();
        let child = spawn(model, file, port, &key)?;
        let address = format!("http://127.0.0.1:{port}/v1");
        let service = Service::new(&Preset::COMPATIBLE, &address, &key).map_err(unavailable)?;
        let mut llama = Self {
            service,
            model: model.to_owned(),
            child,
        };
        let begun = Instant::now();
        while llama.service.models().await.is_err() {
            if let Ok(Some(status)) = llama.child.try_wait() {
                return Err(unavailable(format!(
                    "{PROGRAM} ended ({status}); run `{PROGRAM} --model {}` to see why",
                    file.display()
                )));
            }
            if begun.elapsed() > LOAD_TIMEOUT {
                return Err(unavailable(format!(
                    "the model did not load within {}; choose a smaller one",
                    rough(LOAD_TIMEOUT)
                )));
            }
            sleep(POLL).await;
        }
        Ok(llama)
    }

    pub fn if_serving(mut self, model: &str) -> Option<Self> {
        (self.model == model && matches!(self.child.try_wait(), Ok(None))).then_some(self)
    }
}

fn spawn(model: &str, file: &Path, port: u16, key: &str) -> Result<Child> {
    let mut command = Command::new(PROGRAM);
    command
        .arg("--model")
        .arg(file)
        .args(["--alias", model, "--host", "127.0.0.1"])
        .args(["--port", &port.to_string()])
        .args(["--ctx-size", &WINDOW.to_string(), "--jinja"])
        .env("LLAMA_API_KEY", key)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    #[allow(unsafe_code)]
    // SAFETY: prctl is one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?))
    };
    command.spawn().map_err(|error| {
        unavailable(format!(
            "cannot run {PROGRAM} ({error}); install llama.cpp, and put it on the device's PATH"
        ))
    })
}
