# The config that docker-compose.yml runs. With only UPSINK_TOKEN set it suits a broker on this machine.
state:
  dir: ${UPSINK_STATE:-./data}
  memory: 512MiB
kafka:
  brokers: ["${KAFKA_BROKER:-localhost:9092}"]
server:
  host: ${UPSINK_HOST:-127.0.0.1}
  token: ${UPSINK_TOKEN}
sinks:
  orders:
    source: { topics: [shop.orders], format: changelog-json }
    key: [id]
    destinations:
      latest: { type: kafka, topic: orders.latest }
