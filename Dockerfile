# Targets: gpu (the default, which also runs without a GPU), cpu, and package (the .deb alone, for --output).
# See docs/deployment.md.

# Debian 12 or later, or Ubuntu 24.04 or later.
ARG BASE_IMAGE=debian:12-slim
# Only its /usr/local/cuda is used.
ARG CUDA_IMAGE=nvidia/cuda:13.0.1-devel-ubuntu22.04

FROM ${BASE_IMAGE} AS toolchain
WORKDIR /src
COPY scripts/lib/packages.sh /tmp/
RUN bash -c 'source /tmp/packages.sh && apt_get update && \
      apt_get install --yes --no-install-recommends ccache "${BUILD_PACKAGES[@]}" "${DEB_PACKAGES[@]}" >/dev/null'
ENV CCACHE_DIR=/var/cache/ccache

FROM toolchain AS build-cpu
COPY . .
ARG QUANTD_COMMIT
ARG QUANTD_JOBS
RUN --mount=type=cache,id=quantd-ccache,target=/var/cache/ccache QUANTD_CUDA=OFF ./dev package

FROM scratch AS package
COPY --from=build-cpu /src/build/package/ /

FROM ${BASE_IMAGE} AS runtime
LABEL org.opencontainers.image.title="quantd" \
      org.opencontainers.image.description="A gRPC service that quantizes tensors and runs quantized layers" \
      org.opencontainers.image.licenses="Apache-2.0"
RUN groupadd --gid 10001 quantd && \
    useradd --uid 10001 --gid 10001 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin quantd
# quantd will not start on this address until it has tokens, client certificates or --allow-unauthenticated.
ENV QUANTD_LISTEN=0.0.0.0:50051 QUANTD_HEALTH_LISTEN=127.0.0.1:50052 QUANTD_METRICS_LISTEN=0.0.0.0:9464
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD quantctl health --server "$QUANTD_HEALTH_LISTEN"
ENTRYPOINT ["quantd"]

FROM runtime AS cpu
COPY --from=build-cpu /src/build/package/ /mnt/
RUN apt-get -qq update && \
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends /mnt/*.deb >/dev/null && \
    apt-get clean && rm -rf /mnt/*.deb /var/lib/apt/lists/*
USER 10001:10001

FROM ${CUDA_IMAGE} AS cuda
# The link leads through /etc/alternatives, which the stages below do not see.
RUN toolkit=$(readlink -f /usr/local/cuda) && rm /usr/local/cuda && ln -s "$toolkit" /usr/local/cuda

FROM toolchain AS build-gpu
COPY . .
ARG QUANTD_COMMIT
ARG QUANTD_JOBS
ARG CUDAARCHS="80;89;90"
RUN --mount=type=bind,from=cuda,source=/usr/local,target=/usr/local \
    --mount=type=cache,id=quantd-ccache,target=/var/cache/ccache \
    QUANTD_CUDA=ON ./dev package

FROM runtime AS gpu
# The two libraries that quantd loads. The container runtime adds the driver's.
RUN --mount=type=bind,from=cuda,source=/usr/local,target=/usr/local \
    cp --dereference /usr/local/cuda/lib64/libcudart.so.?? /usr/local/cuda/lib64/libcublasLt.so.?? /usr/lib/
COPY --from=build-gpu /src/build/package/ /mnt/
RUN apt-get -qq update && \
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends /mnt/*.deb >/dev/null && \
    apt-get clean && rm -rf /mnt/*.deb /var/lib/apt/lists/*
# Some clusters mount the driver there. NVIDIA_VISIBLE_DEVICES is unset, so a container gets only the GPUs it asks for.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
