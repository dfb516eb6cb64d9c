# Three images: server, cpu-worker and cuda-worker. From the repository's root:
#   docker build -f deploy/docker/Dockerfile --target server -t kerntune-server:0.1.0 .

FROM debian:12-slim AS build
WORKDIR /src
# Apart from the sources, so that a change to them keeps this layer.
COPY deploy/install-packages deploy/
RUN deploy/install-packages binutils patchelf
COPY . .
RUN deploy/bundle /opt/kerntune

# NVRTC is all that a worker needs of the CUDA toolkit, and NVIDIA publishes it as a wheel.
FROM python:3.12-slim AS nvrtc
RUN pip install --no-cache-dir --target /wheel nvidia-cuda-nvrtc-cu12==12.8.93

FROM debian:12-slim AS base
# tini collects the orphans of a compiler that was killed.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgomp1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp kerntune \
    && install -d -o kerntune -g kerntune /var/lib/kerntune /run/lock/kerntune
COPY --from=build /opt/kerntune /opt/kerntune
ENV PATH=/opt/kerntune/bin:$PATH KERNTUNE_LOCK_DIR=/run/lock/kerntune
ENTRYPOINT ["tini", "--", "kerntune"]

FROM base AS cpu-worker
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ libc6-dev \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM base AS cuda-worker
COPY --from=nvrtc /wheel/nvidia/cuda_nvrtc/lib/ /usr/local/cuda/lib/
# The container runtime adds the host's driver. Some clusters mount it at /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001

FROM base AS server
# curl serves Compose's health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/*
ENV KERNTUNE_DB=/var/lib/kerntune/farm.db
EXPOSE 7373 7374
USER 10001:10001
