# A Beam worker image with Shardwright, for Dataflow and Flink. See docs/container.md.
# Both versions must be the launcher's: `make image` passes them.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.78.0

FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam

FROM python:${PYTHON_VERSION}-slim
ARG BEAM_VERSION

# Of Beam's own image, which is several gigabytes, a worker needs only the boot program.
COPY --from=beam /opt/apache/beam /opt/apache/beam

WORKDIR /opt/shardwright
COPY pyproject.toml setup.py README.md LICENSE ./
COPY pipelines pipelines
COPY shardwright shardwright
COPY transforms transforms
# The versions of the other dependencies are ranges in pyproject.toml.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "apache-beam==${BEAM_VERSION}" ".[aws,gcp]" && pip check

# Without this, boot makes a virtual environment in /opt/apache/beam-venv, which only root may.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

WORKDIR /data
ENTRYPOINT ["/opt/apache/beam/boot"]
