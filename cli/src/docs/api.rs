//! Writes `docs/reference/api.md`.

use protox::prost_reflect::{FileDescriptor, MessageDescriptor};

use super::{ROOT, cell};

const FILES: [&str; 7] = [
    "operator",
    "streams",
    "plans",
    "access",
    "people",
    "assistant",
    "link",
];

const INTRODUCTION: &str = r#"# The gRPC API

The CLI, the console and MCP all use this API, so a program can do whatever they can. It is served on the relay's own
port, over HTTP/2 and HTTP/3. The messages are in [`proto/drover/v1`](../../proto/drover/v1), with a comment on each field
that needs one. Calls and fields are only ever added.

- **Credentials.** Send `authorization: Bearer TOKEN`, with an [API token](access.md#tokens).
- **Trust.** Unless the relay has a public certificate, trust `relay/ca.pem` from its home.
- **Errors.** A failed call has a gRPC status, and one of the [error codes](error-codes.md) in the `drover-code` header.
- **Starting a job.** Call `Operator.Submit`. Choose the job's id yourself: `j_` and 12 random characters of Crockford's
  base32, in lower case. If the reply is lost, submit the same request with `again`, and nothing starts twice. Its `body`
  is an encoded `Body`: the name of an [operation](operations.md), and its parameters as JSON.
"#;

fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let info = file
        .file_descriptor_proto()
        .source_code_info
        .as_ref()
        .unwrap();
    let location = info.location.iter().find(|location| location.path == path);
    location.unwrap().leading_comments().to_owned()
}

fn message(message: MessageDescriptor, is_stream: bool) -> String {
    let stream = if is_stream { "stream " } else { "" };
    format!("`{stream}{}`", message.name())
}

pub fn page() -> String {
    let mut compiler = protox::Compiler::new([format!("{ROOT}/proto")]).unwrap();
    compiler.include_source_info(true);
    let paths = FILES.map(|name| format!("drover/v1/{name}.proto"));
    let pool = compiler.open_files(&paths).unwrap().descriptor_pool();
    let mut page = INTRODUCTION.to_owned();
    for file in paths
        .iter()
        .map(|path| pool.get_file_by_name(path).unwrap())
    {
        for service in file.services() {
            page += &format!("\n## {}\n\n", service.full_name());
            let about = cell(comment(&file, service.path()));
            if !about.is_empty() {
                page += &format!("{about}\n\n");
            }
            page += "| Call | Takes | Gives | Notes |\n|---|---|---|---|\n";
            for rpc in service.methods() {
                page += &format!(
                    "| `{}` | {} | {} | {} |\n",
                    rpc.name(),
                    message(rpc.input(), rpc.is_client_streaming()),
                    message(rpc.output(), rpc.is_server_streaming()),
                    cell(comment(&file, rpc.path()))
                );
            }
        }
    }
    page
}
