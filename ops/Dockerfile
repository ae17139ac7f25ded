# Not run here: the tests build no image. From the root of a clone:
#   docker build -f ops/Dockerfile -t interlock .
# For your own app, start FROM this image, copy your code to /app and set INTERLOCK_APP.
FROM python:3.11-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[all]' \
    && useradd --create-home interlock \
    && install -d -o interlock -m 700 /cold

WORKDIR /app
COPY examples/ops_agent.py .
ENV INTERLOCK_APP=ops_agent:app PYTHONUNBUFFERED=1
USER interlock

ENTRYPOINT ["interlock"]
CMD ["worker"]
