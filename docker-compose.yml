# A simulated fleet of sensors, through Kafka and two workers. The dashboard is at
# http://localhost:8750/ and its password is LIVEFIT_TOKEN, or else "livefit".
name: livefit

# No image is named, so each service tags its own and their builds cannot race. They share all layers.
x-livefit: &livefit
  build:
    context: .
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    LIVEFIT_BROKERS: kafka:19092
    LIVEFIT_TOPIC: sensors
    LIVEFIT_HOST: 0.0.0.0
    LIVEFIT_TOKEN: ${LIVEFIT_TOKEN:-livefit}

x-often: &often
  interval: 5s
  timeout: 10s
  retries: 24

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
    healthcheck:
      <<: *often
      # It is healthy once the input topic exists.
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server localhost:19092
        --create --if-not-exists --topic sensors --partitions 4

  feeder:
    <<: *livefit
    entrypoint: [sh, -c]
    command: ["livefit demo sensors --csv | livefit send - --key sensor --speed 200"]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *livefit
    command: [run, ppm ~ volts + celsius, --key=@key, --half-life=100, --metrics-port=9750]
    deploy: {replicas: 2}
    restart: unless-stopped
    stop_grace_period: 60s
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9750/readyz')"]

  dashboard:
    <<: *livefit
    command: [dashboard, --http-port=8750]
    ports: ["127.0.0.1:8750:8750"]
    restart: unless-stopped
    depends_on:
      worker: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/readyz')"]
