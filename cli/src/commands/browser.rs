//! `browser`. Its methods and their flags come from the catalogue of operations.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, error::ErrorKind};
use drover_proto::operations::{Call, Operation, Param, Params, Shape, browser::OPERATIONS};
use serde_json::Value;

use crate::{client::Client, job, show::Format};

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "METHOD",
    subcommand_help_heading = "Methods",
    subcommand_required = true,
    disable_help_subcommand = true,
    after_help = r#"Examples:
  drover browser kind=device --any navigate --url https://example.com
  drover browser kiosk fill --selector '#name' --value Ada
  drover browser kind=device screenshot --out shots/
  drover browser kiosk control '{"version":1,"method":"tabs.list"}'
  drover browser all click --help"#
)]
pub struct Args {
    /// Which devices
    #[arg(id = "SEL")]
    nodes: String,
    /// Save screenshots in this folder, or one screenshot as this file [default: here]
    #[arg(long, value_name = "PATH", global = true)]
    out: Option<PathBuf>,
    #[command(flatten)]
    job: job::Options,
    #[command(subcommand)]
    method: Method,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let call = Call::new(args.method.name, args.method.params)?;
    let manner = job::Manner { out: Some(args.out.unwrap_or_default()), ..args.job.manner(format) };
    job::attend(client, args.job.submission(args.nodes, &call)?, manner).await
}

struct Method {
    name: &'static str,
    params: Params,
}

impl clap::Subcommand for Method {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(OPERATIONS.iter().map(subcommand))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        OPERATIONS.iter().any(|operation| operation.name == name)
    }
}

impl clap::FromArgMatches for Method {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let chosen =
            OPERATIONS.iter().find_map(|operation| Some((operation, matches.subcommand_matches(operation.name)?)));
        let (operation, matches) = chosen.ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        let given = operation
            .params
            .iter()
            .filter_map(|param| Some((param.name.to_owned(), matches.get_one::<Value>(param.name)?.clone())));
        Ok(Self { name: operation.name, params: given.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|method| *self = method)
    }
}

fn subcommand(operation: &'static Operation) -> Command {
    Command::new(operation.name).about(operation.help).args(operation.params.iter().map(flag))
}

fn flag(param: &'static Param) -> Arg {
    let arg = Arg::new(param.name).help(param.help).required(param.required).action(ArgAction::Set);
    let arg = arg.value_parser(move |text: &str| parse(param, text));
    if let (Shape::Object, true) = (param.shape, param.required) {
        return arg.value_name("JSON");
    }
    let kebab: String =
        param.name.chars().flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain(c.to_lowercase())).collect();
    let arg = arg.long(param.name).aliases((kebab != param.name).then_some(kebab));
    match param.shape {
        Shape::Flag => arg.value_name("true|false").num_args(0..=1).default_missing_value("true"),
        Shape::Integer { .. } => arg.value_name("N").allow_negative_numbers(true),
        Shape::Choice(choices) => arg.value_name(choices.join("|")),
        Shape::Text | Shape::Duration => arg.value_name("TEXT").allow_hyphen_values(true),
        Shape::TextList | Shape::Object | Shape::Steps => arg.value_name("JSON"),
    }
}

fn parse(param: &Param, text: &str) -> Result<Value, String> {
    let value = match param.shape {
        Shape::Text | Shape::Duration => text.into(),
        Shape::Choice(choices) => choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text)).into(),
        Shape::Flag | Shape::Integer { .. } => text.to_lowercase().parse().unwrap_or_default(),
        Shape::TextList | Shape::Object | Shape::Steps => {
            text.trim_start_matches('\u{feff}').parse().map_err(|error| format!("it is not JSON: {error}"))?
        }
    };
    param.check(Some(&value)).map(|()| value).map_err(|problem| problem.message)
}
