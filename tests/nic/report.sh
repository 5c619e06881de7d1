# shellcheck shell=bash disable=SC2154
# Part of tests/nic/run: runs the checks, and writes the report.

passed=0 failed=0 not_run=0
# The processes that are under way, by name.
declare -A children=()
touch "$work"/{results,failures,perf}

# record passed|FAILED|'not run' NAME REMARK
record() {
  case $1 in
    passed) passed=$((passed + 1)) ;;
    FAILED) failed=$((failed + 1)) ;;
    *) not_run=$((not_run + 1)) ;;
  esac
  printf '%-8s %-40s %s\n' "$@" | tee -a "$work/results"
}

# record_failure NAME REMARK OUTPUT_FILE
record_failure() {
  record FAILED "$1" "$2"
  { echo "--- $1: $2" && tail -n 300 "$3" && echo; } >>"$work/failures"
}

is_wanted() { [[ $1 =~ $only ]]; }

# check NAME SECONDS PROOF COMMAND... runs a command that is wanted. It passes if it ends in time
# with status 0, and a line of its output matches PROOF. The output stays in $work/output.
check() {
  local name=$1 limit=$2 proof=$3 started=$SECONDS status=0
  shift 3
  is_wanted "$name" || return 0
  echo "\$ $*" >"$work/output"
  # In the background, so that a signal is handled at once.
  timeout --kill-after=10 "$limit" "$@" >>"$work/output" 2>&1 </dev/null &
  children[check]=$!
  wait "$!" || status=$?
  unset 'children[check]'
  if ((status == 77)); then
    record_failure "$name" "it skipped cases, so they are untested" "$work/output"
  elif ((status == 124)); then
    record_failure "$name" "it did not end in $limit s" "$work/output"
  elif ((status != 0)); then
    record_failure "$name" "exit status $status" "$work/output"
  elif ! grep -Eq -- "$proof" < <(tail -n +2 "$work/output"); then
    record_failure "$name" "it ran, but its output lacks '$proof'" "$work/output"
  else
    record passed "$name" "$((SECONDS - started)) s"
  fi
}

stop_children() {
  local name
  for name in "${!children[@]}"; do
    kill "${children[$name]}" 2>/dev/null || true
    wait "${children[$name]}" || true
    unset "children[$name]"
  done
}

section() { printf '\n== %s\n\n' "$1"; }

# show COMMAND... is a section with a command's output, whether or not it works.
show() {
  section "${*##*/}"
  timeout 60 "$@" 2>&1 || echo "(exit status $?)"
}

describe_host() {
  section Host
  echo "command:   $command_line"
  echo "date:      $(date --utc '+%F %T UTC')"
  echo "commit:    $(git -C "$here" describe --always --dirty --abbrev=12 2>/dev/null || echo unknown)"
  echo "kernel:    $(uname -srvm)"
  echo "system:    $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release 2>/dev/null)"
  echo "CPUs:      $(nproc), $(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)"
  # The library's version is 1.ABI.RELEASE.PATCH.
  echo "rdma-core: $(pkg-config --modversion libibverbs 2>/dev/null | cut -d. -f3- || echo unknown)"
  echo "user:      $(id -u)"
  local name
  for name in ADVERB_DEVICES ADVERB_GID ADVERB_TRANSPORTS; do echo "$name=${!name-(not set)}"; done
  env | grep -E '^(ADVERB_|LD_PRELOAD=|MLX[45]_|RDMAV_)' |
    grep -Ev '^ADVERB_(DEVICES|GID|TRANSPORTS)=' || true
  section Limits
  ulimit -a
  show "$bin/adverb-info"
  show ibv_devinfo -v
  show rdma link
}

# Fails unless something passed, and nothing failed.
write_report() {
  ((passed + failed)) || record FAILED test-nic "no check ran${only:+, with --only $only}"
  local verdict=PASSED
  ((failed == 0)) || verdict=FAILED
  verdict="$verdict: $passed passed, $failed failed, $not_run not run"
  {
    echo "adverb test-nic $verdict"
    section Results && cat "$work/results"
    [[ ! -s $work/failures ]] || { section 'Output of the failures' && cat "$work/failures"; }
    [[ ! -s $work/perf ]] || { section adverb-perf && cat "$work/perf"; }
    cat "$work/host"
  } >"$report"
  printf '\n%s\nThe report is %s\n' "$verdict" "$report"
  ((failed == 0))
}
