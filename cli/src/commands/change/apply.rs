//! `apply`.

use std::path::Path;

use drover_proto::v1::Problem;

use super::{ChangeFlags, ChangeRequest, local};

#[derive(clap::Args)]
#[command(override_usage = "drover apply [SEL] <PLAN> [OPTIONS]")]
#[command(after_help = "Examples:
  drover apply 'web-*' deploy/examples/wordpress.yaml
  drover apply site.yaml --verify-url 'http://{node}/' --verify-text Welcome --rollback

A plan is YAML:
  nodes: web-*
  steps:
    - package: nginx
    - name: site
      write: /etc/nginx/sites-available/default
      from: site.conf
    - service: nginx
      action: reload
      if_changed: site")]
pub struct Args {
    /// Which servers, in place of the plan's own `nodes`; and the plan's file, or - for stdin
    #[arg(value_name = "[SEL] PLAN", num_args = 1..=2, required = true)]
    pub words: Vec<String>,
    #[command(flatten)]
    flags: ChangeFlags,
}

impl Args {
    pub fn request(mut self) -> Result<ChangeRequest, Problem> {
        let file = self.words.pop().unwrap_or_default();
        if self.words.len() > 1 {
            return Err(Problem::invalid(
                "give one selector and one plan; quote a selector that has a * in it",
            ));
        }
        let mut plan = local::plan(Path::new(&file))?;
        let missing = || {
            Problem::invalid(format!(
                "the plan has no `nodes`; name them, as in `drover apply 'web-*' {file}`"
            ))
        };
        let selector = self.words.pop().or(plan.nodes).ok_or_else(missing)?;
        plan.change.title = plan
            .change
            .title
            .or_else(|| Some(Path::new(&file).file_name()?.to_string_lossy().into_owned()));
        let job = &mut self.flags.job;
        job.canary = job.canary.or(plan.canary);
        job.batch = job.batch.or(plan.batch);
        job.max_failures = job.max_failures.or(plan.max_failures);
        Ok(ChangeRequest {
            selector,
            change: plan.change,
            flags: self.flags,
        })
    }
}
