FROM python:3.13-slim AS build
ARG EXTRAS=postgres,otel,openai
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/anya2a && /opt/anya2a/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home anya2a && install -d -o anya2a /data /config
COPY --from=build /opt/anya2a /opt/anya2a
ENV PATH=/opt/anya2a/bin:$PATH ANYA2A_DB=/data/anya2a.db PYTHONUNBUFFERED=1
USER 10001
# Mount a folder with agents.json here.
WORKDIR /config
EXPOSE 3008
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:3008/readyz', timeout=5)"]
ENTRYPOINT ["anya2a"]
# This is refused unless the config sets server.auth.
CMD ["serve", "--host", "0.0.0.0", "--json-logs"]
