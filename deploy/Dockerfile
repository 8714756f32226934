# docker build -f deploy/Dockerfile -t swell .
#
# With --build-arg BINARY_FROM=archive it takes the binary that `cargo xtask dist` left in dist/, and compiles nothing.
ARG BASE_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-bookworm
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2

# The versions are those that the tests run, in crates/tools/src/catalog.rs.
FROM ${MICROMAMBA_IMAGE} AS tools
RUN micromamba create --yes --quiet --prefix /tmp/tools --channel conda-forge kubernetes-helm=4.2.0 kustomize=5.8.1

FROM ${MICROMAMBA_IMAGE} AS node
RUN micromamba create --yes --quiet --prefix /tmp/node --channel conda-forge nodejs=22

FROM ${MICROMAMBA_IMAGE} AS kubernetes
RUN micromamba create --yes --quiet --prefix /tmp/tools --channel conda-forge kubernetes-server=1.34.3 etcd=3.4.16

FROM ${RUST_IMAGE} AS binary
ARG BINARY_FROM=source
COPY --from=node /tmp/node /tmp/node
WORKDIR /src
COPY . .
RUN case "$BINARY_FROM" in \
    source) PATH=$PATH:/tmp/node/bin SWELL_UI=required cargo build --release --locked --bin swell && cp target/release/swell / ;; \
    archive) tar -xzf dist/swell-*.tar.gz -C /tmp && cp /tmp/swell-*/swell / ;; \
    *) echo "set BINARY_FROM to source or archive" >&2 && false ;; \
    esac

FROM ${BASE_IMAGE} AS runtime
# ssh refuses to run as a user that has no name.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs gpg nats-server openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --home-dir /tmp swell \
    && install -d -o swell -g swell /state
COPY --from=tools /tmp/tools/bin/helm /tmp/tools/bin/kustomize /usr/local/bin/
COPY --from=binary /swell /usr/local/bin/
USER 65532:65532
ENV SWELL_STATE_DIR=/state
# tini reaps what git and the tools leave behind.
ENTRYPOINT ["tini", "--", "swell"]

# For `swell sandbox`, the control plane that compose.yaml can bring.
FROM runtime AS sandbox
COPY --from=kubernetes /tmp/tools/bin/etcd /tmp/tools/bin/kube-apiserver /tmp/tools/bin/kube-controller-manager \
    /tmp/tools/bin/kube-scheduler /usr/local/bin/

FROM runtime
