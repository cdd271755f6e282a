# The recording rules, and the alerts that belong to no rule of the exporter. `make docs` adds the rules' alerts to the
# first group, and writes deploy/prometheus/alerts.yml and docs/runbook.md.
# In a `summary`, {gpu} names the GPU and its node. `runbook` is the alert's entry in the runbook.
groups:
  - name: hip-exporter.faults
    rules:
      # The serial of the card at each address. It is kept while the card gives no readings, as a missing one does.
      # Alerts show it as an annotation: as a label, it would make a new alert whenever it came or went.
      - record: gpu:hip_serial:info
        expr: |
          group by (instance, gpu, serial) (hip_gpu_info{serial!=""})
          or on (instance, gpu) (
            gpu:hip_serial:info
              and on (instance, gpu) last_over_time(hip_gpu_up[10m])
              unless on (instance, gpu) hip_gpu_up == 1
          )

      # The findings that fail their GPU, which `health.severity` can change.
      # Every drill stages a fault that fails a GPU by default.
      - record: gpu:hip_finding:failed
        expr: |
          hip_gpu_health_finding and on (instance, gpu, rule, drill) hip_gpu_health_finding_failed == 1
          or hip_gpu_health_finding{drill="true"}

      # The findings that alerts act on, each with its grade. The cpu device has only drills here,
      # and a paused GPU has only the real findings that fail it.
      # The last clause keeps them for 10 minutes with no scrape, and then until the exporter's first sample,
      # so that a restart does not page again.
      - record: gpu:hip_finding:active
        expr: |
          (
            label_replace(gpu:hip_finding:failed{PAGING_RULES}, "severity", "page", "", "")
            or ignoring (severity) label_replace(gpu:hip_finding:failed, "severity", "drain", "", "")
            or ignoring (severity) label_replace(hip_gpu_health_finding, "severity", "ticket", "", "")
          )
            unless ignoring (severity) hip_gpu_health_finding{gpu="cpu", drill=""}
            unless ignoring (severity) (
              hip_gpu_health_finding
                unless gpu:hip_finding:failed{drill=""}
                and on (instance, gpu) hip_gpu_paused == 1
            )
          or ignoring (severity) (
            gpu:hip_finding:active
              and on (instance, gpu) last_over_time(hip_gpu_up[10m])
              unless on (instance, gpu) (hip_gpu_up and on (instance) hip_gpus_detected)
          )

      # GPUs that are all on the bus may be waiting for their driver. A pause does not end this once it fires.
      - alert: HipNodeShortOfGpus
        expr: |
          hip_gpus_expected - hip_gpus_detected > 0
            unless on (instance) gpu:hip_finding:active{rule=~"missing|driver_not_bound|driver_fault"}
            unless on (instance) (
              hip_gpus_on_bus >= hip_gpus_expected and on (instance) gpu:hip_finding:active{rule="telemetry_lost"}
            )
            unless on (instance) (
              hip_gpu_paused == 1 unless on (instance) ALERTS{alertname="HipNodeShortOfGpus", alertstate="firing"}
            )
        for: 5m
        severity: drain
        summary: "{{ $labels.instance }} lacks {{ $value }} of its GPUs."
        runbook: |
          The node has fewer GPUs than [it should](health.md#which-gpus-are-expected), and the exporter does not know the addresses
          of those that are lacking.

          Compare the output of `lspci` with that of a sound node of the same kind, to find which are gone. Then follow
          [HipGpuMissing](#hipgpumissing).

          If the node does have the right number, correct `gpus.expected`. If you have not set that, run `hip-exporter clear node`.

      # Nodes with an alert that pages or drains, so a driver that is still loading does not count.
      - record: instance:hip_failing:active
        expr: |
          group by (instance) (
            ALERTS{alertname=~"Hip.+", alertstate="firing", severity=~"page|drain", instance!="", drill=""}
            or gpu:hip_finding:active{rule="inconclusive"}
          )

      # A large fleet always has some broken nodes, so the lower bar counts only those of the last hour.
      - alert: HipManyNodesFailing
        expr: |
          count(instance:hip_failing:active unless last_over_time(instance:hip_failing:active[15m] offset 1h))
            >= clamp_min(0.02 * count(group by (instance) (hip_exporter_build_info)), 3)
          or
          count(instance:hip_failing:active)
            >= clamp_min(0.1 * count(group by (instance) (hip_exporter_build_info)), 3)
        severity: page
        summary: "{{ $value }} nodes are failing at once. Suspect a rollout or the exporter before the hardware."
        runbook: |
          Many nodes have a page or drain alert, or an inconclusive probe. "Many" is at least three, which make up either 2% of the
          fleet within one hour, or 10% of it over any time. Cards seldom break together, so suspect something that they share.

          1. Stop any automatic draining. The example Alertmanager holds drains back, but only for as long as this alert fires.
          2. Open the fleet dashboard, and look at the graph "Findings". If one kind of finding jumped up, there is probably one cause.
          3. Find what the nodes have in common. It may be a new driver, runtime, firmware, image or exporter version, or one rack's
             power or cooling.
          4. Roll that change back.

          If the exporter itself is wrong, set `probe.when: never`, or add the rule to `health.disabled_rules`. Reload the settings,
          and run `hip-exporter clear ADDRESS` for each finding that remains. Please report it, with the output of
          `hip-exporter status --json` from one node.

      # A busy, full, sleeping or exclusive GPU is left alone on purpose. Two findings explain a failed runtime.
      - alert: HipProbeCannotRun
        expr: |
          max without (gpu_partition) (hip_probe_blocked{gpu!="cpu", reason=~"no_runtime|no_permission|unsupported"})
            unless on (instance, gpu) gpu:hip_finding:active{rule=~"fabric_down|driver_fault"}
            unless on (instance, gpu) hip_gpu_paused == 1
        for: 30m
        severity: ticket
        summary: "{gpu} cannot be probed: {{ $labels.reason }}."
        runbook: |
          The exporter has been unable to test this GPU for 30 minutes. That is no fault of the card. The label `reason` is
          `no_runtime`, `no_permission` or `unsupported`.

          Run `hip-exporter doctor` as the user that the daemon runs as, and it will say how to mend this. If you want only readings
          from this node, set `probe.when: never`.

      - alert: HipCpuDeviceFault
        expr: |
          hip_gpu_health_finding{gpu="cpu", drill="", rule!="telemetry_lost"}
            unless on (instance, gpu) hip_gpu_paused == 1
        for: 15m
        severity: ticket
        summary: "{{ $labels.instance }} has no GPU, and its CPU fails the checks: {{ $labels.rule }}."
        runbook: |
          This machine has no GPU, so the exporter runs its checks on the CPU, and they fail. `hip-exporter status` says how.

          - A hang usually means that the host is overloaded.
          - A wrong answer means a faulty core or faulty memory, which `status` names.
          - If the machine should have GPUs, set `gpus.expected`, and find out why the PCI bus shows none.

      # Each card that has failed, with its node. A card that is taken out is `missing`, and that is no fault of its own.
      - record: serial:hip_failed:info
        expr: |
          group by (instance, serial) (
            gpu:hip_serial:info and on (instance, gpu)
              gpu:hip_finding:failed{drill="", rule!~"missing|driver_not_bound|fabric_down"}
          )

  - name: hip-exporter.exporter
    rules:
      # A node that was wholly paused when it went away is in maintenance, and gets an hour.
      - record: instance:hip_exporter:down
        expr: |
          up{job="hip-exporter"} == 0
            unless on (instance) min by (instance) (last_over_time(hip_gpu_paused[1h])) == 1

      - alert: HipExporterDown
        expr: instance:hip_exporter:down
        for: 15m
        severity: ticket
        summary: "The exporter on {{ $labels.instance }} does not answer."
        runbook: |
          The exporter has not answered for 15 minutes. If all of the node's GPUs were paused when it went away, the alert has waited
          an hour longer.

          If the node is up, read `journalctl -u hip-exporter` or the Pod's log. Also read the scrape error on Prometheus's Targets
          page.

      - alert: HipManyExportersDown
        expr: count(instance:hip_exporter:down) >= clamp_min(0.25 * count(up{job="hip-exporter"}), 3)
        for: 10m
        severity: page
        summary: "{{ $value }} exporters do not answer. Suspect a rollout, a certificate or the network."
        runbook: |
          At least three exporters, and at least a quarter of them all, have not answered for 10 minutes. A fault on those nodes
          would go unseen.

          Read the scrape error on Prometheus's Targets page. The usual causes are a rollout, an expired certificate, a changed
          password or a network policy.

      - alert: HipExporterNotScraped
        expr: absent(up{job="hip-exporter"})
        for: 15m
        severity: ticket
        summary: Prometheus has no target in the job hip-exporter.
        runbook: |
          Prometheus has no target with `job="hip-exporter"`. Either its discovery finds no exporter, or the scrape job has another
          name. With another name, [HipExporterDown](#hipexporterdown) can never fire. [prometheus.md](prometheus.md#scraping) shows
          how to set up the job.

      - alert: HipExporterReloadFailed
        expr: hip_exporter_config_last_reload_successful == 0
        for: 15m
        severity: ticket
        summary: "The exporter on {{ $labels.instance }} refused its new settings, and runs on the old ones."
        runbook: |
          Someone changed the settings file, and the exporter refused it. The exporter is still running on its old settings, but it
          would fail to start if it were restarted.

          Run `hip-exporter --config.file FILE --config.check`, which names the mistake. Correct it, and reload.

      - alert: HipExporterStateAtRisk
        expr: hip_exporter_state_last_write_successful == 0 or hip_exporter_state_files_set_aside > 0
        for: 15m
        severity: ticket
        summary: "The exporter on {{ $labels.instance }} cannot write its state, or could not read it."
        runbook: |
          The exporter keeps faults in a state file, so that it remembers them after a restart. Something is wrong with that file.

          | What you see | What it means | What to do |
          |---|---|---|
          | `hip_exporter_state_last_write_successful` is 0. | The file cannot be written, so a restart would forget faults. | Free some disk space, or make `path.state` writable. |
          | `hip_exporter_state_files_set_aside` is above 0. | A state file was damaged, or came from a newer version. Its faults were not loaded. | The log names the file. Look in it for faults, then remove it and restart the exporter. |

      - alert: HipAttributionDown
        expr: hip_exporter_attribution_up == 0
        for: 15m
        severity: ticket
        summary: "{{ $labels.instance }} cannot tell from {{ $labels.source }} who holds its GPUs, so they count as busy."
        runbook: |
          The exporter cannot tell which pods or jobs hold its GPUs. The label `source` says whether the trouble is with the kubelet's
          socket or with Slurm's job folder. Readings go on. But every GPU now counts as busy, so by default none is probed.

          The exporter's log gives the error. With the kubelet, look for these two causes:

          - The exporter does not run as root, and only root can open the kubelet's socket.
          - The kubelet has restarted and cannot reach its API server, so it does not know its own Pods.

      - alert: HipWithdrawalDown
        expr: hip_exporter_withdrawal_up == 0
        for: 15m
        severity: ticket
        summary: "{{ $labels.instance }} cannot take a failed GPU out of scheduling through {{ $labels.method }}."
        runbook: |
          [Withdrawal](kubernetes.md#withdraw-a-failed-gpu) is turned on, but has not worked on this node for 15 minutes. If a GPU failed now, it could
          still get new Pods. `hip-exporter status` gives the error, and the label `method` says what is broken.

          | `method` | Look at |
          |---|---|
          | `amd_socket` | Whether AMD's own exporter still runs on the node and holds the socket, and whether the socket's folder is mounted |
          | `node_condition`, `taint`, `device_taint` | Whether the API server answers, whether the Pod has its rights, and whether another program has set the same condition |

      # A dry run holds a GPU back on purpose.
      - alert: HipGpuNotWithdrawn
        expr: hip_gpu_withdrawal_held{reason=~"undelivered|software_suspected|max_share"}
        for: 15m
        severity: ticket
        summary: "{gpu} has failed, and may still get new Pods: {{ $labels.reason }}."
        runbook: |
          This GPU failed at least 15 minutes ago, and the exporter has not taken it out of scheduling, although withdrawal is turned
          on. New Pods may land on it. The label `reason` says why.

          | `reason` | What it means | What to do |
          |---|---|---|
          | `undelivered` | No method of withdrawal works for this GPU. AMD's socket, for example, cannot withdraw an NVIDIA GPU. | Cordon the node by hand. Then go on as for [HipWithdrawalDown](#hipwithdrawaldown). |
          | `software_suspected` | [The driver, runtime or exporter is new here](kubernetes.md#new-software), so the software is the likelier cause. | Look for a new driver, runtime or image, and roll it back. If nothing has changed, cordon the node by hand. |
          | `max_share` | [So many nodes are withdrawn](kubernetes.md#the-brake) that no more may be. | `kubectl get nodes -l hip-exporter/withdrawn=true` lists them. Find what they share. |

  # These read every GPU's series, and what they watch moves by the hour.
  - name: hip-exporter.trends
    interval: 2m
    rules:
      # A card retires pages or remaps rows, never both.
      - record: gpu:hip_bad_pages:sum
        expr: sum without (state) (hip_gpu_bad_pages) or sum without (cause) (hip_gpu_remapped_rows)

      - alert: HipGpuBadPagesGrowing
        expr: |
          last_over_time(gpu:hip_bad_pages:sum[15m])
            - (max_over_time(gpu:hip_bad_pages:sum[15m] offset 1d) or max_over_time(gpu:hip_bad_pages:sum[15m] offset 1h))
            > 0
          unless on (instance, gpu) last_over_time(hip_gpu_paused[15m]) == 1
        severity: ticket
        summary: "{gpu} has {{ $value }} more bad pages or remapped rows."
        runbook: |
          The GPU has more bad pages or remapped rows than it had a day ago. If Prometheus has known it for less than a day, the
          comparison is with an hour ago.

          One more now and then is routine, and putting in a used card can raise this alert once. But a card has only so many spares.
          Plan to replace one whose count rises day after day.

      # An exporter remembers only its own node's cards. A serial that several nodes show at once names no one card.
      - alert: HipGpuFailedElsewhere
        expr: |
          (gpu:hip_serial:info and on (instance, gpu) hip_gpu_up == 1)
            and on (serial) last_over_time(serial:hip_failed:info[30d])
            unless on (instance, serial) last_over_time(serial:hip_failed:info[30d])
            unless on (serial) count by (serial) (
              group by (instance, serial) (gpu:hip_serial:info and on (instance, gpu) hip_gpu_up == 1)
            ) > 1
        for: 10m
        severity: ticket
        summary: >-
          {gpu} is a card that failed on
          {{ with printf "last_over_time(serial:hip_failed:info{serial=%q}[30d])" $labels.serial | query }}{{ . | first | label "instance" }}{{ end }}.
        runbook: |
          This card failed on another node within 30 days, or as much of that as Prometheus keeps. Its faults are stored on
          that node, so here it may be `ok`. In a cloud, a new machine may have been given the same card.

          1. On the other node, if it is still there, run `hip-exporter report SERIAL` to see what was found.
          2. Here, once the GPU is idle, run `hip-exporter check --level deep --gpu ADDRESS`.
          3. Return a card that gave wrong answers, even if that passes. If it was repaired, silence this alert by `serial`.

      # A card that has never passed gets its week from when this Prometheus first saw it here with probes on.
      # A GPU that has failed, or cannot be probed, has an alert that says more.
      - alert: HipGpuNotProved
        expr: |
          (
            time() - hip_gpu_last_proved_timestamp_seconds > 7 * 86400
            or on (instance, gpu) (
              hip_gpu_up unless on (instance, gpu) hip_gpu_last_proved_timestamp_seconds
              and on (instance, gpu) (hip_gpu_info and on (instance, gpu, uuid, serial) last_over_time(hip_gpu_info[1h] offset 7d))
              and on (instance) last_over_time(hip_exporter_probes_enabled[1h] offset 7d) == 1
            )
          )
            and on (instance) hip_exporter_probes_enabled == 1
            unless on (instance, gpu) (hip_gpu_paused == 1 or hip_gpu_up{gpu="cpu"})
            unless on (instance, gpu) gpu:hip_finding:failed{drill=""}
            unless on (instance, gpu) hip_probe_blocked{reason=~"no_runtime|no_permission|unsupported"}
        for: 30m
        severity: ticket
        summary: "{gpu} has passed no probe for a week."
        runbook: |
          Nothing has shown for a week that this GPU computes correctly. It has no known fault. `hip-exporter status` says why
          its probes wait: most often a job has held it all that time.

          - Set `probe.when: steady`, which [probes beside a job](scheduling.md) within a budget.
          - Or run `hip-exporter check` between jobs, as the [Slurm epilog](slurm.md) does.
          - If this node should only be sampled, set `probe.when: never`, which ends the alert.

      # Each rate measured in the last day, labelled with what makes two GPUs peers.
      # topk leaves one info series a GPU, even while an old and a new one overlap.
      - record: gpu:hip_probe_rate:fresh
        expr: |
          (
            max without (path, kind) (
              label_replace(hip_probe_bandwidth_bytes_per_second, "test", "$1", "path", "(.+)")
              or label_replace(hip_probe_operations_per_second, "test", "$1", "kind", "(.+)")
            )
            and ignoring (test) time() - hip_probe_rates_timestamp_seconds < 24 * 3600
          )
          * on (instance, gpu) group_left (model)
            topk by (instance, gpu) (1, hip_gpu_info{vendor!="cpu", model!=""})
          * on (instance, gpu) group_left (profile, memory_partition)
            topk by (instance, gpu) (1, hip_gpu_partition_info or on (instance, gpu) hip_gpu_info)

      # A median needs five boards. The partitions of one board count once.
      - record: model:hip_probe_rate:median
        expr: |
          quantile by (model, profile, memory_partition, test) (0.5, gpu:hip_probe_rate:fresh)
          and count by (model, profile, memory_partition, test) (
            group without (gpu_partition) (gpu:hip_probe_rate:fresh)
          ) >= 5

      # An idle GPU is measured hourly, so one slow measurement has been replaced before this fires.
      - alert: HipGpuStraggler
        expr: |
          min without (gpu_partition) (
            gpu:hip_probe_rate:fresh / on (model, profile, memory_partition, test) group_left model:hip_probe_rate:median
          ) <= 0.85
          unless on (instance, gpu) hip_gpu_paused == 1
        for: 90m
        severity: ticket
        summary: "{gpu} reaches {{ $value | humanizePercentage }} of its peers' {{ $labels.test }} rate."
        runbook: |
          For 90 minutes, one of this GPU's measured rates has been 15% or more below the median for its model. It holds back every
          job that it is part of. The label `test` names the rate.

          | `test` | What to look at |
          |---|---|
          | `fp32`, `matrix_fp16` and the other matrix formats | The power cap, locked clocks, throttling and cooling |
          | `vram` | The memory's clock and temperature, and corrected ECC errors |
          | `host_to_device`, `device_to_host` | The PCIe link's width and speed, and the NUMA placement. The same model in two kinds of host can differ by design. |

          To measure it again, run `hip-exporter check --level standard --gpu ADDRESS`. The alert ends when the daemon itself next
          measures a good rate, or when its last measurement is a day old.

  # These compare the GPUs of one running job with each other, so they need no probe.
  - name: hip-exporter.jobs
    interval: 2m
    rules:
      # 1 for each GPU of each workload: a Slurm job, or the pods whose names differ only in a last index.
      # An indexed Job adds five random characters, which Kubernetes draws from consonants and digits.
      - record: gpu:hip_workload:info
        expr: |
          group without (gpu_partition, job_id, account, namespace, pod, container) (
            label_replace(hip_gpu_slurm_job_info, "workload", "job $1", "job_id", "(.+)")
            or label_replace(
              label_join(hip_gpu_pod_info, "workload", "/", "namespace", "pod"),
              "workload", "$1", "workload", "(.+?)-[0-9]{1,5}(-[b-df-hj-np-tv-xz24-9]{5})?")
          )
          * on (instance, gpu) group_left (model) topk by (instance, gpu) (1, hip_gpu_info)

      # The GPUs that have waited for nearly all of five minutes, and still do.
      - record: gpu:hip_workload_waiting:info
        expr: |
          gpu:hip_workload:info and on (instance, gpu) (hip_gpu_waiting == 1 and avg_over_time(hip_gpu_waiting[5m]) >= 0.9)

      # How many GPUs wait in each workload of two or more in which most do.
      # Half is enough where some are idle, as when one of two nodes is.
      - record: workload:hip_stalled_gpus:count
        expr: |
          count by (cluster, workload) (gpu:hip_workload_waiting:info)
            > count by (cluster, workload) (gpu:hip_workload:info) / 2
          or
          count by (cluster, workload) (gpu:hip_workload_waiting:info)
            == count by (cluster, workload) (gpu:hip_workload:info) / 2
            and on (cluster, workload) (gpu:hip_workload:info and on (instance, gpu) hip_gpu_busy_ratio < 0.1)

      - record: gpu:hip_workload_differs:info
        expr: |
          gpu:hip_workload:info and on (cluster, workload) workload:hip_stalled_gpus:count
            unless on (instance, gpu) avg_over_time(hip_gpu_waiting[5m]) >= 0.5

      # Ranks also wait for a checkpoint or a compile. So the wait must last over six minutes, which is before the ten after
      # which PyTorch ends the job, and no idle rank may be at work on its host. One that has been idle for an hour
      # excuses nothing. A GPU whose node is gone is in no workload.
      - alert: HipJobStalled
        expr: |
          workload:hip_stalled_gpus:count
            and on (cluster, workload) count by (cluster, workload) (gpu:hip_workload:info) > 1
          unless on (cluster, workload) (
            gpu:hip_workload_differs:info and on (instance, gpu) (
              avg_over_time(hip_gpu_host_working[3m]) >= 0.5 unless count_over_time(hip_gpu_host_working[1h:1m]) >= 55
            )
          )
        for: 2m
        severity: ticket
        summary: >-
          {{ $labels.workload }} has stalled, with {{ $value }} GPUs waiting.
          {{ with printf "gpu:hip_workload_differs:info{cluster=%q, workload=%q}" $labels.cluster $labels.workload | query -}}
          These differ:{{ range $place, $one := sortByLabel "instance" . }}{{ if lt $place 8 }} {{ label "instance" $one }} {{ label "gpu" $one }};{{ end }}{{ end }} {{ len . }} in all.
          {{- else }}None that reports differs.{{ end }}
        runbook: |
          For over six minutes, most GPUs of the job in the label `workload` have been fully busy and have done no work. They
          spin in a collective, waiting for a rank. **The GPUs that wait are not at fault.** The summary names those that differ.

          1. Run `hip-exporter job ID --prometheus URL`, which [ranks the suspects](jobs.md).
          2. Have the job's owner take a stack trace of the rank that differs, and restart the job without its node.
          3. If none differs, look for a node that is down, and then at the network.

      # Only busy GPUs are compared, because an idle rank lowers its clock.
      - record: gpu:hip_workload_clock_hertz:avg10m
        expr: |
          gpu:hip_workload:info
            * on (instance, gpu) group_left avg_over_time(hip_gpu_clock_hertz{domain="core"}[10m])
            and on (instance, gpu) avg_over_time(hip_gpu_busy_ratio[10m]) >= 0.9

      # Each GPU's clock over the median of its workload. A median needs five busy GPUs of one model.
      - record: gpu:hip_workload_clock:ratio
        expr: |
          gpu:hip_workload_clock_hertz:avg10m / on (cluster, workload, model) group_left () (
            quantile by (cluster, workload, model) (0.5, gpu:hip_workload_clock_hertz:avg10m)
            and count by (cluster, workload, model) (gpu:hip_workload_clock_hertz:avg10m) >= 5
          )

      # Peak power over the workload's usual cap. From 0.9 up, the work itself may be what lowers the clock.
      - record: gpu:hip_workload_power:ratio
        expr: |
          (
            gpu:hip_workload:info * on (instance, gpu) group_left max_over_time(hip_gpu_power_watts[10m])
            and gpu:hip_workload_clock:ratio
          )
          / on (cluster, workload, model) group_left quantile by (cluster, workload, model) (
            0.5, gpu:hip_workload:info * on (instance, gpu) group_left hip_gpu_power_cap_watts
          )

      # Cycles a second in which the tensor cores work. Ranks with equal work have equal values, at any clock.
      - record: gpu:hip_workload_tensor_hertz:avg10m
        expr: |
          gpu:hip_workload_clock_hertz:avg10m
            * on (instance, gpu) group_left avg_over_time(hip_gpu_activity_ratio{resource="tensor"}[10m])

      # A heavy pipeline stage also has a low clock, so a straggler must show one of three signs:
      # something other than power throttles it; it stays under the usual cap;
      # or its peers reach that cap too, and it does no more work than they do.
      - alert: HipGpuJobStraggler
        expr: |
          gpu:hip_workload_clock:ratio <= 0.85
          and (
            gpu:hip_workload:info and on (instance, gpu) (
              rate(hip_gpu_throttled_seconds_total{cause=~"thermal.*|external"}[10m]) > 0.5
              or avg_over_time(hip_gpu_throttled{cause=~"thermal|external"}[10m]) > 0.5
            )
            or gpu:hip_workload_power:ratio < 0.9
            or (
              gpu:hip_workload_tensor_hertz:avg10m < on (cluster, workload, model) group_left
                1.05 * quantile by (cluster, workload, model) (0.5, gpu:hip_workload_tensor_hertz:avg10m)
              and on (cluster, workload, model) quantile by (cluster, workload, model) (0.5, gpu:hip_workload_power:ratio) >= 0.9
            )
          )
          unless on (instance, gpu) gpu:hip_finding:active{rule=~"slowed|overheated"}
          unless on (instance, gpu) hip_gpu_paused == 1
        for: 20m
        severity: ticket
        summary: "{gpu} runs at {{ $value | humanizePercentage }} of the clock of its peers in {{ $labels.workload }}."
        runbook: |
          For 20 minutes, this GPU's clock has been 15% or more below the median of the busy GPUs in its job, and heavier work does
          not explain that. If the job's ranks wait for each other, they all run at this GPU's pace. The label `workload` names the
          job or the set of pods.

          Open the job dashboard, and compare the GPU with the others:

          | What you see | What to look at |
          |---|---|
          | Heat throttles it. | Its fan, heat sink or coolant |
          | It is throttled with the cause `external`. | The power supplies, and the BMC's log |
          | It draws less power than the others, and heat does not throttle it. | A lower power cap or locked clocks, which an earlier job may have left behind |
          | It draws the same power, and does the same work. | The chip. Once it is idle, run `hip-exporter check --level standard --gpu ADDRESS`. |

          Tell the job's owner, who may want to restart from a checkpoint without this node. The alert ends with the job.

  # The week's figures. Each is a count of GPUs at one minute, so its sum over a span, over 60, is GPU-hours.
  - name: hip-exporter.week
    interval: 1m
    rules:
      # Each GPU that is out of service, with one cause in `rule`: the first fault of its outage, which then stays.
      # An outage lasts until the GPU is proved. A silent node is the cause only until a fault is known.
      - record: gpu:hip_outage:info
        expr: |
          (
            gpu:hip_outage:info{rule!~"exporter_down|awaiting_proof"} and on (instance, gpu) (
              gpu:hip_finding:active{severity=~"page|drain", drill=""}
              or hip_gpu_health_finding{rule="awaiting_proof"}
            )
            or (gpu:hip_outage:info{rule!="exporter_down"} unless on (instance) hip_gpus_detected)
              and on (instance) up{job="hip-exporter"}
          )
          or on (instance, gpu) topk by (instance, gpu) (
            1, group without (severity, drill) (gpu:hip_finding:active{severity=~"page|drain", drill=""})
          )
          or on (instance, gpu) hip_gpu_health_finding{rule="awaiting_proof", gpu!="cpu"}
          or on (instance, gpu) label_replace(
            group without (rule) (gpu:hip_outage:info or on (instance, gpu) last_over_time(hip_gpu_up{gpu!="cpu"}[5m]))
              and on (instance) up{job="hip-exporter"} == 0,
            "rule", "exporter_down", "", "")

      - record: serial:hip_outage:count
        expr: |
          count by (cluster, serial) (gpu:hip_serial:info and on (instance, gpu) gpu:hip_outage:info{rule!="exporter_down"})

      - record: rule:hip_outage:count
        expr: count by (cluster, rule) (gpu:hip_outage:info)

      - record: cluster:hip_gpus:count
        expr: count by (cluster) (gpu:hip_outage:info or on (instance, gpu) hip_gpu_up{gpu!="cpu"})

      - record: cluster:hip_availability:ratio
        expr: 1 - (sum by (cluster) (rule:hip_outage:count) or 0 * cluster:hip_gpus:count) / cluster:hip_gpus:count

      # A GPU that several owners share counts whole for each.
      - record: owner:hip_gpus_allocated:count
        expr: |
          count by (cluster, namespace, account) (
            group by (cluster, instance, gpu, namespace, account) (
              hip_gpu_pod_info or label_replace(hip_gpu_slurm_job_info, "account", "unknown", "account", "")
            )
          )

      - record: owner:hip_gpus_idle:count
        expr: |
          count by (cluster, namespace, account) (
            group by (cluster, instance, gpu, namespace, account) (
              hip_gpu_pod_info or label_replace(hip_gpu_slurm_job_info, "account", "unknown", "account", "")
            )
            and on (instance, gpu) hip_gpu_busy_ratio < 0.1
          )

      - record: model:hip_versions:count
        expr: |
          count by (cluster, model, driver_version, vbios_version) (
            topk by (instance, gpu) (1, hip_gpu_version_info{gpu!="cpu"})
              * on (instance, gpu) group_left (model) topk by (instance, gpu) (1, hip_gpu_info)
          )
