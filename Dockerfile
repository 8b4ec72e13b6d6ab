# docker build --platform=linux/amd64 -t chorus .                                  for the CPU
# docker build --platform=linux/amd64 -t chorus:gpu --build-arg ACCELERATOR=gpu .  for NVIDIA GPUs
# docker build --platform=linux/amd64 -t chorus:tpu --build-arg ACCELERATOR=tpu \
#   --build-arg LIBTPU_SHA256=CHECKSUM .                                           for a TPU
# examples/Dockerfile adds an environment of your own.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

# There is one stage, because Debian 12's buildah skips a stage that only an ARG names.
ARG ACCELERATOR=cpu
ARG LIBTPU=https://storage.googleapis.com/cloud-tpu-tpuvm-artifacts/libtpu/1.10.1/libtpu.so
ARG LIBTPU_SHA256=
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/chorus/constraints.txt
# CUDA comes as wheels. The node brings the driver, which GKE mounts at /usr/local/nvidia.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY requirements.lock requirements-tpu.lock setup.py pyproject.toml README.md /opt/chorus/
COPY actor /opt/chorus/actor
COPY chorus /opt/chorus/chorus
COPY common /opt/chorus/common
COPY launch /opt/chorus/launch
COPY learner /opt/chorus/learner
COPY replay_server /opt/chorus/replay_server
WORKDIR /opt/chorus
RUN cp requirements.lock constraints.txt && case "$ACCELERATOR" in \
      cpu) pip install ".[gcs,s3]" ;; \
      gpu) pip install ".[gcs,s3]" "tensorflow[and-cuda]" ;; \
      tpu) echo "$LIBTPU_SHA256" | grep -Eqx '[0-9a-fA-F]{64}' || { \
          echo "Give --build-arg LIBTPU_SHA256=, with the sha256sum of a libtpu.so that you trust." >&2; \
          exit 2; } \
        && cp requirements-tpu.lock constraints.txt \
        && pip install --no-deps -r requirements-tpu.lock . \
        && python -c "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])" \
          "$LIBTPU" /lib/libtpu.so \
        && echo "$LIBTPU_SHA256  /lib/libtpu.so" | sha256sum --check ;; \
      *) echo "ACCELERATOR must be cpu, gpu or tpu, not '$ACCELERATOR'." >&2; exit 2 ;; \
    esac

# The base image ships no byte code for its standard library, and a pod cannot write any.
RUN python -m compileall -q -x "site-packages|test" /usr/local/lib/python3.11 \
    && useradd --uid 10001 --user-group --home-dir /app chorus \
    && install -d -o chorus -g chorus /app
USER 10001:10001
WORKDIR /app
CMD ["chorus", "--help"]
