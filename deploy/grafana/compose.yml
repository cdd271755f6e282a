# The exporter, Prometheus and Grafana on one machine:
#   docker compose -f deploy/grafana/compose.yml up --build
# Then open http://localhost:3000. Ports are published on loopback alone, since Grafana asks for no login.
name: hip-exporter

services:
  # This samples AMD GPUs through /sys, and shows the cpu device on a machine with no GPU.
  # For probes, or for NVIDIA GPUs, remove `command` and change these:
  #   AMD     target: rocm, devices: [/dev/kfd, /dev/dri], and group_add with the number of the host's render group
  #   NVIDIA  target: nvidia, gpus: all, and pid: host. The host needs the NVIDIA Container Toolkit.
  exporter:
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
      target: sampling
    command: [--probe.when=never]
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    volumes: [exporter-state:/var/lib/hip-exporter]
    ports: ["127.0.0.1:10942:10942"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus-data:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.3.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/hip-exporter/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards:/etc/grafana/hip-exporter:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  exporter-state:
  prometheus-data:
