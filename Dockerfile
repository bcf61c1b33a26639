ARG BASE=python:3.14-slim

FROM ${BASE} AS system
# PortAudio is for `serve --capture`.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends libportaudio2 \
 && rm -rf /var/lib/apt/lists/*
# Kernels compiled for a generic CPU stay valid wherever the image runs.
ENV PATH=/opt/lipwise/bin:$PATH NUMBA_CPU_NAME=generic

FROM system AS build
RUN python3 -m venv /opt/lipwise
WORKDIR /source
# Dependencies get a layer of their own, which a change of source leaves alone.
COPY pyproject.toml constraints.txt ./
RUN python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
 && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt
COPY . .
# numba may tie its cache to the sources' exact times, and image layers keep whole seconds only.
RUN pip install --no-cache-dir --no-deps --no-compile . \
 && find /opt/lipwise/lib/python3*/site-packages/lipwise -exec touch --date=2020-01-01 {} + \
 && python -m compileall -q /opt/lipwise/lib/python3*/site-packages/lipwise \
 && NUMBA_CACHE_DIR=/opt/lipwise/kernels lipwise recognize --grammar machine service/page/sample.mp4 \
 && NUMBA_CACHE_DIR=/opt/lipwise/kernels python -P -c "from lipwise.recognizer.engine import Engine; from lipwise.service.workers.warmup import warm_up; warm_up(Engine())" \
 && chmod -R a+rX /opt/lipwise/kernels \
 && install docker/entrypoint.sh /opt/lipwise/bin/entrypoint

FROM system
RUN groupadd --gid 10001 lipwise \
 && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp lipwise \
 && install --directory --owner lipwise --group lipwise /profiles
COPY --from=build /opt/lipwise /opt/lipwise
ENV NUMBA_CACHE_DIR=/tmp/kernels \
    LIPWISE_SERVER__HOST=0.0.0.0 \
    LIPWISE_SERVER__PORT=8000 \
    LIPWISE_SERVER__PROFILES=/profiles
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python3", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', os.environ['LIPWISE_SERVER__PORT']); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint"]
CMD ["serve"]
