apiVersion: v2
name: hip-exporter
description: A Prometheus exporter that makes AMD and NVIDIA GPUs prove that they still compute
type: application
version: 0.3.0
appVersion: "0.3.0"
