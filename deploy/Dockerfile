# One image for the scheduler, the workers and the Job. From the repository's root:
#   docker build --file deploy/Dockerfile --tag REGISTRY/dask-rrelu:0.2.0 .
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY dask_rrelu dask_rrelu
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]"

FROM ${BASE}
COPY --from=build /opt/venv /opt/venv
# Nothing is written outside /tmp, so the root can be read-only. USER serves libraries that ask for the user's name.
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1 USER=rrelu
USER 10001:10001
WORKDIR /
CMD ["dask-rrelu", "--help"]
