# One Kafka node in KRaft mode, and upsink on examples/upsink.yaml or on the file that UPSINK_CONFIG names.
# Postgres, etcd and Hazelcast each have a profile of their name. Ports are published on loopback only.
services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      interval: 5s
      timeout: 20s
      retries: 20

  upsink:
    build: .
    ports: ["127.0.0.1:7878:7878"]
    environment:
      KAFKA_BROKER: kafka:19092
      DATABASE_URL: postgres://postgres@postgres:5432/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
      UPSINK_HOST: 0.0.0.0
      UPSINK_STATE: /var/lib/upsink
      UPSINK_TOKEN: ${UPSINK_TOKEN:?set UPSINK_TOKEN to a secret of 16 or more characters}
    volumes:
      - ${UPSINK_CONFIG:-./examples/upsink.yaml}:/etc/upsink/upsink.yaml:ro
      - state:/var/lib/upsink
    depends_on:
      kafka: { condition: service_healthy }

  postgres:
    image: postgres:17
    profiles: [postgres]
    ports: ["127.0.0.1:5432:5432"]
    environment:
      # The image refuses to start while this is empty.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]

  etcd:
    image: quay.io/coreos/etcd:v3.5.21
    profiles: [etcd]
    environment:
      ETCD_DATA_DIR: /var/lib/etcd
      ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd:2379
    volumes: ["etcd:/var/lib/etcd"]

  hazelcast:
    image: hazelcast/hazelcast:5.7
    profiles: [hazelcast]

volumes:
  etcd:
  kafka:
  postgres:
  state:
