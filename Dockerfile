# Any image with Python 3.11 or later on its PATH, pip and a shell. Pin it by digest for a repeatable build.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
COPY operator/requirements.txt /src/
RUN python -m venv --without-pip /opt/credhealer \
 && python -m pip --python /opt/credhealer/bin/python install \
      --require-hashes --only-binary :all: --no-compile -r /src/requirements.txt

# The package is pure Python, so it is copied in: a build backend would be one more thing to lock and trust.
COPY operator/credhealer /src/credhealer
# Nothing can be compiled later, on a read-only root. Unchecked hashes survive tools that reset file times.
# The base's own library is compiled too: the official images ship it without bytecode.
RUN cd /opt/credhealer \
 && cp -r /src/credhealer lib/python3*/site-packages/ \
 && printf '#!/opt/credhealer/bin/python\nfrom credhealer.cli.main import main\nmain()\n' > bin/credhealer \
 && chmod -R a+rX . && chmod a+x bin/credhealer \
 && bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash lib

FROM ${BASE}
RUN python -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), \
      rx=re.compile('/(site-packages|tests?|idlelib|lib2to3|tkinter|turtledemo|pydoc_data)/'), quiet=1, workers=0)"
COPY --from=build /opt/credhealer /opt/credhealer
ENV PATH=/opt/credhealer/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["credhealer"]
CMD ["--help"]
