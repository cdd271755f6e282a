# Alerts for hip-exporter, graded by the label `severity`: page, drain or ticket.
# A finding's alert drains if the finding fails its GPU, and is a ticket if not. A wrong answer pages.
# They expect job="hip-exporter", and an `instance` that names one node.
# A drill's alert has its real grade and drill="true". Whatever drains nodes must match drill="".
# To make each `runbook_url` a link, put your address for the runbook in place of what precedes its #.
# Made by `make docs` from generate/alerts.yml, which gives the reasons, and hip_exporter/health/rules/.
groups:
  - name: hip-exporter.faults
    rules:
      - record: gpu:hip_serial:info
        expr: |-
          group by (instance, gpu, serial) (hip_gpu_info{serial!=""})
          or on (instance, gpu) (
            gpu:hip_serial:info
              and on (instance, gpu) last_over_time(hip_gpu_up[10m])
              unless on (instance, gpu) hip_gpu_up == 1
          )

      - record: gpu:hip_finding:failed
        expr: |-
          hip_gpu_health_finding and on (instance, gpu, rule, drill) hip_gpu_health_finding_failed == 1
          or hip_gpu_health_finding{drill="true"}

      - record: gpu:hip_finding:active
        expr: |-
          (
            label_replace(gpu:hip_finding:failed{rule="wrong_answer"}, "severity", "page", "", "")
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

      - alert: HipGpuDriverFault
        expr: gpu:hip_finding:active{rule="driver_fault"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}The driver reports a fatal fault of GPU {{ $labels.gpu }} on {{ $labels.instance }}.'
          runbook_url: docs/runbook.md#hipgpudriverfault
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuNeedsReset
        expr: gpu:hip_finding:active{rule="reset_required"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} needs a reset, or has failed to repair its memory.'
          runbook_url: docs/runbook.md#hipgpuneedsreset
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuCrashingJobs
        expr: gpu:hip_finding:active{rule="crashing_jobs"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}Different jobs keep faulting on GPU {{ $labels.gpu }} on {{ $labels.instance }}, and not on the GPUs beside it.'
          runbook_url: docs/runbook.md#hipgpucrashingjobs
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuNarrowLink
        expr: gpu:hip_finding:active{rule="narrow_link"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}The PCIe link of GPU {{ $labels.gpu }} on {{ $labels.instance }} has lost lanes or speed.'
          runbook_url: docs/runbook.md#hipgpunarrowlink
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuLinkDown
        expr: gpu:hip_finding:active{rule="link_down"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}An XGMI link or NVLink of GPU {{ $labels.gpu }} on {{ $labels.instance }} is down.'
          runbook_url: docs/runbook.md#hipgpulinkdown
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuFabricDown
        expr: |-
          gpu:hip_finding:active{rule="fabric_down"} unless (
            gpu:hip_finding:active{severity="ticket"}
              and on (instance, gpu) hip_gpu_health_status{state="unknown"} == 1
          )
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}The NVLink fabric of GPU {{ $labels.gpu }} on {{ $labels.instance }} is down or unhealthy.'
          runbook_url: docs/runbook.md#hipgpufabricdown
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuUncorrectableError
        expr: gpu:hip_finding:active{rule="uncorrectable_error"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has a new uncorrectable error.'
          runbook_url: docs/runbook.md#hipgpuuncorrectableerror
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuRepairPending
        expr: gpu:hip_finding:active{rule="repair_pending"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has a memory repair that waits for a reset.'
          runbook_url: docs/runbook.md#hipgpurepairpending
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuStrandedVram
        expr: gpu:hip_finding:active{rule="stranded_vram"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} holds VRAM that no process owns.'
          runbook_url: docs/runbook.md#hipgpustrandedvram
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuEccDisabled
        expr: gpu:hip_finding:active{rule="ecc_disabled"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has ECC turned off.'
          runbook_url: docs/runbook.md#hipgpueccdisabled
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuWornMemory
        expr: gpu:hip_finding:active{rule="worn_memory"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has memory that is worn out, or can no longer be repaired.'
          runbook_url: docs/runbook.md#hipgpuwornmemory
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuNicDown
        expr: gpu:hip_finding:active{rule="nic_down"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}A network port of GPU {{ $labels.gpu }} on {{ $labels.instance }} is down or has lost rate.'
          runbook_url: docs/runbook.md#hipgpunicdown
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuNicErrors
        expr: gpu:hip_finding:active{rule="nic_errors"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}A network port of GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps dropping, or has many errors.'
          runbook_url: docs/runbook.md#hipgpunicerrors
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuMissing
        expr: max without (rule) (gpu:hip_finding:active{rule=~"missing|driver_not_bound"})
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has left the bus, or has no driver.'
          runbook_url: docs/runbook.md#hipgpumissing
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuDataStale
        expr: |-
          max without (rule) (
            gpu:hip_finding:active{rule="telemetry_lost"}
            or on (instance, gpu) label_replace(
              hip_gpu_up == 0 unless on (instance, gpu) hip_gpu_paused == 1, "severity", "ticket", "", "")
          )
            unless on (instance, gpu) gpu:hip_finding:active{rule=~"missing|driver_not_bound|driver_fault"}
            unless on (instance) (hip_gpus_detected == 0 unless hip_gpus_detected offset 10m == 0)
        for: 10m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} gives no fresh readings.'
          runbook_url: docs/runbook.md#hipgpudatastale
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuWrongAnswer
        expr: gpu:hip_finding:active{rule="wrong_answer"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} computed a wrong answer twice.'
          runbook_url: docs/runbook.md#hipgpuwronganswer
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuMismatch
        expr: gpu:hip_finding:active{rule="mismatch"}
        for: 2m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} gave one wrong answer, which did not repeat.'
          runbook_url: docs/runbook.md#hipgpumismatch
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipProbeInconclusive
        expr: gpu:hip_finding:active{rule="inconclusive"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}Every unit of GPU {{ $labels.gpu }} on {{ $labels.instance }} gives the same wrong answer. Suspect the software.'
          runbook_url: docs/runbook.md#hipprobeinconclusive
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuHung
        expr: gpu:hip_finding:active{rule=~"hang|stuck_probe"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} does not finish its probe.'
          runbook_url: docs/runbook.md#hipgpuhung
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuProbeCrashing
        expr: gpu:hip_finding:active{rule="crash"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}Probes keep crashing on GPU {{ $labels.gpu }} on {{ $labels.instance }}.'
          runbook_url: docs/runbook.md#hipgpuprobecrashing
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuUnresponsive
        expr: gpu:hip_finding:active{rule="unresponsive"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}Probes beside a tenant keep timing out on GPU {{ $labels.gpu }} on {{ $labels.instance }}.'
          runbook_url: docs/runbook.md#hipgpuunresponsive
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuSlowUnit
        expr: gpu:hip_finding:active{rule="slow_unit"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}One compute unit of GPU {{ $labels.gpu }} on {{ $labels.instance }} is far slower than the rest.'
          runbook_url: docs/runbook.md#hipgpuslowunit
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuOverheated
        expr: gpu:hip_finding:active{rule="overheated"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} is at its critical temperature.'
          runbook_url: docs/runbook.md#hipgpuoverheated
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuSlowed
        expr: gpu:hip_finding:active{rule="slowed"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} is busy, and held far below its clock.'
          runbook_url: docs/runbook.md#hipgpuslowed
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuSensorsLost
        expr: gpu:hip_finding:active{rule="sensors_lost"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}Sensors of GPU {{ $labels.gpu }} on {{ $labels.instance }} have stopped answering.'
          runbook_url: docs/runbook.md#hipgpusensorslost
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuAwaitingProof
        expr: gpu:hip_finding:active{rule="awaiting_proof"}
        for: 60m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has had its repair, and has passed no probe for an hour since.'
          runbook_url: docs/runbook.md#hipgpuawaitingproof
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuStateUnreadable
        expr: gpu:hip_finding:active{rule="state_unreadable"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}The faults on record for GPU {{ $labels.gpu }} on {{ $labels.instance }} cannot be read.'
          runbook_url: docs/runbook.md#hipgpustateunreadable
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuCannotStart
        expr: gpu:hip_finding:active{rule="cannot_start"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}No job can start on GPU {{ $labels.gpu }} on {{ $labels.instance }}.'
          runbook_url: docs/runbook.md#hipgpucannotstart
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuLinkErrors
        expr: gpu:hip_finding:active{rule="link_errors"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}A link of GPU {{ $labels.gpu }} on {{ $labels.instance }} has many errors, or keeps dropping.'
          runbook_url: docs/runbook.md#hipgpulinkerrors
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuCorrectedErrors
        expr: gpu:hip_finding:active{rule="corrected_errors"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} has a storm of corrected errors.'
          runbook_url: docs/runbook.md#hipgpucorrectederrors
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuDriverErrors
        expr: gpu:hip_finding:active{rule="driver_errors"}
        for: 5m
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}The driver keeps logging errors of GPU {{ $labels.gpu }} on {{ $labels.instance }}.'
          runbook_url: docs/runbook.md#hipgpudrivererrors
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuRecurringFault
        expr: gpu:hip_finding:active{rule="recurring"}
        labels:
          severity: '{{ $labels.severity }}'
        annotations:
          summary: '{{ if $labels.drill }}DRILL: {{ end }}GPU {{ $labels.gpu }} on {{ $labels.instance }} keeps failing and recovering.'
          runbook_url: docs/runbook.md#hipgpurecurringfault
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipNodeShortOfGpus
        expr: |-
          hip_gpus_expected - hip_gpus_detected > 0
            unless on (instance) gpu:hip_finding:active{rule=~"missing|driver_not_bound|driver_fault"}
            unless on (instance) (
              hip_gpus_on_bus >= hip_gpus_expected and on (instance) gpu:hip_finding:active{rule="telemetry_lost"}
            )
            unless on (instance) (
              hip_gpu_paused == 1 unless on (instance) ALERTS{alertname="HipNodeShortOfGpus", alertstate="firing"}
            )
        for: 5m
        labels:
          severity: drain
        annotations:
          summary: '{{ $labels.instance }} lacks {{ $value }} of its GPUs.'
          runbook_url: docs/runbook.md#hipnodeshortofgpus

      - record: instance:hip_failing:active
        expr: |-
          group by (instance) (
            ALERTS{alertname=~"Hip.+", alertstate="firing", severity=~"page|drain", instance!="", drill=""}
            or gpu:hip_finding:active{rule="inconclusive"}
          )

      - alert: HipManyNodesFailing
        expr: |-
          count(instance:hip_failing:active unless last_over_time(instance:hip_failing:active[15m] offset 1h))
            >= clamp_min(0.02 * count(group by (instance) (hip_exporter_build_info)), 3)
          or
          count(instance:hip_failing:active)
            >= clamp_min(0.1 * count(group by (instance) (hip_exporter_build_info)), 3)
        labels:
          severity: page
        annotations:
          summary: '{{ $value }} nodes are failing at once. Suspect a rollout or the exporter before the hardware.'
          runbook_url: docs/runbook.md#hipmanynodesfailing

      - alert: HipProbeCannotRun
        expr: |-
          max without (gpu_partition) (hip_probe_blocked{gpu!="cpu", reason=~"no_runtime|no_permission|unsupported"})
            unless on (instance, gpu) gpu:hip_finding:active{rule=~"fabric_down|driver_fault"}
            unless on (instance, gpu) hip_gpu_paused == 1
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: 'GPU {{ $labels.gpu }} on {{ $labels.instance }} cannot be probed: {{ $labels.reason }}.'
          runbook_url: docs/runbook.md#hipprobecannotrun
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipCpuDeviceFault
        expr: |-
          hip_gpu_health_finding{gpu="cpu", drill="", rule!="telemetry_lost"}
            unless on (instance, gpu) hip_gpu_paused == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} has no GPU, and its CPU fails the checks: {{ $labels.rule }}.'
          runbook_url: docs/runbook.md#hipcpudevicefault

      - record: serial:hip_failed:info
        expr: |-
          group by (instance, serial) (
            gpu:hip_serial:info and on (instance, gpu)
              gpu:hip_finding:failed{drill="", rule!~"missing|driver_not_bound|fabric_down"}
          )

  - name: hip-exporter.exporter
    rules:
      - record: instance:hip_exporter:down
        expr: |-
          up{job="hip-exporter"} == 0
            unless on (instance) min by (instance) (last_over_time(hip_gpu_paused[1h])) == 1

      - alert: HipExporterDown
        expr: instance:hip_exporter:down
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The exporter on {{ $labels.instance }} does not answer.
          runbook_url: docs/runbook.md#hipexporterdown

      - alert: HipManyExportersDown
        expr: count(instance:hip_exporter:down) >= clamp_min(0.25 * count(up{job="hip-exporter"}), 3)
        for: 10m
        labels:
          severity: page
        annotations:
          summary: '{{ $value }} exporters do not answer. Suspect a rollout, a certificate or the network.'
          runbook_url: docs/runbook.md#hipmanyexportersdown

      - alert: HipExporterNotScraped
        expr: absent(up{job="hip-exporter"})
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Prometheus has no target in the job hip-exporter.
          runbook_url: docs/runbook.md#hipexporternotscraped

      - alert: HipExporterReloadFailed
        expr: hip_exporter_config_last_reload_successful == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The exporter on {{ $labels.instance }} refused its new settings, and runs on the old ones.
          runbook_url: docs/runbook.md#hipexporterreloadfailed

      - alert: HipExporterStateAtRisk
        expr: hip_exporter_state_last_write_successful == 0 or hip_exporter_state_files_set_aside > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The exporter on {{ $labels.instance }} cannot write its state, or could not read it.
          runbook_url: docs/runbook.md#hipexporterstateatrisk

      - alert: HipAttributionDown
        expr: hip_exporter_attribution_up == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} cannot tell from {{ $labels.source }} who holds its GPUs, so they count as busy.'
          runbook_url: docs/runbook.md#hipattributiondown

      - alert: HipWithdrawalDown
        expr: hip_exporter_withdrawal_up == 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} cannot take a failed GPU out of scheduling through {{ $labels.method }}.'
          runbook_url: docs/runbook.md#hipwithdrawaldown

      - alert: HipGpuNotWithdrawn
        expr: hip_gpu_withdrawal_held{reason=~"undelivered|software_suspected|max_share"}
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: 'GPU {{ $labels.gpu }} on {{ $labels.instance }} has failed, and may still get new Pods: {{ $labels.reason }}.'
          runbook_url: docs/runbook.md#hipgpunotwithdrawn
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

  - name: hip-exporter.trends
    interval: 2m
    rules:
      - record: gpu:hip_bad_pages:sum
        expr: sum without (state) (hip_gpu_bad_pages) or sum without (cause) (hip_gpu_remapped_rows)

      - alert: HipGpuBadPagesGrowing
        expr: |-
          last_over_time(gpu:hip_bad_pages:sum[15m])
            - (max_over_time(gpu:hip_bad_pages:sum[15m] offset 1d) or max_over_time(gpu:hip_bad_pages:sum[15m] offset 1h))
            > 0
          unless on (instance, gpu) last_over_time(hip_gpu_paused[15m]) == 1
        labels:
          severity: ticket
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has {{ $value }} more bad pages or remapped rows.
          runbook_url: docs/runbook.md#hipgpubadpagesgrowing
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuFailedElsewhere
        expr: |-
          (gpu:hip_serial:info and on (instance, gpu) hip_gpu_up == 1)
            and on (serial) last_over_time(serial:hip_failed:info[30d])
            unless on (instance, serial) last_over_time(serial:hip_failed:info[30d])
            unless on (serial) count by (serial) (
              group by (instance, serial) (gpu:hip_serial:info and on (instance, gpu) hip_gpu_up == 1)
            ) > 1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is a card that failed on {{ with printf "last_over_time(serial:hip_failed:info{serial=%q}[30d])" $labels.serial | query }}{{ . | first | label "instance" }}{{ end }}.
          runbook_url: docs/runbook.md#hipgpufailedelsewhere
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - alert: HipGpuNotProved
        expr: |-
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
        labels:
          severity: ticket
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has passed no probe for a week.
          runbook_url: docs/runbook.md#hipgpunotproved
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

      - record: gpu:hip_probe_rate:fresh
        expr: |-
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

      - record: model:hip_probe_rate:median
        expr: |-
          quantile by (model, profile, memory_partition, test) (0.5, gpu:hip_probe_rate:fresh)
          and count by (model, profile, memory_partition, test) (
            group without (gpu_partition) (gpu:hip_probe_rate:fresh)
          ) >= 5

      - alert: HipGpuStraggler
        expr: |-
          min without (gpu_partition) (
            gpu:hip_probe_rate:fresh / on (model, profile, memory_partition, test) group_left model:hip_probe_rate:median
          ) <= 0.85
          unless on (instance, gpu) hip_gpu_paused == 1
        for: 90m
        labels:
          severity: ticket
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} reaches {{ $value | humanizePercentage }} of its peers' {{ $labels.test }} rate.
          runbook_url: docs/runbook.md#hipgpustraggler
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

  - name: hip-exporter.jobs
    interval: 2m
    rules:
      - record: gpu:hip_workload:info
        expr: |-
          group without (gpu_partition, job_id, account, namespace, pod, container) (
            label_replace(hip_gpu_slurm_job_info, "workload", "job $1", "job_id", "(.+)")
            or label_replace(
              label_join(hip_gpu_pod_info, "workload", "/", "namespace", "pod"),
              "workload", "$1", "workload", "(.+?)-[0-9]{1,5}(-[b-df-hj-np-tv-xz24-9]{5})?")
          )
          * on (instance, gpu) group_left (model) topk by (instance, gpu) (1, hip_gpu_info)

      - record: gpu:hip_workload_waiting:info
        expr: gpu:hip_workload:info and on (instance, gpu) (hip_gpu_waiting == 1 and avg_over_time(hip_gpu_waiting[5m]) >= 0.9)

      - record: workload:hip_stalled_gpus:count
        expr: |-
          count by (cluster, workload) (gpu:hip_workload_waiting:info)
            > count by (cluster, workload) (gpu:hip_workload:info) / 2
          or
          count by (cluster, workload) (gpu:hip_workload_waiting:info)
            == count by (cluster, workload) (gpu:hip_workload:info) / 2
            and on (cluster, workload) (gpu:hip_workload:info and on (instance, gpu) hip_gpu_busy_ratio < 0.1)

      - record: gpu:hip_workload_differs:info
        expr: |-
          gpu:hip_workload:info and on (cluster, workload) workload:hip_stalled_gpus:count
            unless on (instance, gpu) avg_over_time(hip_gpu_waiting[5m]) >= 0.5

      - alert: HipJobStalled
        expr: |-
          workload:hip_stalled_gpus:count
            and on (cluster, workload) count by (cluster, workload) (gpu:hip_workload:info) > 1
          unless on (cluster, workload) (
            gpu:hip_workload_differs:info and on (instance, gpu) (
              avg_over_time(hip_gpu_host_working[3m]) >= 0.5 unless count_over_time(hip_gpu_host_working[1h:1m]) >= 55
            )
          )
        for: 2m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.workload }} has stalled, with {{ $value }} GPUs waiting. {{ with printf "gpu:hip_workload_differs:info{cluster=%q, workload=%q}" $labels.cluster $labels.workload | query -}} These differ:{{ range $place, $one := sortByLabel "instance" . }}{{ if lt $place 8 }} {{ label "instance" $one }} {{ label "gpu" $one }};{{ end }}{{ end }} {{ len . }} in all. {{- else }}None that reports differs.{{ end }}'
          runbook_url: docs/runbook.md#hipjobstalled

      - record: gpu:hip_workload_clock_hertz:avg10m
        expr: |-
          gpu:hip_workload:info
            * on (instance, gpu) group_left avg_over_time(hip_gpu_clock_hertz{domain="core"}[10m])
            and on (instance, gpu) avg_over_time(hip_gpu_busy_ratio[10m]) >= 0.9

      - record: gpu:hip_workload_clock:ratio
        expr: |-
          gpu:hip_workload_clock_hertz:avg10m / on (cluster, workload, model) group_left () (
            quantile by (cluster, workload, model) (0.5, gpu:hip_workload_clock_hertz:avg10m)
            and count by (cluster, workload, model) (gpu:hip_workload_clock_hertz:avg10m) >= 5
          )

      - record: gpu:hip_workload_power:ratio
        expr: |-
          (
            gpu:hip_workload:info * on (instance, gpu) group_left max_over_time(hip_gpu_power_watts[10m])
            and gpu:hip_workload_clock:ratio
          )
          / on (cluster, workload, model) group_left quantile by (cluster, workload, model) (
            0.5, gpu:hip_workload:info * on (instance, gpu) group_left hip_gpu_power_cap_watts
          )

      - record: gpu:hip_workload_tensor_hertz:avg10m
        expr: |-
          gpu:hip_workload_clock_hertz:avg10m
            * on (instance, gpu) group_left avg_over_time(hip_gpu_activity_ratio{resource="tensor"}[10m])

      - alert: HipGpuJobStraggler
        expr: |-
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
        labels:
          severity: ticket
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the clock of its peers in {{ $labels.workload }}.
          runbook_url: docs/runbook.md#hipgpujobstraggler
          serial: '{{ with printf "gpu:hip_serial:info{instance=%q, gpu=%q}" $labels.instance $labels.gpu | query }}{{ . | first | label "serial" }}{{ end }}'

  - name: hip-exporter.week
    interval: 1m
    rules:
      - record: gpu:hip_outage:info
        expr: |-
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
        expr: count by (cluster, serial) (gpu:hip_serial:info and on (instance, gpu) gpu:hip_outage:info{rule!="exporter_down"})

      - record: rule:hip_outage:count
        expr: count by (cluster, rule) (gpu:hip_outage:info)

      - record: cluster:hip_gpus:count
        expr: count by (cluster) (gpu:hip_outage:info or on (instance, gpu) hip_gpu_up{gpu!="cpu"})

      - record: cluster:hip_availability:ratio
        expr: 1 - (sum by (cluster) (rule:hip_outage:count) or 0 * cluster:hip_gpus:count) / cluster:hip_gpus:count

      - record: owner:hip_gpus_allocated:count
        expr: |-
          count by (cluster, namespace, account) (
            group by (cluster, instance, gpu, namespace, account) (
              hip_gpu_pod_info or label_replace(hip_gpu_slurm_job_info, "account", "unknown", "account", "")
            )
          )

      - record: owner:hip_gpus_idle:count
        expr: |-
          count by (cluster, namespace, account) (
            group by (cluster, instance, gpu, namespace, account) (
              hip_gpu_pod_info or label_replace(hip_gpu_slurm_job_info, "account", "unknown", "account", "")
            )
            and on (instance, gpu) hip_gpu_busy_ratio < 0.1
          )

      - record: model:hip_versions:count
        expr: |-
          count by (cluster, model, driver_version, vbios_version) (
            topk by (instance, gpu) (1, hip_gpu_version_info{gpu!="cpu"})
              * on (instance, gpu) group_left (model) topk by (instance, gpu) (1, hip_gpu_info)
          )
