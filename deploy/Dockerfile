# From the root of the checkout: docker build --file deploy/Dockerfile --tag livefit:0.1.0 .
FROM python:3.14-slim AS build
COPY . /src
RUN python -m venv /opt/livefit \
    && /opt/livefit/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[avro,xlsx]"

# Kernels are compiled for a kind of processor, not for the one that builds the image.
FROM python:3.14-slim AS for-amd64
ENV NUMBA_CPU_NAME=x86-64-v3

FROM python:3.14-slim AS for-arm64
ENV NUMBA_CPU_NAME=generic

FROM for-${TARGETARCH}
COPY --from=build /opt/livefit /opt/livefit
# For an older x86 processor, build with --build-arg CPU=x86-64-v2.
ARG CPU
ENV PATH=/opt/livefit/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/kernels \
    NUMBA_CPU_NAME=${CPU:-$NUMBA_CPU_NAME} \
    NUMBA_CPU_FEATURES=""
RUN python -m livefit_worker.warm_up && chmod -R a+rX /opt/kernels
USER 10001:10001
ENTRYPOINT ["livefit"]
CMD ["--help"]
