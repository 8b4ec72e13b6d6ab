# docker build -t chorus .                                  for the CPU
# docker build -t chorus:gpu --build-arg ACCELERATOR=gpu .  for NVIDIA GPUs
# examples/Dockerfile adds an environment of your own.
ARG ACCELERATOR=cpu

FROM python:3.11-slim-bookworm AS cpu
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/chorus/requirements.lock
COPY requirements.lock setup.py pyproject.toml README.md /opt/chorus/
COPY actor /opt/chorus/actor
COPY chorus /opt/chorus/chorus
COPY common /opt/chorus/common
COPY launch /opt/chorus/launch
COPY learner /opt/chorus/learner
COPY replay_server /opt/chorus/replay_server
RUN pip install "/opt/chorus[gcs,s3]"

FROM cpu AS gpu
# CUDA comes as wheels. The node brings the driver, which GKE mounts at /usr/local/nvidia.
RUN pip install "tensorflow[and-cuda]"
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM ${ACCELERATOR}
# The base image ships no byte code for its standard library, and a pod cannot write any.
RUN python -m compileall -q -x "site-packages|test" /usr/local/lib/python3.11 \
    && useradd --uid 10001 --user-group --home-dir /app chorus \
    && install -d -o chorus -g chorus /app
USER 10001:10001
WORKDIR /app
CMD ["chorus", "--help"]
