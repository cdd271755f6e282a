# shellcheck shell=bash
# shellcheck disable=SC2034  # the wrappers use the levels
# Sourced by the wrappers. Slurm drains a node on any non-zero exit of a prolog or an epilog, so they do
# not `set -e`: trouble of their own is logged, and the job goes on.

# Override these in site.bash, beside this file. Slurm gives its scripts no PATH.
PATH=/opt/hip-exporter/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
JOB_DIRECTORY=/run/hip-exporter-jobs
PROLOG_LEVEL=quick
EPILOG_LEVEL=standard
FLAGS=()
GPU_FILES=()
TIME_LIMIT=150s
MAX_DRAINED_PERCENT=20
DRAIN_SPREAD_SECONDS=5
AUTO_RESUME=no
site=$(dirname "${BASH_SOURCE[0]}")/site.bash
# shellcheck source=/dev/null
[[ ! -e $site ]] || source "$site"
export PATH
# For a health check that is run by hand, or by another program.
: "${SLURMD_NODENAME:=${HOSTNAME%%.*}}"

# Slurm keeps a script's output only when it fails.
log() {
  echo "$*" >&2
  logger --socket-errors=off --tag hip-exporter-slurm <<<"$*"
}

# Print the device file of each GPU in slurmd's list, which is what SLURM_JOB_GPUS counts positions in
# (gres_common_prep_set_env in Slurm's gres_common.c). The Index that slurmd prints is another number.
slurm_gpu_files() {
  local count files
  timeout --kill-after=2s 20s slurmd -G -N "$SLURMD_NODENAME" 2>&1 |
    sed -nE 's/.*Gres Name=gpu .*Count=([0-9]+) .*File=([^ ]+).*/\1 \2/p' |
    while read -r count files; do
      # A MIG instance is one GPU with several files, and the first is its board's.
      if [[ $files == *[[,]* ]]; then scontrol show hostnames "$files"; else echo "$files"; fi | head -n "$count"
    done
}

# The same, asked once in each slurmd's life. Asking again would be slow under AutoDetect, and would give
# other positions than slurmd's own once a GPU has fallen off the bus.
memory_of_gpu_files() { echo "$JOB_DIRECTORY/.slurmd-$(pgrep --oldest --exact slurmd)"; }

remember_gpu_files() {
  rm -f "$JOB_DIRECTORY"/.slurmd-*
  printf '%s\n' "$@" >"$JOB_DIRECTORY/.$$" && mv "$JOB_DIRECTORY/.$$" "$(memory_of_gpu_files)"
}

# Print the device files of this job's GPUs.
job_gpu_files() {
  local position positions
  IFS=, read -ra positions <<<"$SLURM_JOB_GPUS"
  ((${#GPU_FILES[@]})) || mapfile -t GPU_FILES < <(cat "$(memory_of_gpu_files)" 2>/dev/null)
  if ((!${#GPU_FILES[@]})); then
    mapfile -t GPU_FILES < <(slurm_gpu_files)
    # Under PrologFlags=RunInJob, slurmd may see only this job's GPUs. A list that is no longer than the
    # job's is then, or anyway, all the job's, and says nothing of the node's positions.
    if ((${#GPU_FILES[@]} > ${#positions[@]})); then
      remember_gpu_files "${GPU_FILES[@]}"
    elif ((${#GPU_FILES[@]})); then
      positions=("${!GPU_FILES[@]}")
    fi
  fi
  for position in "${positions[@]}"; do
    if [[ $position =~ ^[0-9]+$ && ${GPU_FILES[position]-} ]]; then
      echo "${GPU_FILES[position]}"
    else
      log "job $SLURM_JOB_ID: \`slurmd -G\` lists no GPU $position; set GPU_FILES in $site"
    fi
  done | sort -u
}

# record_job add|remove DEVICE...: each GPU's file lists its jobs, one a line, and goes with the last.
record_job() (
  local action=$1 device file
  shift
  umask 022
  mkdir -p "$JOB_DIRECTORY" && exec 9<"$JOB_DIRECTORY" && flock --wait 10 9 || exit
  for device; do
    file=$JOB_DIRECTORY/${device##*/}
    {
      grep -svxF "$SLURM_JOB_ID" "$file"
      [[ $action == remove ]] || echo "$SLURM_JOB_ID"
    } >"$JOB_DIRECTORY/.next"
    if [[ -s $JOB_DIRECTORY/.next ]]; then mv "$JOB_DIRECTORY/.next" "$file"; else rm -f "$file"; fi
  done
)

# record_sluid add|remove: newer Slurm names a job's cgroup by its SLUID, and this file gives that its job ID.
record_sluid() (
  [[ ${SLURM_JOB_SLUID-} =~ ^[0-9A-Za-z]+$ ]] || exit 0
  umask 022
  file=$JOB_DIRECTORY/.sluid-$SLURM_JOB_SLUID
  if [[ $1 == remove ]]; then rm -f "$file"; else echo "$SLURM_JOB_ID" >"$file"; fi
)

# record_account add|remove: the account that the job is charged to.
record_account() (
  umask 022
  file=$JOB_DIRECTORY/.account-$SLURM_JOB_ID
  if [[ $1 == remove ]]; then
    rm -f "$file"
  elif [[ ${SLURM_JOB_ACCOUNT-} ]]; then
    mkdir -p "$JOB_DIRECTORY" && printf '%s\n' "$SLURM_JOB_ACCOUNT" >"$file"
  fi
)

# Whether we have drained so many nodes that the fault is more likely in software. Two are always allowed.
is_braked() {
  local nodes all ours
  # Nodes that fail at one moment must not all count before any has been drained.
  sleep "$((RANDOM * DRAIN_SPREAD_SECONDS * 1000 / 32768))e-3"
  nodes=$(scontrol --oneliner show nodes | grep -E ' Gres=([^ ]*,)?gpu| Reason=hip-exporter: ')
  all=$(grep -c ^NodeName= <<<"$nodes")
  ours=$(grep -c ' Reason=hip-exporter: ' <<<"$nodes")
  ((ours >= 2 && 100 * ours >= MAX_DRAINED_PERCENT * all)) || return
  log "not draining $SLURMD_NODENAME: hip-exporter has drained $ours of $all GPU nodes; see MAX_DRAINED_PERCENT"
}

# Fails if the brake keeps the node in service. One that is already out of service keeps its reason.
drain() {
  [[ $(scontrol show node "$SLURMD_NODENAME") =~ [[:space:]]State=([^[:space:]]*\+)?(DRAIN|DOWN) ]] && return
  is_braked && return 1
  scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="hip-exporter: ${1//\"/}"
  return 0
}

# Print the node's reason, with its author and time, if it is out of service by our drain.
our_reason() { scontrol show node "$SLURMD_NODENAME" | grep -m1 -E '^ *Reason=hip-exporter: '; }

# resume REASON: only if nobody has drained the node anew since `our_reason` gave that.
resume() {
  [[ $(our_reason) == "$1" ]] && scontrol update NodeName="$SLURMD_NODENAME" State=RESUME &&
    log "resumed $SLURMD_NODENAME, whose GPUs are sound again"
}

# Run a hip-exporter command, and leave its exit status in $status.
# Drain the node and return 1 on a fault, and on nothing else. A fault lasts until its GPU has been proved.
drain_on_fault() {
  local report summary
  report=$(timeout --kill-after=5s "$TIME_LIMIT" hip-exporter "$@" "${FLAGS[@]}")
  status=$?
  ((status)) || return 0
  log "hip-exporter $* exited $status: $report"
  summary=${report%%$'\n'*}
  # A Python that cannot start also exits 1, but it reports nothing.
  [[ $status == 1 && $summary || $status == 2 && $summary =~ \ (awaiting_proof|state_unreadable) ]] || return 0
  drain "$summary" || return 0
  return 1
}

# check_gpus LEVEL DEVICE...
check_gpus() {
  local level=$1
  shift
  [[ $level == none || $# == 0 ]] || drain_on_fault check --level "$level" "${@/#/--gpu=}"
}
