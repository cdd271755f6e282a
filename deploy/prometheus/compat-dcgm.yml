# Optional. Records dcgm-exporter's names for NVIDIA GPUs: docs/prometheus.md.
# Made by `make docs` from generate/vendor_names/.
groups:
  - name: hip-exporter.dcgm
    rules:
      # Always 1, with that exporter's labels.
      - record: gpu:hip_dcgm_labels:info
        expr: |
          (
            hip_gpu_pod_info{gpu_partition=""}
            or max without (job_id) (label_replace(hip_gpu_slurm_job_info{gpu_partition=""}, "hpc_job", "$1", "job_id", "(.*)"))
            or on (job, instance, gpu) hip_gpu_up ^ 0
          )
          * on (job, instance, gpu) group_left (UUID, modelName, DCGM_FI_DRIVER_VERSION, hostname, Hostname, index)
          label_replace(label_replace(label_replace(label_replace(label_replace(
            topk by (job, instance, gpu) (1, hip_gpu_info{vendor="nvidia", index!=""})
              * on (job, instance, gpu) group_left (part_number, driver_version, vbios_version)
              topk by (job, instance, gpu) (1, hip_gpu_version_info),
            "UUID", "$1", "uuid", "(.*)"),
            "modelName", "$1", "model", "(.*)"),
            "DCGM_FI_DRIVER_VERSION", "$1", "driver_version", "(.*)"),
            "hostname", "$1", "instance", "(.*?)(:[0-9]+)?"),
            "Hostname", "$1", "instance", "(.*?)(:[0-9]+)?")

      - record: DCGM_FI_DEV_GPU_TEMP
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="core"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_MEMORY_TEMP
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="memory"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_POWER_USAGE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_power_watts),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ENFORCED_POWER_LIMIT
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_power_cap_watts),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_energy_joules_total * 1000),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_SM_CLOCK
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_hertz{domain="core"} / 1e6),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_MEM_CLOCK
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_hertz{domain="memory"} / 1e6),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_GPU_UTIL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_busy_ratio * 100),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_MEM_COPY_UTIL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_busy_ratio * 100),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ENC_UTIL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_video_engine_busy_ratio{engine="encoder"} * 100),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_DEC_UTIL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_video_engine_busy_ratio{engine="decoder"} * 100),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_FB_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_size_bytes / 2^20),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_FB_USED
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_used_bytes / 2^20),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_FB_FREE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_free_bytes / 2^20),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_FB_RESERVED
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_reserved_bytes / 2^20),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_XID_ERRORS
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_last_xid),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_POWER_VIOLATION
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="power"} * 1e9),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_THERMAL_VIOLATION
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="thermal"} * 1e9),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ECC_SBE_VOL_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (sum without (block) (hip_gpu_ecc_corrected_errors_total)),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ECC_DBE_VOL_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (sum without (block) (hip_gpu_ecc_uncorrected_errors_total)),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_RETIRED_PENDING
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_bad_pages{state="pending"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_remapped_rows{cause="corrected"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_remapped_rows{cause="uncorrected"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ROW_REMAP_FAILURE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_repair_failed),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_ROW_REMAP_PENDING
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_repair_pending and ignoring (cause) hip_gpu_remapped_rows),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_PCIE_REPLAY_COUNTER
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_pcie_replays_total),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_PCIE_LINK_WIDTH
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_pcie_lanes),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (sum without (direction) (rate(hip_gpu_link_traffic_bytes_total[2m])) / 1024e3),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_link_errors_total{kind="replay"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_link_errors_total{kind="recovery"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_GR_ENGINE_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="graphics"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_SM_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="sm"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_SM_OCCUPANCY
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="occupancy"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="tensor"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_DRAM_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="dram"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PIPE_FP64_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="fp64"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PIPE_FP32_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="fp32"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PIPE_FP16_ACTIVE
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (hip_gpu_activity_ratio{resource="fp16"}),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PCIE_TX_BYTES
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_pcie_traffic_bytes_total{direction="transmit"}[2m])),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_PCIE_RX_BYTES
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_pcie_traffic_bytes_total{direction="receive"}[2m])),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_NVLINK_TX_BYTES
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_link_traffic_bytes_total{direction="transmit"}[2m])),
            "gpu", "$1", "index", "(.*)")

      - record: DCGM_FI_PROF_NVLINK_RX_BYTES
        expr: |
          label_replace(
            gpu:hip_dcgm_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_link_traffic_bytes_total{direction="receive"}[2m])),
            "gpu", "$1", "index", "(.*)")
