# A worker for GPUs. NVIDIA's container toolkit supplies the driver, and pip's packages bring CUDA.
FROM python:3.11-slim
RUN apt-get update && apt-get install --yes --no-install-recommends make gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/textmill
COPY . .
RUN PIP_NO_CACHE_DIR=1 make install-gpu && useradd --create-home worker
USER worker
WORKDIR /home/worker
# Prefect's worker starts before textmill can turn its telemetry off.
ENV PATH=/opt/textmill/.venv/bin:$PATH DO_NOT_TRACK=1 PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
CMD ["prefect", "worker", "start", "--pool", "textmill-gpu"]
