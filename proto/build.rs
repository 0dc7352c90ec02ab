//! Generates the wire types. protox parses the schema, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=drover");
    let files = [
        "access",
        "assistant",
        "lan",
        "link",
        "operator",
        "people",
        "plans",
        "streams",
    ]
    .map(|name| format!("drover/v1/{name}.proto"));
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::SmallBufferCodec")
        .bytes(".")
        .btree_map(".")
        .boxed(".drover.v1.Offer.node_context")
        .boxed(".drover.v1.Welcome.relay_info")
        .type_attribute("AttemptId", "#[derive(PartialOrd, Ord)]")
        .type_attribute(
            ".drover.v1.ReleaseKey",
            "#[derive(serde::Serialize, serde::Deserialize)]",
        )
        .compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
