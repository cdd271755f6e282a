#!/usr/bin/env bash
# From Debian: Prometheus 2, Alertmanager, node_exporter and VictoriaMetrics, and Prometheus 3 if sid has it.
source "$(dirname "$0")/common.bash"

debian prometheus prometheus-alertmanager prometheus-node-exporter victoria-metrics
optional prometheus-3 sid prometheus promtool
