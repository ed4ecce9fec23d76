# Written by envcheck for 8xA100, driver 535.104.05, Python 3.12, Linux x86_64, glibc 2.31 or later.
#
#   docker build --platform linux/amd64 -t grpo .
#   mkdir -p "${HF_HOME:-$HOME/.cache/huggingface}" && docker run --rm -it --gpus all --ipc=host --user "$(id -u):$(id -g)" -v "$PWD":/workspace -v "${HF_HOME:-$HOME/.cache/huggingface}":/home/trainer/.cache/huggingface grpo
#
# With no command the image proves itself with a real, tiny GRPO step. To train, add yours.
# For a private index or a proxy that re-signs TLS, build with --secret id=pip.conf,src=FILE. That file
# can name a CA bundle given as --secret id=ca,src=FILE with `cert = /run/secrets/ca`. Neither stays in the image.

# torch's wheels bring their own CUDA libraries, so a plain Python base starts on any driver that they run on.
# An nvidia/cuda base does not: its NVIDIA_REQUIRE_CUDA turns away older drivers, above all on GeForce.
ARG BASE=docker.io/library/python:3.12-slim-bookworm
ARG TOOLKIT=docker.io/nvidia/cuda:12.8.1-devel-ubuntu22.04

# Only files are taken from this image. compat/ holds a libcuda that must not replace the host's.
FROM ${TOOLKIT} AS toolkit
RUN rm -rf /usr/local/cuda-12.8/compat \
 && find /usr/local/cuda-12.8 -name '*_static*.a' ! -name libcudart_static.a -delete

FROM ${BASE}

# g++: the compiler for triton, nvcc, packages that are built from source.
# libibverbs1 ibverbs-providers: without them NCCL silently leaves InfiniBand for TCP.
# Debian drops superseded versions from its mirrors, so pins here would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends g++ libibverbs1 ibverbs-providers \
 && rm -rf /var/lib/apt/lists/*

# nvcc, at torch's CUDA version, for the kernels that are compiled at run time by FlashInfer.
# Its libraries stay off LD_LIBRARY_PATH, where they would hide torch's own.
COPY --from=toolkit /usr/local/cuda-12.8 /usr/local/cuda
ENV CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:${PATH}

RUN python3.12 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} PIP_DISABLE_PIP_VERSION_CHECK=1
COPY install.sh requirements.txt /opt/envcheck/
WORKDIR /workspace

# The wheels, by hash.
RUN --mount=type=cache,target=/root/.cache/pip \
    --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca \
    sh /opt/envcheck/install.sh --pip 1

# antlr4-python3-runtime, pylatexenc from source, by hash.
RUN --mount=type=cache,target=/root/.cache/pip \
    --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca \
    sh /opt/envcheck/install.sh --pip 2

# Any user may write this home, so `--user "$(id -u)"` works and files in the mounts stay yours.
RUN useradd --uid 1000 --no-create-home --home-dir /home/trainer trainer \
 && install -d -m 1777 /workspace /home/trainer /home/trainer/.cache /home/trainer/.cache/huggingface
ENV HOME=/home/trainer USER=trainer \
    HF_HOME=/home/trainer/.cache/huggingface TRITON_CACHE_DIR=/home/trainer/.cache/triton

# enroot and Pyxis give GPUs only to an image that asks for them. GKE mounts the driver in /usr/local/nvidia.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 PATH=${PATH}:/usr/local/nvidia/bin
USER 1000

# A stack that does not import fails the build. Whatever this run leaves in its home is not kept.
COPY verify.py /opt/envcheck/
RUN HOME=/tmp/home python /opt/envcheck/verify.py --stage imports && rm -rf /tmp/home
# An image that was given no GPU must not pass on the CPU.
CMD ["sh", "-c", "python /opt/envcheck/verify.py --stage cuda --require-gpu && exec python /opt/envcheck/verify.py"]
