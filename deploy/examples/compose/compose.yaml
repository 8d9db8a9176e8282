# quantd on the CPU, with its alerts in Prometheus and its dashboard in Grafana. It is for one host: nothing
# authenticates, and every port is on loopback.
#   docker compose up --build
#   quantctl bench --server 127.0.0.1:50051     # then open http://127.0.0.1:3000/d/quantd
name: quantd

services:
  quantd:
    # For GPUs, make the target gpu and add `gpus: all`.
    build: {context: ../../.., target: cpu}
    command: [--allow-unauthenticated]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    ports: ["127.0.0.1:50051:50051"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../helm/quantd/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/quantd.yaml:ro
      - ../../helm/quantd/files/dashboard.json:/etc/grafana/dashboards/quantd.json:ro
    ports: ["127.0.0.1:3000:3000"]
