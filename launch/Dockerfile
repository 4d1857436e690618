# docker build --file=launch/Dockerfile [--build-arg EXTRA=cuda,gcs] .
# This image's own Python only installs uv, which fetches that of .python-version.
FROM python:slim
ARG EXTRA=tpu
ENV UV_NO_CACHE=1 UV_PYTHON_INSTALL_DIR=/opt/python
WORKDIR /app

# The dependencies come first, so that a change to the code does not install them again.
COPY .python-version constraints.txt pyproject.toml requirements.txt README.md LICENSE ./
COPY launch/common.sh launch/install.sh launch/
RUN launch/install.sh "$EXTRA"

# job.sh puts these on Python's path.
COPY launch launch
COPY gesture_jax gesture_jax
COPY data_builders data_builders
COPY configs configs
ENTRYPOINT ["/app/launch/job.sh"]
