# From the root of the repository: docker build -f deploy/Dockerfile -t loadline:0.1.0 .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Without the feature `sandbox`: a cluster has no use for the demo or the cloud emulators.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package loadline --no-default-features && cp target/release/loadline /loadline

# The builder's Debian release: its C library and the public certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
LABEL org.opencontainers.image.title=loadline org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /loadline /usr/local/bin/loadline
COPY LICENSE /usr/share/doc/loadline/LICENSE
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/loadline"]
