# shellcheck shell=bash disable=SC2154,SC2034
# Part of tests/nic/run: the samples' servers, and the checks that talk to them.

samples=(echo operations rendezvous perf)
perf_tests=({send,write,read,channel,rpc}_{lat,rate})
# NAME=VALUE words for both ends.
sample_environment=()

if [[ ${ADVERB_TEST_VM:-} == 1 ]]; then
  # The guest is emulated, and a process that spins there keeps its peer from running.
  perf_wait=(--wait sleep) perf_seconds=0.05 rounds=20 tensors=(--count 2 --size 1M)
else
  perf_wait=() perf_seconds=1 rounds=1000 tensors=(--count 16 --size 1M)
fi

bracketed() { if [[ $1 == *:* && $1 != \[* ]]; then echo "[$1]"; else echo "$1"; fi; }

# start_server NAME SAMPLE ADDRESS SECONDS sets `listening` to its address, or records a failure.
start_server() {
  local name=$1 sample=$2 options=() log=$work/${1//\//-}.log line='' tries
  [[ $sample != perf ]] || options=("${perf_wait[@]}")
  [[ $sample != rendezvous ]] || options=("${tensors[@]}")
  : >"$log"
  # Without --foreground, timeout passes a signal on twice, and a second one kills a server.
  timeout --foreground --kill-after=10 "$4" env "${sample_environment[@]}" \
    "$bin/adverb-$sample" serve "$3" "${options[@]}" >>"$log" 2>&1 </dev/null &
  children["$name"]=$!
  for ((tries = 0; tries < 600; tries++)); do
    while read -r line && [[ $line != 'listening on '* ]]; do :; done <"$log"
    if [[ $line == 'listening on '* ]]; then
      listening=${line#listening on }
      return
    fi
    kill -0 "${children[$name]}" 2>/dev/null || break
    sleep 0.1
  done
  kill "${children[$name]}" 2>/dev/null || true
  unset "children[$name]"
  record_failure "$name" "it did not listen on $3" "$log"
  return 1
}

# stop_server NAME records a failure unless it ends well, and keeps its log if anything has failed.
stop_server() {
  local log=$work/${1//\//-}.log status=0
  kill "${children[$1]}" 2>/dev/null || true
  wait "${children[$1]}" || status=$?
  unset "children[$1]"
  if ((status != 0)); then
    record_failure "$1" "exit status $status" "$log"
  elif ((failed > 0 && $(wc -l <"$log") > 1)); then
    { echo "--- $1: its log" && tail -n 100 "$log" && echo; } >>"$work/failures"
  fi
}

# checks_of SAMPLE prints the names of its checks.
checks_of() {
  case $1 in
    echo) echo echo.{0,64,1M} ;;
    perf)
      local test
      for test in "${perf_tests[@]}"; do echo "perf.$test".{64,256k}; done
      ;;
    *) echo "$1" ;;
  esac
}

# has_wanted_checks PREFIX SAMPLE
has_wanted_checks() {
  local name
  for name in $(checks_of "$2"); do ! is_wanted "$1/$name" || return 0; done
  return 1
}

# check_sample PREFIX SAMPLE ADDRESS DEVICES runs its checks against a server. They require RDMA,
# and where the sample names its device, one that matches DEVICES.
check_sample() {
  local sample=$2 address=$3 devices=$4 name size depth
  local run=(env "${sample_environment[@]}" "$bin/adverb-$sample") source=(${from:+--from "$from"})
  for name in $(checks_of "$sample"); do
    name=$1/$name size=${name##*.}
    is_wanted "$name" || continue
    case $sample in
      echo)
        check "$name" 120 "transport rdma, device ($devices)\$" "${run[@]}" send "$address" \
          --size "$size" --count $((rounds / 10)) "${source[@]}"
        ;;
      operations)
        check "$name" 120 "on device ($devices):" "${run[@]}" run "$address" --count "$rounds"
        ;;
      rendezvous) check "$name" 120 'over rdma,' "${run[@]}" receive "$address" "${tensors[@]}" ;;
      perf)
        local test=${name##*/perf.}
        # Deep queues of large messages would not fit the usual 8 MiB of locked memory.
        depth=()
        [[ $size == 64 || $test != *_rate.* || $test == channel_* ]] || depth=(--depth 8)
        check "$name" 120 '^[a-z_]+ +rdma ' "${run[@]}" run "$address" --test "${test%.*}" \
          --size "$size" --seconds "$perf_seconds" "${depth[@]}" "${perf_wait[@]}" "${source[@]}"
        keep_perf_rows "$1"
        ;;
    esac
  done
}

keep_perf_rows() {
  [[ -s $work/perf ]] || awk '$1 == "test" { printf "%-28s%s\n", "way", $0 }' "$work/output" >"$work/perf"
  awk -v way="$1" '$1 ~ /^[a-z]+_(lat|rate)$/ { printf "%-28s%s\n", way, $0 }' "$work/output" >>"$work/perf"
}
