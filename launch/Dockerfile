# docker build --file=launch/Dockerfile [--build-arg EXTRA=cuda,gcs] .
FROM python:3.12-slim
ARG EXTRA=tpu
WORKDIR /app

# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml requirements.txt README.md LICENSE ./
RUN pip install --no-cache-dir ".[$EXTRA]"

# job.sh puts these on Python's path.
COPY launch launch
COPY gesture_jax gesture_jax
COPY data_builders data_builders
COPY configs configs
ENTRYPOINT ["/app/launch/job.sh"]
