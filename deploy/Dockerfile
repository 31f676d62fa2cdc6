# From the root of the checkout: docker build --file deploy/Dockerfile --tag livefit:0.1.0 .
FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv /opt/livefit \
    && /opt/livefit/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[avro,xlsx]"

FROM python:3.11-slim
COPY --from=build /opt/livefit /opt/livefit
# Kernels are cached for one kind of processor. On Arm, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV PATH=/opt/livefit/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/kernels \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""
RUN python -m livefit_worker.warm_up && chmod -R a+rX /opt/kernels
USER 10001:10001
ENTRYPOINT ["livefit"]
CMD ["--help"]
