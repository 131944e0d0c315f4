# See docs/deployment.md.
FROM python:3.11-slim

# The default torch for Linux carries several gigabytes of CUDA. The URL of PyTorch's index of CPU builds avoids them.
ARG TORCH_INDEX=
ENV PATH=/opt/schema-head/bin:$PATH HF_HOME=/data

COPY constraints.txt /src/
RUN python -m venv /opt/schema-head \
    && pip install --no-cache-dir --constraint /src/constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && useradd --uid 10001 --create-home server \
    && install --directory --owner server /data

USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 30171
# The first start downloads the backbone.
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 30171); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# It does not start without SCHEMA_HEAD_API_KEY, --api-key or --no-api-key.
ENTRYPOINT ["serve-head", "--host", "0.0.0.0"]
