# One image for the head and the workers. From the root of the repository:
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/angioray .
# torch brings its own CUDA libraries, so a node needs only the NVIDIA driver.
FROM python:3.11-slim

# The cluster launcher and KubeRay's probes call these.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client procps rsync sudo wget \
    && rm -rf /var/lib/apt/lists/*

ENV RAY_USAGE_STATS_ENABLED=0 \
    OPENVINO_TELEMETRY_OPTOUT=1 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY pyproject.toml constraints.txt README.md /opt/angioray/
COPY angioray /opt/angioray/angioray
COPY jobs /opt/angioray/jobs
# The autoscaler needs boto3 on AWS and Google's client on GCP; gcsfs reads gs:// URLs.
RUN pip install --no-cache-dir --constraint /opt/angioray/constraints.txt \
    '/opt/angioray[cluster,s3]' boto3 gcsfs google-api-python-client

WORKDIR /root
