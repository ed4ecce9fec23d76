# Written by envcheck for no GPU, Python 3.12, Linux x86_64, glibc 2.28 or later.
#
#   docker build --platform linux/amd64 -t grpo .
#   mkdir -p "${HF_HOME:-$HOME/.cache/huggingface}" && docker run --rm -it --ipc=host --user "$(id -u):$(id -g)" -v "$PWD":/workspace -v "${HF_HOME:-$HOME/.cache/huggingface}":/home/trainer/.cache/huggingface grpo
#
# With no command the image proves itself with a real, tiny GRPO step. To train, add yours.
# For a private index or a proxy that re-signs TLS, build with --secret id=pip.conf,src=FILE. That file
# can name a CA bundle given as --secret id=ca,src=FILE with `cert = /run/secrets/ca`. Neither stays in the image.

# torch's wheels bring their own CUDA libraries, so a plain Python base starts on any driver that they run on.
# An nvidia/cuda base does not: its NVIDIA_REQUIRE_CUDA turns away older drivers, above all on GeForce.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM ${BASE}

RUN python3.12 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} PIP_DISABLE_PIP_VERSION_CHECK=1
COPY install.sh requirements.txt /opt/envcheck/
WORKDIR /workspace

# The wheels, by hash.
RUN --mount=type=cache,target=/root/.cache/pip \
    --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca \
    sh /opt/envcheck/install.sh --pip 1

# Any user may write this home, so `--user "$(id -u)"` works and files in the mounts stay yours.
RUN useradd --uid 1000 --no-create-home --home-dir /home/trainer trainer \
 && install -d -m 1777 /workspace /home/trainer /home/trainer/.cache /home/trainer/.cache/huggingface
ENV HOME=/home/trainer USER=trainer \
    HF_HOME=/home/trainer/.cache/huggingface TRITON_CACHE_DIR=/home/trainer/.cache/triton
USER 1000

# A stack that does not import fails the build. Whatever this run leaves in its home is not kept.
COPY verify.py /opt/envcheck/
RUN HOME=/tmp/home python /opt/envcheck/verify.py --stage imports && rm -rf /tmp/home
CMD ["python", "/opt/envcheck/verify.py"]
