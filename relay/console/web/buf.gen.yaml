version: v2
clean: true
inputs:
  - directory: ../../../proto
    paths: [../../../proto/drover]
    exclude_paths: [../../../proto/drover/v1/link.proto, ../../../proto/drover/v1/lan.proto]
plugins:
  - local: protoc-gen-es
    out: generated
    opt: target=ts
