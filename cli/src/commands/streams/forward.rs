//! `forward`.

use std::{
    convert::Infallible,
    fs::File,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use anyhow::ensure;
use drover_ops::operations::{
    Call,
    streams::{FORWARD, Forward, LISTEN, Listen, split_address},
};
use drover_proto::{
    ErrorCode,
    v1::{Outcome, Problem},
};
use drover_render::Board;
use drover_streams::{tunnel, tunnel::Role};
use serde_json::json;
use tokio::io::{AsyncWrite, Stdout};

use crate::{
    client::Client,
    job,
    job::stream::{NodeStream, Signals, StreamEnd, StreamSession, conclude},
    show,
    show::{Format, OutputOptions},
};

const LOOPBACK: &str = "127.0.0.1";
/// A break that is mended sooner is not mentioned.
const NOTICE_AFTER: Duration = Duration::from_secs(3);
/// A forward that ends for one of these has been outlasted by its link or its node, and is started
/// again.
const OUTLASTED: [ErrorCode; 3] = [
    ErrorCode::ReaderLost,
    ErrorCode::AgentRestarted,
    ErrorCode::SupervisorLost,
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover forward db-1 15432:localhost:5432             Port 15432 here leads to the node's 5432
  drover forward kiosk --reverse 3000:localhost:3000   Port 3000 on the node leads to 3000 here
  ssh -o ProxyCommand='drover forward %h --stdio localhost:%p' web-01")]
pub struct Args {
    /// Which node
    pub node: String,
    /// [ADDRESS:]PORT to listen on, then HOST:PORT to connect to; one PORT alone stands for both
    #[arg(value_name = "LOCAL:HOST:PORT")]
    route: String,
    /// Listen on the node, and connect from here
    #[arg(long, short = 'R')]
    reverse: bool,
    /// Join stdin and stdout to one connection to HOST:PORT, as ssh's ProxyCommand needs
    #[arg(long, conflicts_with = "reverse")]
    stdio: bool,
    /// Take one ready match
    #[arg(long)]
    any: bool,
}

impl Args {
    /// Makes a new job in which the node connects to `address`, or with `--reverse` listens there.
    fn submission(&self, address: &str) -> Result<job::Source, Problem> {
        let address = address.to_owned();
        let call = if self.reverse {
            Call::of(&LISTEN, &Listen { address })?
        } else {
            Call::of(&FORWARD, &Forward { address })?
        };
        job::Options::one(self.any).submission(self.node.clone(), &call)
    }
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<u8> {
    let mut session = StreamSession {
        client,
        format,
        signals: Signals::new()?,
        on_signal: StreamEnd::HangUp,
    };

    if args.stdio {
        ensure!(
            !format.is_json(),
            Problem::invalid(
                "--stdio prints the connection's own bytes; leave out either it or --json"
            )
        );
        let (board, stream_end) = session
            .run(&args.submission(&args.route)?, join_stdio)
            .await?;
        return end(&board, stream_end, format);
    }
    let (from, to) = parse_route(&args.route)?;
    let (role, address) = if args.reverse {
        (Role::Dial(to.clone()), &from)
    } else {
        (Role::Accept(tunnel::bind(&from).await?), &to)
    };
    loop {
        let work = async |stream: &NodeStream| {
            announce(
                stream,
                &role,
                &tunnel::ready(&stream.resumable).await?,
                &to,
                format,
            )?;
            tokio::select! {
                ended = tunnel::operate(&stream.resumable, &role, &|why| show::note(why)) => ended?,
                never = show_breaks(stream) => match never {},
            };
            Ok(StreamEnd::Over)
        };
        let (board, stream_end) = session.run(&args.submission(address)?, work).await?;
        let error = board
            .single()
            .and_then(|result| result.report.as_ref()?.error.as_ref());
        match error
            .filter(|error| stream_end == StreamEnd::Over && OUTLASTED.contains(&error.code()))
        {
            Some(error) => show::note(&format!(
                "{} has ended ({error}). Starting another.",
                board.id()
            )),
            None => return end(&board, stream_end, format),
        }
    }
}

async fn show_breaks(stream: &NodeStream) -> Infallible {
    let NodeStream { node, .. } = stream;
    let on_change = |is_broken| {
        show::note(&if is_broken {
            format!("{node} is out of reach. What is sent meanwhile goes on when it is back.")
        } else {
            format!("{node} is back.")
        })
    };
    stream.report_breaks(NOTICE_AFTER, on_change).await
}

/// Being stopped from here is how a forward is meant to end.
fn end(board: &Board, stream_end: StreamEnd, format: Format) -> anyhow::Result<u8> {
    let is_confirmed = stream_end == StreamEnd::Finish && board.count(Outcome::is_success) == 1;
    if stream_end == StreamEnd::HangUp || is_confirmed {
        Ok(0)
    } else {
        conclude(board, &OutputOptions::watching(format))
    }
}

fn announce(
    stream: &NodeStream,
    role: &Role,
    on_node: &str,
    to: &str,
    format: Format,
) -> io::Result<()> {
    let NodeStream { job, node, .. } = stream;
    let (listening, line) = match role {
        Role::Accept(listener) => listener.local_addr().map(|here| {
            (
                here.to_string(),
                format!("{here} leads to {to} from {node}"),
            )
        })?,
        Role::Dial(_) => (
            on_node.to_owned(),
            format!("{on_node} on {node} leads to {to} from here"),
        ),
    };
    format.print(
        &json!({"job": job, "node": node, "listening": listening, "to": to}),
        &format!("{line} ({job}). Ctrl-C ends it."),
    )
}

/// Returns where to listen, and where to connect.
fn parse_route(route: &str) -> Result<(String, String), Problem> {
    let mut in_brackets = false;
    let is_separator = |c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ':' && !in_brackets
    };
    let (address, local, host, port) = match route.split(is_separator).collect::<Vec<_>>()[..] {
        [port] => (LOOPBACK, port, "localhost", port),
        [local, host, port] => (LOOPBACK, local, host, port),
        [address, local, host, port] => (address, local, host, port),
        _ => ("", "", "", ""),
    };
    let from = format!("{address}:{local}");
    let to = format!("{host}:{port}");
    if split_address(&from).is_err() || !split_address(&to).is_ok_and(|(_, port)| port > 0) {
        return Err(Problem::invalid(format!(
            "{route:.80?} is not a route; write LOCAL:HOST:PORT, such as 15432:localhost:5432"
        )));
    }
    Ok((from, to))
}

async fn join_stdio(stream: &NodeStream) -> anyhow::Result<StreamEnd> {
    tunnel::single(
        &stream.resumable,
        tokio::io::stdin(),
        ClosingStdout(tokio::io::stdout()),
    )
    .await?;
    Ok(StreamEnd::Finish)
}

/// Stdout, whose reader sees its end when it is shut down, and not only when this process exits.
struct ClosingStdout(Stdout);

impl AsyncWrite for ClosingStdout {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_flush(cx))?;
        // A socket may be stdin as well, and would then stay open. For anything else this fails,
        // and closing it is enough.
        let _ =
            nix::sys::socket::shutdown(nix::libc::STDOUT_FILENO, nix::sys::socket::Shutdown::Write);
        Poll::Ready(Ok(nix::unistd::dup2_stdout(
            File::options().write(true).open("/dev/null")?,
        )?))
    }
}

#[cfg(test)]
mod tests {
    use super::parse_route;

    #[test]
    fn a_route_listens_on_loopback_unless_it_says_otherwise() {
        let routes = [
            ("3000", "127.0.0.1:3000", "localhost:3000"),
            ("0:db:5432", "127.0.0.1:0", "db:5432"),
            ("[::]:80:[fe80::1]:8080", "[::]:80", "[fe80::1]:8080"),
        ];
        for (route, from, to) in routes {
            assert_eq!(parse_route(route), Ok((from.to_owned(), to.to_owned())));
        }
        for route in [
            "",
            "0",
            "db:5432",
            ":80:db:80",
            "80:db:0",
            "80:db:99999",
            "80::80",
        ] {
            assert!(parse_route(route).is_err(), "{route}");
        }
    }
}
