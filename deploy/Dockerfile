# From the project's root: docker build -f deploy/Dockerfile -t drover .
FROM node:22-bookworm-slim AS node

FROM rust:1.95-bookworm AS build
COPY --from=node /usr/local /usr/local
WORKDIR /source
COPY . .
RUN deploy/build

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --user-group --home-dir /var/lib/drover drover \
 && install -d -o drover -g drover -m 700 /var/lib/drover
COPY --from=build /source/target/release/drover /source/target/release/drover-agent /usr/local/bin/
USER drover
VOLUME /var/lib/drover
EXPOSE 8443/tcp 8443/udp
HEALTHCHECK CMD ["curl", "-fsS", "http://127.0.0.1:8480/ready"]
ENTRYPOINT ["drover"]
CMD ["relay"]
