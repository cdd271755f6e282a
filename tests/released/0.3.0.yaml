JSON of check: [daemon, duration_seconds, exporter_version, findings, finished_unix, gpus, host, injected, interrupted,
  kernel_log_error, kernels, level, message, peers, probe_only, verdict]
JSON of check.gpus: [burn_in, card, evidence, failed_rounds, findings, gpu, injected, message, model, partition,
  probes, profile, rounds, skip, unreached_tensor_path, verdict]
JSON of check.gpus.evidence: [exporter_version, first, identity, repeat, replay_command, temperatures_celsius]
JSON of check.gpus.findings: [advice, awaited, drill, ended_unix, ends, ends_unix, kept, message, partition, rule,
  software_is_new, started_unix, units, verdict]
JSON of check.gpus.skip: [message, obstacle, reason]
JSON of clear: [message]
JSON of doctor: [ok, steps]
JSON of doctor.steps: [gpu, message, result, step]
JSON of drill: [message]
JSON of info: [devices]
JSON of info.devices: [architecture, compute_capability, compute_mode, concurrent_kernels, cooperative_launch, cooperative_multi_device_launch,
  core_clock_hertz, driver_version, ecc_enabled, error, free_memory_bytes, gpu, index, integrated, l2_cache_bytes,
  links, matrix_library, max_block_dimensions, max_grid_dimensions, max_threads_per_block, max_threads_per_multiprocessor,
  memory_bus_width_bits, memory_clock_hertz, multiprocessors, name, nics, nominal_bandwidth_bytes_per_second, numa_node,
  partition, pci_address, pcie_hops, pcie_lanes, pcie_max_lanes, pcie_max_transfers_per_second, pcie_transfers_per_second,
  peers, physical_slot, platform, registers_per_block, runtime_version, serial, shared_memory_per_block_bytes, target,
  total_memory_bytes, unified_addressing, uuid, vbios_version, vendor, warp_size]
JSON of pause: [message]
JSON of report: [events, evidence, exporter_version, findings, history, holders, host, identity, job_faults, kernel_log,
  kernel_release, made_unix, notes, physical_slot, reading, reading_unix, runtime_version, uncorrected, verdict]
JSON of resume: [message]
JSON of status: [disabled_rules, findings, gpus, host, is_reading_state, kernel_log_records_lost, probe_timeout_seconds,
  probe_when, severity, verdict, withdrawal]
JSON of status.gpus: [ended_findings, evidence, findings, gpu, identity, jobs, last_proved_unix, notes, paused_until_unix,
  pods, probes, processes, reading, replay_command, verdict, withdrawal]
JSON of status.gpus.evidence: [exporter_version, first, identity, repeat, replay_command, temperatures_celsius]
JSON of status.gpus.findings: [advice, awaited, drill, ended_unix, ends, ends_unix, kept, message, partition, rule,
  software_is_new, started_unix, units, verdict]
arguments of check: ['0']
arguments of clear: ['1']
arguments of compare: ['1']
arguments of doctor: ['0']
arguments of drill: ['2']
arguments of info: ['0']
arguments of job: ['1']
arguments of pause: ['0']
arguments of report: ['1']
arguments of resume: ['0']
arguments of retest: ['1']
arguments of serve: ['0']
arguments of status: ['0']
chart values: [adminClaim, admissionPolicy, affinity, config, dashboards, extraContainers, extraEnv, extraInitContainers,
  extraVolumeMounts, extraVolumes, hostPaths, image, imagePullSecrets, maxUnavailable, monitor, nodeSelector, podAnnotations,
  podLabels, port, priorityClassName, profile, prometheusRule, resources, runtimeClassName, tolerations, waitFor,
  webConfigSecret]
chart values.dashboards: [annotations, enabled, labels]
chart values.dashboards.labels: [grafana_dashboard]
chart values.hostPaths: [podResources, socket, state]
chart values.image: [pullPolicy, repository, tag]
chart values.monitor: [endpoint, kind, labels]
chart values.monitor.endpoint: [interval]
chart values.prometheusRule: [disabled, enabled, labels, runbookUrl, vendorNames]
chart values.tolerations: [operator]
check --hunt: [async_copy, atomics, cache, convert, copy, exchange, fp32, fp64, half, integer, launch, library,
  matrix, memory, mixed, registers, shared_memory, special, sustained]
check --inject: [crash, hang, wrong-answer]
check --inject-check: [async_copy, atomics, cache, convert, copy, exchange, fp32, fp64, half, integer, launch, library,
  matrix, memory, mixed, registers, shared_memory, special, sustained]
check --level: [deep, quick, standard]
commands: [check, clear, compare, doctor, drill, info, job, pause, report, resume, retest, serve, status]
drill --for: [default 5m]
drill kind: [crash, hang, stop, wrong-answer]
exit codes: ['check with a bad flag: 2', 'check with probes that are `all-alike`: 2', 'check with probes that are
    `error`: 1', 'check with probes that are `pass`: 0', 'check with probes that are `wrong`: 1', 'clear of a faulty
    GPU: 0', 'doctor of a faulty GPU: 1', 'doctor of a healthy GPU: 0', 'drill of a healthy GPU: 0', 'info of a
    healthy GPU: 0', 'pause of a healthy GPU: 0', 'report of a faulty GPU: 0', 'resume of a paused GPU: 0', 'serve
    on SIGTERM: 0', 'status of a faulty GPU: 1', 'status of a healthy GPU: 0', 'status with no daemon: 2']
failures: [crash, runtime_error, timeout, wrong_answer]
files of deploy/container: [Containerfile]
files of deploy/grafana: [compose.yml]
files of deploy/grafana/dashboards: [fleet.json, job.json, node.json, week.json]
files of deploy/helm/hip-exporter: [Chart.yaml]
files of deploy/kubernetes: [nvidia.yaml, rocm.yaml, sampling.yaml]
files of deploy/kubernetes/examples: [acceptance-job.yaml, checked-job.yaml, medik8s.yaml, node-problem-detector.json,
  nvsentinel-values.yaml]
files of deploy/prometheus: [alertmanager.yml, alerts.yml, compat-amd-prefixed.yml, compat-amd.yml, compat-dcgm.yml,
  prometheus.yml]
files of deploy/slurm: [common.bash, epilog, health-check, prolog, tmpfiles.conf]
files of deploy/systemd: [config.yaml, hip-exporter.service, sysusers.conf]
flags of check: [--baseline, --config.file, --duration, --force, --gpu, --help, --hunt, --inject, --inject-check,
  --inject-unit, --json, --level, --peers, --probe-only, --seed, --strict, -h]
flags of clear: [--config.file, --forget, --help, --json, --rule, -h]
flags of compare: [--config.file, --help, --html, --json, -h]
flags of doctor: [--config.file, --help, --json, -h]
flags of drill: [--config.file, --for, --help, --json, -h]
flags of info: [--config.file, --help, --json, -h]
flags of job: [--ca-file, --cert-file, --config.file, --header, --help, --json, --key-file, --label, --password-file,
  --prometheus, --since, --timeout, --token-file, --until, --user, -h]
flags of pause: [--config.file, --for, --gpu, --help, --json, -h]
flags of report: [--config.file, --help, --json, -h]
flags of resume: [--config.file, --gpu, --help, --json, -h]
flags of retest: [--config.file, --force, --help, --json, -h]
flags of serve: [--attribution.ignore-pods, --attribution.kubelet-socket, --attribution.slurm-job-directory, --config.check,
  --config.file, --gpus.exclude, --gpus.expected, --health.disabled-rules, --health.driver-grace, --health.link-for,
  --health.mismatch-hold, --health.overheated-for, --health.overheated-margin-celsius, --health.severity, --health.slowed-for,
  --health.stranded-vram-bytes, --health.stranded-vram-for, --health.uncorrectable-hold, --help, --log.format, --log.level,
  --metrics.per-link, --path.cache, --path.container-logs, --path.control-socket, --path.kernel-log, --path.procfs,
  --path.service-account, --path.state, --path.sysfs, --probe.budget, --probe.deep-interval, --probe.idle-for, --probe.ignore-processes,
  --probe.interval, --probe.standard-interval, --probe.steady-for, --probe.timeout, --probe.when, --sample.interval,
  --sample.timeout, --web.config.file, --web.listen-address, --withdraw.amd-socket, --withdraw.device-taint, --withdraw.dry-run,
  --withdraw.max-share, --withdraw.node-condition, --withdraw.node-name, --withdraw.rules, --withdraw.taint, -h]
flags of status: [--config.file, --help, --json, -h]
job --since: [default 15d]
job --timeout: [default 2m]
metric hip_check_duration_seconds: [check, gauge, gpu, gpu_partition]
metric hip_check_last_run_timestamp_seconds: [check, gauge, gpu, gpu_partition]
metric hip_check_success: [check, gauge, gpu, gpu_partition]
metric hip_exporter_amd_socket_last_poll_timestamp_seconds: [gauge]
metric hip_exporter_attribution_up: [gauge, source]
metric hip_exporter_backend_up: [backend, gauge]
metric hip_exporter_build_info: [gauge, python_version, version]
metric hip_exporter_clock_synchronised: [gauge]
metric hip_exporter_config_last_reload_successful: [gauge]
metric hip_exporter_kernel_log_records_lost_total: [counter]
metric hip_exporter_kernel_log_up: [gauge]
metric hip_exporter_log_lines_dropped_total: [counter]
metric hip_exporter_probes_enabled: [gauge]
metric hip_exporter_start_timestamp_seconds: [gauge]
metric hip_exporter_state_files_set_aside: [gauge]
metric hip_exporter_state_last_write_successful: [gauge]
metric hip_exporter_withdrawal_up: [gauge, method]
metric hip_gpu_activity_ratio: [gauge, gpu, resource]
metric hip_gpu_bad_pages: [gauge, gpu, state]
metric hip_gpu_busy_ratio: [gauge, gpu]
metric hip_gpu_clock_hertz: [domain, gauge, gpu]
metric hip_gpu_clock_max_hertz: [domain, gauge, gpu]
metric hip_gpu_compute_processes: [gauge, gpu]
metric hip_gpu_driver_events_total: [counter, gpu, kind]
metric hip_gpu_ecc_corrected_errors_total: [block, counter, gpu]
metric hip_gpu_ecc_deferred_errors_total: [block, counter, gpu]
metric hip_gpu_ecc_enabled: [gauge, gpu]
metric hip_gpu_ecc_uncorrected_errors_total: [block, counter, gpu]
metric hip_gpu_energy_joules_total: [counter, gpu]
metric hip_gpu_fabric_healthy: [gauge, gpu]
metric hip_gpu_fabric_ready: [gauge, gpu]
metric hip_gpu_fan_ratio: [gauge, gpu]
metric hip_gpu_fan_rpm: [gauge, gpu]
metric hip_gpu_faulty_unit_info: [gauge, gpu, gpu_partition, unit]
metric hip_gpu_gtt_size_bytes: [gauge, gpu]
metric hip_gpu_gtt_used_bytes: [gauge, gpu]
metric hip_gpu_health_finding: [drill, gauge, gpu, rule]
metric hip_gpu_health_finding_failed: [gauge, gpu, rule]
metric hip_gpu_health_status: [gauge, gpu, state]
metric hip_gpu_host_working: [gauge, gpu]
metric hip_gpu_info: [architecture, gauge, gpu, index, model, serial, uuid, vendor]
metric hip_gpu_l2_cache_bytes: [gauge, gpu, gpu_partition]
metric hip_gpu_last_proved_timestamp_seconds: [gauge, gpu]
metric hip_gpu_last_xid: [gauge, gpu]
metric hip_gpu_link_bit_error_ratio: [gauge, gpu]
metric hip_gpu_link_errors_total: [counter, gpu, kind]
metric hip_gpu_link_traffic_bytes_total: [counter, direction, gpu]
metric hip_gpu_links: [gauge, gpu, state]
metric hip_gpu_memory_busy_ratio: [gauge, gpu]
metric hip_gpu_memory_free_bytes: [gauge, gpu]
metric hip_gpu_memory_nominal_bandwidth_bytes_per_second: [gauge, gpu, gpu_partition]
metric hip_gpu_memory_reserved_bytes: [gauge, gpu]
metric hip_gpu_memory_size_bytes: [gauge, gpu]
metric hip_gpu_memory_unowned_bytes: [gauge, gpu]
metric hip_gpu_memory_used_bytes: [gauge, gpu]
metric hip_gpu_multiprocessors: [gauge, gpu, gpu_partition]
metric hip_gpu_nic_info: [gauge, gpu, link_layer, nic, port]
metric hip_gpu_partition_activity_ratio: [gauge, gpu, gpu_partition, resource]
metric hip_gpu_partition_busy_ratio: [gauge, gpu, gpu_partition]
metric hip_gpu_partition_info: [gauge, gpu, gpu_partition, memory_partition, profile, uuid]
metric hip_gpu_partition_memory_size_bytes: [gauge, gpu, gpu_partition]
metric hip_gpu_partition_memory_used_bytes: [gauge, gpu, gpu_partition]
metric hip_gpu_paused: [gauge, gpu]
metric hip_gpu_pcie_errors_total: [counter, gpu, severity]
metric hip_gpu_pcie_lanes: [gauge, gpu]
metric hip_gpu_pcie_max_lanes: [gauge, gpu]
metric hip_gpu_pcie_max_transfers_per_second: [gauge, gpu]
metric hip_gpu_pcie_replays_total: [counter, gpu]
metric hip_gpu_pcie_traffic_bytes_total: [counter, direction, gpu]
metric hip_gpu_pcie_transfers_per_second: [gauge, gpu]
metric hip_gpu_per_link_bit_error_ratio: [gauge, gpu, link]
metric hip_gpu_per_link_errors_total: [counter, gpu, kind, link]
metric hip_gpu_per_link_info: [far_end, gauge, gpu, link]
metric hip_gpu_per_link_traffic_bytes_total: [counter, direction, gpu, link]
metric hip_gpu_per_link_up: [gauge, gpu, link]
metric hip_gpu_pod_busy_ratio: [container, gauge, gpu, gpu_partition, namespace, pod]
metric hip_gpu_pod_info: [container, gauge, gpu, gpu_partition, namespace, pod]
metric hip_gpu_pod_memory_used_bytes: [container, gauge, gpu, gpu_partition, namespace, pod]
metric hip_gpu_power_cap_watts: [gauge, gpu]
metric hip_gpu_power_watts: [gauge, gpu]
metric hip_gpu_ras_events_total: [counter, gpu, kind]
metric hip_gpu_recovery_action_info: [action, gauge, gpu]
metric hip_gpu_remapped_rows: [cause, gauge, gpu]
metric hip_gpu_repair_failed: [gauge, gpu]
metric hip_gpu_repair_pending: [gauge, gpu]
metric hip_gpu_runtime_info: [compute_capability, gauge, gpu, gpu_partition, platform, runtime_version]
metric hip_gpu_sample_errors_total: [counter, gpu, source]
metric hip_gpu_sample_last_success_timestamp_seconds: [gauge, gpu]
metric hip_gpu_slurm_job_busy_ratio: [gauge, gpu, gpu_partition, job_id]
metric hip_gpu_slurm_job_info: [account, gauge, gpu, gpu_partition, job_id]
metric hip_gpu_slurm_job_memory_used_bytes: [gauge, gpu, gpu_partition, job_id]
metric hip_gpu_suspended: [gauge, gpu]
metric hip_gpu_temperature_celsius: [gauge, gpu, sensor]
metric hip_gpu_temperature_critical_celsius: [gauge, gpu, sensor]
metric hip_gpu_throttled: [cause, gauge, gpu]
metric hip_gpu_throttled_seconds_total: [cause, counter, gpu]
metric hip_gpu_up: [gauge, gpu]
metric hip_gpu_version_info: [driver_version, gauge, gpu, part_number, vbios_version]
metric hip_gpu_video_busy_ratio: [gauge, gpu]
metric hip_gpu_video_engine_busy_ratio: [engine, gauge, gpu]
metric hip_gpu_voltage_volts: [gauge, gpu, rail]
metric hip_gpu_waiting: [gauge, gpu]
metric hip_gpu_withdrawal_held: [gauge, gpu, reason]
metric hip_gpu_withdrawn: [gauge, gpu]
metric hip_gpu_xid_errors_total: [code, counter, gpu]
metric hip_gpus_detected: [gauge]
metric hip_gpus_expected: [gauge]
metric hip_gpus_on_bus: [gauge]
metric hip_nvswitch_sxid_errors_total: [code, counter, switch]
metric hip_probe_bandwidth_bytes_per_second: [gauge, gpu, gpu_partition, path]
metric hip_probe_blocked: [gauge, gpu, gpu_partition, reason]
metric hip_probe_failures_total: [counter, gpu, gpu_partition, reason]
metric hip_probe_launch_latency_seconds: [gauge, gpu, gpu_partition]
metric hip_probe_operations_per_second: [gauge, gpu, gpu_partition, kind]
metric hip_probe_rates_timestamp_seconds: [gauge, gpu, gpu_partition]
metric hip_probe_runs_total: [counter, gpu, gpu_partition]
metric hip_probe_skips_total: [counter, gpu, gpu_partition, reason]
metric hip_probe_units_expected: [gauge, gpu, gpu_partition]
metric hip_probe_units_seen: [gauge, gpu, gpu_partition]
metric hip_probe_verified_operations_total: [counter, gpu, gpu_partition]
metric hip_runtime_errors_total: [call, counter, error, gpu]
metric process_cpu_seconds_total: [counter]
metric process_max_fds: [gauge]
metric process_open_fds: [gauge]
metric process_resident_memory_bytes: [gauge]
metric process_start_time_seconds: [gauge]
metric process_virtual_memory_bytes: [gauge]
pause --for: [default 30m]
routes: [/ 200, /-/healthy 200, /-/ready 200, /metrics 200]
rules: [awaiting_proof, cannot_start, corrected_errors, crash, crashing_jobs, driver_errors, driver_fault, driver_not_bound,
  ecc_disabled, fabric_down, hang, inconclusive, link_down, link_errors, mismatch, missing, narrow_link, nic_down,
  nic_errors, overheated, recurring, repair_pending, reset_required, sensors_lost, slow_unit, slowed, state_unreadable,
  stranded_vram, stuck_probe, telemetry_lost, uncorrectable_error, unresponsive, worn_memory, wrong_answer]
rules of alerts.yml: [HipAttributionDown, HipCpuDeviceFault, HipExporterDown, HipExporterNotScraped, HipExporterReloadFailed,
  HipExporterStateAtRisk, HipGpuAwaitingProof, HipGpuBadPagesGrowing, HipGpuCannotStart, HipGpuCorrectedErrors,
  HipGpuCrashingJobs, HipGpuDataStale, HipGpuDriverErrors, HipGpuDriverFault, HipGpuEccDisabled, HipGpuFabricDown,
  HipGpuFailedElsewhere, HipGpuHung, HipGpuJobStraggler, HipGpuLinkDown, HipGpuLinkErrors, HipGpuMismatch, HipGpuMissing,
  HipGpuNarrowLink, HipGpuNeedsReset, HipGpuNicDown, HipGpuNicErrors, HipGpuNotProved, HipGpuNotWithdrawn, HipGpuOverheated,
  HipGpuProbeCrashing, HipGpuRecurringFault, HipGpuRepairPending, HipGpuSensorsLost, HipGpuSlowUnit, HipGpuSlowed,
  HipGpuStateUnreadable, HipGpuStraggler, HipGpuStrandedVram, HipGpuUncorrectableError, HipGpuUnresponsive, HipGpuWornMemory,
  HipGpuWrongAnswer, HipJobStalled, HipManyExportersDown, HipManyNodesFailing, HipNodeShortOfGpus, HipProbeCannotRun,
  HipProbeInconclusive, HipWithdrawalDown]
rules of compat-amd-prefixed.yml: [amd_gpu_average_package_power, amd_gpu_clock, amd_gpu_ecc_correct_athub, amd_gpu_ecc_correct_bif,
  amd_gpu_ecc_correct_df, amd_gpu_ecc_correct_fuse, amd_gpu_ecc_correct_gfx, amd_gpu_ecc_correct_hdp, amd_gpu_ecc_correct_ih,
  amd_gpu_ecc_correct_jpeg, amd_gpu_ecc_correct_mca, amd_gpu_ecc_correct_mmhub, amd_gpu_ecc_correct_mp0, amd_gpu_ecc_correct_mp1,
  amd_gpu_ecc_correct_mpio, amd_gpu_ecc_correct_sdma, amd_gpu_ecc_correct_sem, amd_gpu_ecc_correct_smn, amd_gpu_ecc_correct_total,
  amd_gpu_ecc_correct_umc, amd_gpu_ecc_correct_vcn, amd_gpu_ecc_correct_xgmi_wafl, amd_gpu_ecc_deferred_athub, amd_gpu_ecc_deferred_bif,
  amd_gpu_ecc_deferred_df, amd_gpu_ecc_deferred_fuse, amd_gpu_ecc_deferred_gfx, amd_gpu_ecc_deferred_hdp, amd_gpu_ecc_deferred_ih,
  amd_gpu_ecc_deferred_jpeg, amd_gpu_ecc_deferred_mca, amd_gpu_ecc_deferred_mmhub, amd_gpu_ecc_deferred_mp0, amd_gpu_ecc_deferred_mp1,
  amd_gpu_ecc_deferred_mpio, amd_gpu_ecc_deferred_sdma, amd_gpu_ecc_deferred_sem, amd_gpu_ecc_deferred_smn, amd_gpu_ecc_deferred_total,
  amd_gpu_ecc_deferred_umc, amd_gpu_ecc_deferred_vcn, amd_gpu_ecc_deferred_xgmi_wafl, amd_gpu_ecc_uncorrect_athub,
  amd_gpu_ecc_uncorrect_bif, amd_gpu_ecc_uncorrect_df, amd_gpu_ecc_uncorrect_fuse, amd_gpu_ecc_uncorrect_gfx, amd_gpu_ecc_uncorrect_hdp,
  amd_gpu_ecc_uncorrect_ih, amd_gpu_ecc_uncorrect_jpeg, amd_gpu_ecc_uncorrect_mca, amd_gpu_ecc_uncorrect_mmhub,
  amd_gpu_ecc_uncorrect_mp0, amd_gpu_ecc_uncorrect_mp1, amd_gpu_ecc_uncorrect_mpio, amd_gpu_ecc_uncorrect_sdma,
  amd_gpu_ecc_uncorrect_sem, amd_gpu_ecc_uncorrect_smn, amd_gpu_ecc_uncorrect_total, amd_gpu_ecc_uncorrect_umc,
  amd_gpu_ecc_uncorrect_vcn, amd_gpu_ecc_uncorrect_xgmi_wafl, amd_gpu_edge_temperature, amd_gpu_energy_consumed,
  amd_gpu_free_gtt, amd_gpu_free_vram, amd_gpu_gfx_activity, amd_gpu_gfx_busy_instantaneous, amd_gpu_gfx_voltage,
  amd_gpu_hbm_temperature, amd_gpu_health, amd_gpu_junction_temperature, amd_gpu_max_clock, amd_gpu_memory_temperature,
  amd_gpu_memory_voltage, amd_gpu_nodes_total, amd_gpu_package_power, amd_gpu_power_usage, amd_gpu_total_gtt, amd_gpu_total_vram,
  amd_gpu_umc_activity, amd_gpu_used_gtt, amd_gpu_used_vram, amd_gpu_violation_hbm_thermal_residency_accumulated,
  amd_gpu_violation_hbm_thermal_residency_percentage, amd_gpu_violation_ppt_residency_accumulated, amd_gpu_violation_ppt_residency_percentage,
  amd_gpu_violation_processor_hot_residency_accumulated, amd_gpu_violation_processor_hot_residency_percentage, amd_gpu_violation_socket_thermal_residency_accumulated,
  amd_gpu_violation_socket_thermal_residency_percentage, amd_gpu_violation_vr_thermal_residency_accumulated, amd_gpu_violation_vr_thermal_residency_percentage,
  amd_gpu_voltage, amd_gpu_xgmi_link_rx, amd_gpu_xgmi_link_tx, amd_pcie_max_speed, amd_pcie_replay_count, amd_pcie_speed]
rules of compat-amd.yml: [gpu_average_package_power, gpu_clock, gpu_ecc_correct_athub, gpu_ecc_correct_bif, gpu_ecc_correct_df,
  gpu_ecc_correct_fuse, gpu_ecc_correct_gfx, gpu_ecc_correct_hdp, gpu_ecc_correct_ih, gpu_ecc_correct_jpeg, gpu_ecc_correct_mca,
  gpu_ecc_correct_mmhub, gpu_ecc_correct_mp0, gpu_ecc_correct_mp1, gpu_ecc_correct_mpio, gpu_ecc_correct_sdma, gpu_ecc_correct_sem,
  gpu_ecc_correct_smn, gpu_ecc_correct_total, gpu_ecc_correct_umc, gpu_ecc_correct_vcn, gpu_ecc_correct_xgmi_wafl,
  gpu_ecc_deferred_athub, gpu_ecc_deferred_bif, gpu_ecc_deferred_df, gpu_ecc_deferred_fuse, gpu_ecc_deferred_gfx,
  gpu_ecc_deferred_hdp, gpu_ecc_deferred_ih, gpu_ecc_deferred_jpeg, gpu_ecc_deferred_mca, gpu_ecc_deferred_mmhub,
  gpu_ecc_deferred_mp0, gpu_ecc_deferred_mp1, gpu_ecc_deferred_mpio, gpu_ecc_deferred_sdma, gpu_ecc_deferred_sem,
  gpu_ecc_deferred_smn, gpu_ecc_deferred_total, gpu_ecc_deferred_umc, gpu_ecc_deferred_vcn, gpu_ecc_deferred_xgmi_wafl,
  gpu_ecc_uncorrect_athub, gpu_ecc_uncorrect_bif, gpu_ecc_uncorrect_df, gpu_ecc_uncorrect_fuse, gpu_ecc_uncorrect_gfx,
  gpu_ecc_uncorrect_hdp, gpu_ecc_uncorrect_ih, gpu_ecc_uncorrect_jpeg, gpu_ecc_uncorrect_mca, gpu_ecc_uncorrect_mmhub,
  gpu_ecc_uncorrect_mp0, gpu_ecc_uncorrect_mp1, gpu_ecc_uncorrect_mpio, gpu_ecc_uncorrect_sdma, gpu_ecc_uncorrect_sem,
  gpu_ecc_uncorrect_smn, gpu_ecc_uncorrect_total, gpu_ecc_uncorrect_umc, gpu_ecc_uncorrect_vcn, gpu_ecc_uncorrect_xgmi_wafl,
  gpu_edge_temperature, gpu_energy_consumed, gpu_free_gtt, gpu_free_vram, gpu_gfx_activity, gpu_gfx_busy_instantaneous,
  gpu_gfx_voltage, gpu_hbm_temperature, gpu_health, gpu_junction_temperature, gpu_max_clock, gpu_memory_temperature,
  gpu_memory_voltage, gpu_nodes_total, gpu_package_power, gpu_power_usage, gpu_total_gtt, gpu_total_vram, gpu_umc_activity,
  gpu_used_gtt, gpu_used_vram, gpu_violation_hbm_thermal_residency_accumulated, gpu_violation_hbm_thermal_residency_percentage,
  gpu_violation_ppt_residency_accumulated, gpu_violation_ppt_residency_percentage, gpu_violation_processor_hot_residency_accumulated,
  gpu_violation_processor_hot_residency_percentage, gpu_violation_socket_thermal_residency_accumulated, gpu_violation_socket_thermal_residency_percentage,
  gpu_violation_vr_thermal_residency_accumulated, gpu_violation_vr_thermal_residency_percentage, gpu_voltage, gpu_xgmi_link_rx,
  gpu_xgmi_link_tx, pcie_max_speed, pcie_replay_count, pcie_speed]
rules of compat-dcgm.yml: [DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS, DCGM_FI_DEV_DEC_UTIL, DCGM_FI_DEV_ECC_DBE_VOL_TOTAL,
  DCGM_FI_DEV_ECC_SBE_VOL_TOTAL, DCGM_FI_DEV_ENC_UTIL, DCGM_FI_DEV_ENFORCED_POWER_LIMIT, DCGM_FI_DEV_FB_FREE, DCGM_FI_DEV_FB_RESERVED,
  DCGM_FI_DEV_FB_TOTAL, DCGM_FI_DEV_FB_USED, DCGM_FI_DEV_GPU_TEMP, DCGM_FI_DEV_GPU_UTIL, DCGM_FI_DEV_MEMORY_TEMP,
  DCGM_FI_DEV_MEM_CLOCK, DCGM_FI_DEV_MEM_COPY_UTIL, DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL, DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
  DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, DCGM_FI_DEV_PCIE_LINK_WIDTH, DCGM_FI_DEV_PCIE_REPLAY_COUNTER, DCGM_FI_DEV_POWER_USAGE,
  DCGM_FI_DEV_POWER_VIOLATION, DCGM_FI_DEV_RETIRED_PENDING, DCGM_FI_DEV_ROW_REMAP_FAILURE, DCGM_FI_DEV_ROW_REMAP_PENDING,
  DCGM_FI_DEV_SM_CLOCK, DCGM_FI_DEV_THERMAL_VIOLATION, DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION, DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS,
  DCGM_FI_DEV_XID_ERRORS, DCGM_FI_PROF_DRAM_ACTIVE, DCGM_FI_PROF_GR_ENGINE_ACTIVE, DCGM_FI_PROF_NVLINK_RX_BYTES,
  DCGM_FI_PROF_NVLINK_TX_BYTES, DCGM_FI_PROF_PCIE_RX_BYTES, DCGM_FI_PROF_PCIE_TX_BYTES, DCGM_FI_PROF_PIPE_FP16_ACTIVE,
  DCGM_FI_PROF_PIPE_FP32_ACTIVE, DCGM_FI_PROF_PIPE_FP64_ACTIVE, DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, DCGM_FI_PROF_SM_ACTIVE,
  DCGM_FI_PROF_SM_OCCUPANCY]
settings: ['attribution.ignore_pods=(''*/*dcgm-exporter-?????'', ''*/nvidia-dcgm-?????'', ''*/nvidia-dcgm-dra-?????'',
    ''*/nvidia-dcgm-exporter-dra-?????'', ''*/nvidia-dra-validator-?????'', ''kube-amd-gpu/*-metrics-exporter-?????'')',
  attribution.kubelet_socket=None, attribution.slurm_job_directory=None, gpus.exclude=(), gpus.expected=None, health.disabled_rules=(),
  health.driver_grace=900.0, health.link_for=60.0, health.mismatch_hold=604800.0, health.overheated_for=60.0, health.overheated_margin_celsius=0.0,
  'health.severity={}', health.slowed_for=300.0, health.stranded_vram_bytes=2147483648, health.stranded_vram_for=600.0,
  health.uncorrectable_hold=86400.0, log.format=auto, log.level=info, metrics.per_link=False, path.cache=None, path.container_logs=/var/log/containers,
  path.control_socket=None, path.kernel_log=/dev/kmsg, path.procfs=/proc, path.service_account=/var/run/secrets/kubernetes.io/serviceaccount,
  path.state=None, path.sysfs=/sys, probe.budget=None, probe.deep_interval=None, probe.idle_for=30.0, 'probe.ignore_processes=(''Xorg'',
    ''Xwayland'', ''gnome-shell'', ''kwin_wayland'', ''kwin_x11'', ''rdcd'', ''gpuagent'', ''nv-hostengine'', ''dcgm-exporter'')',
  probe.interval=300.0, probe.standard_interval=3600.0, probe.steady_for=300.0, probe.timeout=30.0, probe.when=idle,
  sample.interval=15.0, sample.timeout=5.0, web.config.file=None, 'web.listen_address=:10942', withdraw.amd_socket=None,
  withdraw.device_taint=None, withdraw.dry_run=False, withdraw.max_share=0.2, withdraw.node_condition=None, withdraw.node_name=None,
  withdraw.rules=None, withdraw.taint=None]
skips: [busy, exclusive, inconclusive, interrupted, low_memory, no_permission, no_runtime, paused, suspended, unsupported]
values of health.severity: [RULE=degraded, failed]
values of log.format: [auto, console, json]
values of log.level: [debug, error, info, warning]
values of metrics.per_link: ['false', 'true']
values of probe.when: [always, idle, never, steady]
values of withdraw.amd_socket: [PATH, 'true']
values of withdraw.device_taint: [KEY, 'true']
values of withdraw.dry_run: ['false', 'true']
values of withdraw.node_condition: [TYPE, 'true']
values of withdraw.taint: [KEY, 'true']
verdicts: [degraded, failed, ok, unknown]
