//! Drives Chromium as a Drover device.

mod options;

use drover_node::{Attempt, Context, Executor};
use drover_proto::{
    code,
    operations::Call,
    v1::{Kind, Outcome, Report},
};
use futures_util::future::BoxFuture;

pub use options::Options;

pub struct Device;

impl Executor for Device {
    const KIND: Kind = Kind::Device;
    type Options = Options;

    async fn open(_options: Options, _context: Context) -> anyhow::Result<Self> {
        Ok(Self)
    }

    fn capacity(&self) -> u32 {
        1
    }

    fn start(&self, _attempt: Attempt, call: Call) -> BoxFuture<'static, Report> {
        let message = format!("this device does not serve `{}`; upgrade it", call.operation.name);
        Box::pin(async { Report::because(Outcome::Refused, code::UNSUPPORTED, message) })
    }
}
