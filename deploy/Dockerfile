# `deploy/image` builds this with no container engine, and stands in for the first stage. With one:
#   docker build --platform linux/amd64 -f deploy/Dockerfile -t REGISTRY/loadline:0.1.0 .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Without the feature `sandbox`: a cluster has no use for the demo or the cloud emulators.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package loadline --no-default-features && deploy/rootfs target/release/loadline /rootfs

FROM scratch
LABEL org.opencontainers.image.title=loadline org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /rootfs /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/loadline"]
