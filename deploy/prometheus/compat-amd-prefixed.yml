# Optional. Records the names of AMD's device-metrics-exporter for AMD GPUs, with the prefix amd_: docs/prometheus.md.
# Made by `make docs` from generate/vendor_names/.
groups:
  - name: hip-exporter.amd-prefixed
    rules:
      # Always 1, with that exporter's labels.
      - record: gpu:hip_amd_prefixed_labels:info
        labels: {gpu_partition_id: "0", card_vendor: "AMD"}
        expr: |
          (
            hip_gpu_pod_info{gpu_partition=""}
            or hip_gpu_slurm_job_info{gpu_partition=""}
            or on (job, instance, gpu) hip_gpu_up ^ 0
          )
          * on (job, instance, gpu) group_left (gpu_id, gpu_uuid, serial_number, card_series, card_model, hostname, architecture, driver_version, vbios_version)
          label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
            topk by (job, instance, gpu) (1, hip_gpu_info{vendor="amd", index!=""})
              * on (job, instance, gpu) group_left (part_number, driver_version, vbios_version)
              topk by (job, instance, gpu) (1, hip_gpu_version_info),
            "gpu_id", "$1", "index", "(.*)"),
            "gpu_uuid", "$1", "uuid", "(.*)"),
            "serial_number", "$1", "serial", "(.*)"),
            "card_series", "$1", "model", "(.*)"),
            "card_model", "$1", "part_number", "(.*)"),
            "hostname", "$1", "instance", "(.*?)(:[0-9]+)?")

      - record: amd_gpu_nodes_total
        expr: |
          count without (gpu) (label_replace(hip_gpu_up == 1 and on (job, instance, gpu) gpu:hip_amd_prefixed_labels:info, "hostname", "$1", "instance", "(.*?)(:[0-9]+)?"))

      - record: amd_gpu_health
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (1 - hip_gpu_health_status{state="failed"} unless ignoring (state) hip_gpu_health_status{state="unknown"} == 1)

      - record: amd_gpu_power_usage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_power_watts)

      - record: amd_gpu_energy_consumed
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_energy_joules_total * 1e6)

      - record: amd_gpu_gfx_activity
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_busy_ratio * 100)

      - record: amd_gpu_umc_activity
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_busy_ratio * 100)

      - record: amd_gpu_total_vram
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_size_bytes / 2^20)

      - record: amd_gpu_used_vram
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_used_bytes / 2^20)

      - record: amd_gpu_free_vram
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_memory_free_bytes / 2^20)

      - record: amd_gpu_total_gtt
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_gtt_size_bytes / 2^20)

      - record: amd_gpu_used_gtt
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_gtt_used_bytes / 2^20)

      - record: amd_gpu_free_gtt
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () ((hip_gpu_gtt_size_bytes - hip_gpu_gtt_used_bytes) / 2^20)

      - record: amd_gpu_edge_temperature
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="core"})

      - record: amd_gpu_junction_temperature
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="hotspot"})

      - record: amd_gpu_memory_temperature
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="memory"})

      - record: amd_gpu_voltage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_voltage_volts{rail="soc"} * 1000)

      - record: amd_gpu_gfx_voltage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_voltage_volts{rail="core"} * 1000)

      - record: amd_gpu_memory_voltage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_voltage_volts{rail="memory"} * 1000)

      - record: amd_pcie_speed
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_pcie_transfers_per_second / 1e9)

      - record: amd_pcie_max_speed
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_pcie_max_transfers_per_second / 1e9)

      - record: amd_pcie_replay_count
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_pcie_replays_total)

      - record: amd_gpu_package_power
        expr: |
          gpu:hip_amd_prefixed_labels:info{architecture=~"gfx9[45]."} * on (job, instance, gpu) group_left () (hip_gpu_power_watts)

      - record: amd_gpu_average_package_power
        expr: |
          gpu:hip_amd_prefixed_labels:info{architecture!~"gfx9[45]."} * on (job, instance, gpu) group_left () (hip_gpu_power_watts)

      - record: amd_gpu_gfx_busy_instantaneous
        expr: |
          gpu:hip_amd_prefixed_labels:info{architecture=~"gfx9[45]."} * on (job, instance, gpu) group_left () (hip_gpu_busy_ratio * 100)

      - record: amd_gpu_hbm_temperature
        labels: {hbm_index: "0"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="hbm0"})

      - record: amd_gpu_hbm_temperature
        labels: {hbm_index: "1"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="hbm1"})

      - record: amd_gpu_hbm_temperature
        labels: {hbm_index: "2"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="hbm2"})

      - record: amd_gpu_hbm_temperature
        labels: {hbm_index: "3"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_temperature_celsius{sensor="hbm3"})

      - record: amd_gpu_clock
        labels: {clock_type: "system"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_hertz{domain="core"} / 1e6)

      - record: amd_gpu_clock
        labels: {clock_type: "memory"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_hertz{domain="memory"} / 1e6)

      - record: amd_gpu_max_clock
        labels: {clock_type: "system"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_max_hertz{domain="core"} / 1e6)

      - record: amd_gpu_max_clock
        labels: {clock_type: "memory"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_clock_max_hertz{domain="memory"} / 1e6)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "0"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="0", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "1"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="1", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "2"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="2", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "3"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="3", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "4"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="4", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "5"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="5", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "6"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="6", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_rx
        labels: {link_index: "7"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="7", direction="receive"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "0"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="0", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "1"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="1", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "2"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="2", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "3"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="3", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "4"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="4", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "5"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="5", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "6"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="6", direction="transmit"} / 1024)

      - record: amd_gpu_xgmi_link_tx
        labels: {link_index: "7"}
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_per_link_traffic_bytes_total{link="7", direction="transmit"} / 1024)

      - record: amd_gpu_violation_ppt_residency_accumulated
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="power"} * 1000)

      - record: amd_gpu_violation_ppt_residency_percentage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_throttled_seconds_total{cause="power"}[2m]) * 100)

      - record: amd_gpu_violation_processor_hot_residency_accumulated
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="external"} * 1000)

      - record: amd_gpu_violation_processor_hot_residency_percentage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_throttled_seconds_total{cause="external"}[2m]) * 100)

      - record: amd_gpu_violation_socket_thermal_residency_accumulated
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="thermal"} * 1000)

      - record: amd_gpu_violation_socket_thermal_residency_percentage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_throttled_seconds_total{cause="thermal"}[2m]) * 100)

      - record: amd_gpu_violation_vr_thermal_residency_accumulated
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="thermal_regulator"} * 1000)

      - record: amd_gpu_violation_vr_thermal_residency_percentage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_throttled_seconds_total{cause="thermal_regulator"}[2m]) * 100)

      - record: amd_gpu_violation_hbm_thermal_residency_accumulated
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_throttled_seconds_total{cause="thermal_memory"} * 1000)

      - record: amd_gpu_violation_hbm_thermal_residency_percentage
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (rate(hip_gpu_throttled_seconds_total{cause="thermal_memory"}[2m]) * 100)

      - record: amd_gpu_ecc_correct_total
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (sum without (block) (hip_gpu_ecc_corrected_errors_total))

      - record: amd_gpu_ecc_correct_umc
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="umc"})

      - record: amd_gpu_ecc_correct_sdma
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="sdma"})

      - record: amd_gpu_ecc_correct_gfx
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="gfx"})

      - record: amd_gpu_ecc_correct_mmhub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="mmhub"})

      - record: amd_gpu_ecc_correct_athub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="athub"})

      - record: amd_gpu_ecc_correct_hdp
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="hdp"})

      - record: amd_gpu_ecc_correct_xgmi_wafl
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="xgmi_wafl"})

      - record: amd_gpu_ecc_correct_df
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="df"})

      - record: amd_gpu_ecc_correct_smn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="smn"})

      - record: amd_gpu_ecc_correct_sem
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="sem"})

      - record: amd_gpu_ecc_correct_mp0
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="mp0"})

      - record: amd_gpu_ecc_correct_mp1
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="mp1"})

      - record: amd_gpu_ecc_correct_fuse
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="fuse"})

      - record: amd_gpu_ecc_correct_mca
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="mca"})

      - record: amd_gpu_ecc_correct_vcn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="vcn"})

      - record: amd_gpu_ecc_correct_jpeg
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="jpeg"})

      - record: amd_gpu_ecc_correct_ih
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="ih"})

      - record: amd_gpu_ecc_correct_mpio
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="mpio"})

      - record: amd_gpu_ecc_correct_bif
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_corrected_errors_total{block="pcie_bif"})

      - record: amd_gpu_ecc_uncorrect_total
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (sum without (block) (hip_gpu_ecc_uncorrected_errors_total))

      - record: amd_gpu_ecc_uncorrect_umc
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="umc"})

      - record: amd_gpu_ecc_uncorrect_sdma
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="sdma"})

      - record: amd_gpu_ecc_uncorrect_gfx
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="gfx"})

      - record: amd_gpu_ecc_uncorrect_mmhub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="mmhub"})

      - record: amd_gpu_ecc_uncorrect_athub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="athub"})

      - record: amd_gpu_ecc_uncorrect_hdp
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="hdp"})

      - record: amd_gpu_ecc_uncorrect_xgmi_wafl
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="xgmi_wafl"})

      - record: amd_gpu_ecc_uncorrect_df
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="df"})

      - record: amd_gpu_ecc_uncorrect_smn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="smn"})

      - record: amd_gpu_ecc_uncorrect_sem
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="sem"})

      - record: amd_gpu_ecc_uncorrect_mp0
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="mp0"})

      - record: amd_gpu_ecc_uncorrect_mp1
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="mp1"})

      - record: amd_gpu_ecc_uncorrect_fuse
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="fuse"})

      - record: amd_gpu_ecc_uncorrect_mca
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="mca"})

      - record: amd_gpu_ecc_uncorrect_vcn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="vcn"})

      - record: amd_gpu_ecc_uncorrect_jpeg
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="jpeg"})

      - record: amd_gpu_ecc_uncorrect_ih
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="ih"})

      - record: amd_gpu_ecc_uncorrect_mpio
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="mpio"})

      - record: amd_gpu_ecc_uncorrect_bif
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_uncorrected_errors_total{block="pcie_bif"})

      - record: amd_gpu_ecc_deferred_total
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (sum without (block) (hip_gpu_ecc_deferred_errors_total))

      - record: amd_gpu_ecc_deferred_umc
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="umc"})

      - record: amd_gpu_ecc_deferred_sdma
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="sdma"})

      - record: amd_gpu_ecc_deferred_gfx
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="gfx"})

      - record: amd_gpu_ecc_deferred_mmhub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="mmhub"})

      - record: amd_gpu_ecc_deferred_athub
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="athub"})

      - record: amd_gpu_ecc_deferred_hdp
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="hdp"})

      - record: amd_gpu_ecc_deferred_xgmi_wafl
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="xgmi_wafl"})

      - record: amd_gpu_ecc_deferred_df
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="df"})

      - record: amd_gpu_ecc_deferred_smn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="smn"})

      - record: amd_gpu_ecc_deferred_sem
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="sem"})

      - record: amd_gpu_ecc_deferred_mp0
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="mp0"})

      - record: amd_gpu_ecc_deferred_mp1
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="mp1"})

      - record: amd_gpu_ecc_deferred_fuse
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="fuse"})

      - record: amd_gpu_ecc_deferred_mca
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="mca"})

      - record: amd_gpu_ecc_deferred_vcn
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="vcn"})

      - record: amd_gpu_ecc_deferred_jpeg
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="jpeg"})

      - record: amd_gpu_ecc_deferred_ih
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="ih"})

      - record: amd_gpu_ecc_deferred_mpio
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="mpio"})

      - record: amd_gpu_ecc_deferred_bif
        expr: |
          gpu:hip_amd_prefixed_labels:info * on (job, instance, gpu) group_left () (hip_gpu_ecc_deferred_errors_total{block="pcie_bif"})
