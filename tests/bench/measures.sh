# shellcheck shell=bash
# One function for each measurement. Each starts a server on core 0, runs a client on core 1, and
# prints one number. $bin is the folder of adverb's programs, and $PEER_UCX where UCX is installed.

: "${bin:?}" "${seconds:=1}" "${client_core:=1}" "${PEER_UCX:=/usr}"
export UCX_NET_DEVICES=lo UCX_LOG_LEVEL=error

# serve COMMAND... starts a server for the rest of this subshell. Its output goes to $from_server.
serve() {
  exec {from_server}< <(exec timeout 300 taskset -c 0 "$@")
  server=$!
  trap 'kill "$server" 2>/dev/null || true; wait "$server" || true' EXIT
}

client() { timeout "${patience:-120}" taskset -c "$client_core" "$@"; }

# told prints the last word of the server's next line.
told() {
  local line
  read -r -u "$from_server" line
  echo "${line##* }"
}

free_port() {
  local port=$((20000 + RANDOM % 10000))
  while [[ $(ss -Htan "sport = $port") ]]; do port=$((port + 1)); done
  echo "$port"
}

await_port() { until [[ $(ss -Htln "sport = $1") ]]; do sleep 0.02; done; }

declare -A ip_of=([rxe]=10.77.0.1 [siw]=10.78.0.1)

address_for() {
  case $1 in
    shm) echo "shm://bench-$BASHPID" ;;
    tcp) echo tcp://127.0.0.1:0 ;;
    rxe) echo "rdma://${ip_of[$1]}:0" ;;
  esac
}

# adverb_perf TRANSPORT WAIT FIELD ARG...
adverb_perf() (
  serve "$bin/adverb-perf" serve "$(address_for "$1")" --wait "${server_wait:-$2}"
  client "$bin/adverb-perf" run "$(told)" --wait "$2" --seconds "$seconds" --json "${@:4}" | jq "$3"
)

# over_slow_link tcp|rxe ARG... prints adverb-perf's MiB/s over 100 MiB/s and a round trip of 20 ms.
over_slow_link() (
  local address link
  if [[ $1 == rxe ]]; then
    [[ ${ADVERB_TEST_VM:-} == 1 ]] || return 1
    trap 'for link in roce0 roce1; do tc qdisc del dev "$link" root; done' EXIT
    for link in roce0 roce1; do
      tc qdisc replace dev "$link" root netem delay 10ms rate $((100 << 23))bit limit 100000
    done
    seconds=20 adverb_perf rxe sleep .mib_per_s --from 10.77.0.2 "${@:2}"
  else
    serve "$bin/adverb-perf" serve "$(address_for tcp)"
    address=$(told)
    (
      serve "$bin/adverb-bench-slow-link" "${address##*:}" 100 20
      client "$bin/adverb-perf" run "$(told)" --seconds 20 --json "${@:2}" | jq .mib_per_s
    )
  fi
)

# over_shaped_rails RXE SIW prints the KiB/s that adverb-transfer pulls in the VM, where Soft-RoCE and
# Soft-iWARP are each limited to so many MiB/s. A rail of 0 is left out.
over_shaped_rails() (
  [[ ${ADVERB_TEST_VM:-} == 1 ]] || return 1
  local addresses=() sources=() each line
  (($1 == 0)) || addresses+=(rdma://10.77.0.1:0) sources+=(--from 10.77.0.2)
  (($2 == 0)) || addresses+=(rdma://10.78.0.1:0) sources+=(--from 10.78.0.1)
  trap 'for each in roce0 roce1 lo; do tc qdisc del dev "$each" root; done' EXIT
  for each in "roce0 $1" "roce1 $1" "lo $2"; do
    tc qdisc replace dev "${each% *}" root netem rate $((${each#* } << 23))bit limit 100000
  done
  (
    serve "$bin/adverb-transfer" serve "${addresses[@]}" --pages 1024 --page-size 16KiB
    read -r -u "$from_server" _ _ line _
    client "$bin/adverb-transfer" pull "$line" "${sources[@]}" --seconds 8 |
      awk '$3 == "verified" { print $5 * 1024 }'
  )
)

page_cost() { client "$bin/adverb-bench-page-cost" "$@"; }

# beside_bulk TRANSPORT requests|replies|writes same|second prints small calls' p99 in microseconds.
beside_bulk() (
  serve "$bin/adverb-bench-beside-bulk" serve "$(address_for "$1")"
  client "$bin/adverb-bench-beside-bulk" run "$(told)" "$2" "$3" 2
)

# timer_lateness WORK, while the NIC shim delays each slow verb by 50 ms. Real-time priority, which
# the library's threads don't inherit, stands in for a core of the reactor's own.
timer_lateness() {
  chrt --reset-on-fork --fifo 1 env \
    LD_PRELOAD="$bin/libadverb-nic-shim.so" ADVERB_SHIM=delay=50000 \
    "$bin/adverb-bench-timer-lateness" 10.77.0.1 "$1"
}

# lending TRANSPORT nothing|region|unregistered CALLS
lending() (
  serve "$bin/adverb-bench-lending" serve "$(address_for "$1")"
  client "$bin/adverb-bench-lending" run "$(told)" "$2" "$3"
)

# faults_per_call TRANSPORT SIZE prints the page faults of both processes for each call of rpc_rate.
# It counts them in the third of four seconds, when both have long had their memory.
faults_per_call() (
  serve "$bin/adverb-perf" serve "$(address_for "$1")"
  local from_client stats before after
  exec {from_client}< <(exec timeout 120 taskset -c "$client_core" \
    "$bin/adverb-perf" run "$(told)" --test rpc_rate --size "$2" --seconds 4 --json)
  sleep 2
  stats=("/proc/$(pgrep -P "$!")/stat" "/proc/$(pgrep -P "$server")/stat")
  faults() { awk '{ sum += $10 + $12 } END { print sum }' "${stats[@]}"; }
  before=$(faults)
  sleep 1
  after=$(faults)
  jq "$((after - before)) / .ops_per_s" <&"$from_client"
)

# ucx TRANSPORT tag_lat|tag_bw|ucp_get SIZE COUNT prints the median in ns, or messages a second.
# Its server takes no address, so both ends run in a network namespace that has only loopback.
ucx() {
  local transports=posix,cma,self
  [[ $1 == shm ]] || transports=tcp,self
  UCX_TLS=$transports isolated ucx_pair "${@:2}"
}

# ucx_rate TRANSPORT SIZE sends for about half a second, by a guess at the time that a message takes.
ucx_rate() {
  local ns=$((100 + $2 / 8 + ($2 < 1024 ? $2 : 1024) / 2))
  [[ $1 == shm ]] || ns=$((4000 + $2 / 3))
  ucx "$1" tag_bw "$2" $((500000000 / ns))
}

ucx_version() {
  local origin=Debian
  [[ ! -d $PEER_UCX/conda-meta ]] || origin=conda-forge
  echo "UCX $("$PEER_UCX/bin/ucx_info" -v | awk 'NR == 1 { print $NF }'), from $origin"
}

ucx_pair() (
  serve "$PEER_UCX/bin/ucx_perftest" -c 0 2>/dev/null
  await_port 13337
  client "$PEER_UCX/bin/ucx_perftest" 127.0.0.1 -c "$client_core" -t "$1" -s "$2" -n "$3" -w "$(($3 / 10))" -f -v 2>/dev/null |
    awk -F, -v test="$1" 'END { print test == "tag_lat" ? $2 * 1000 : $8 }'
)

isolated() {
  # shellcheck disable=SC2016
  bin=$bin unshare --map-root-user --net --mount bash -c \
    'mount -t sysfs sysfs /sys && ip link set lo up && . "$0" && "$@"' "${BASH_SOURCE[0]}" "$@"
}

# perftest PROGRAM ARG... runs in the VM only. It prints the median in ns, or messages a second.
perftest() (
  local port
  port=$(free_port)
  serve "$@" -d rxe0 -x 1 -s 64 -F -p "$port" 2>/dev/null
  await_port "$port"
  client "$@" -d rxe0 -x 1 -s 64 -F -p "$port" 10.77.0.1 2>/dev/null |
    awk -v program="$1" '$1 == 64 { print $5 * (program ~ /_lat/ ? 1e3 : 1e6) }'
)

# perftest 4.5 waits for both of its queues' events on one channel, and hangs if they come in the
# order that it does not expect. So this runs it briefly, and again until a run ends.
sleeping_send_lat() {
  local attempt
  for ((attempt = 0; attempt < 20; attempt++)); do
    patience=5 perftest ib_send_lat -e -n 100 | grep . && return
  done
  return 1
}

redis_benchmark() {
  client redis-benchmark -h 127.0.0.1 -p "$1" -t set,get -d 64 -r 100000 -c 50 -P 16 -n 600000 --csv 2>/dev/null |
    awk -F'"' -v command="$2" '$2 == command { print $4 }'
}

# redis GET|SET
redis() (
  local port
  port=$(free_port)
  serve redis-server --bind 127.0.0.1 --port "$port" --save '' --appendonly no --loglevel warning
  await_port "$port"
  redis_benchmark "$port" "$1"
)

# adverb_resp GET|SET
adverb_resp() (
  serve "$bin/adverb-kv" serve "$(address_for shm)" --resp 127.0.0.1:0
  told >/dev/null
  local address
  address=$(told)
  redis_benchmark "${address##*:}" "$1"
)

adverb_kv() (
  serve "$bin/adverb-kv" serve "$(address_for shm)"
  client "$bin/adverb-kv" bench "$(told)" --seconds "$seconds" | awk '$1 == "GET" { print $2 }'
)

# instructions OPERATION IN_FLIGHT prints how many one operation takes. await_cost.cpp,
# message_cost.cpp and page_cost.cpp name the operations.
instructions() {
  local program=await few=32000 count
  [[ $1 != *-message && $1 != *-call ]] || program=message few=6400
  [[ $1 != *-page ]] || program=page
  for count in "$few" $((3 * few)); do
    valgrind --tool=callgrind --callgrind-out-file=/dev/null '--toggle-collect=*::uncounted::*' --collect-atstart=yes \
      "$bin/adverb-bench-$program-cost" "$1" "$2" "$count" 2>&1 || echo failed
  done | awk -v more=$((2 * few)) \
    '/^failed/ { exit 1 } /Collected/ { count[n++] = $NF } END { if (n == 2) print (count[1] - count[0]) / more; else exit 1 }'
}

# peak_memory SECONDS prints the most KiB that a server had resident, over calls for that long.
peak_memory() (
  serve "$bin/adverb-perf" serve "$(address_for shm)"
  client "$bin/adverb-perf" run "$(told)" --test rpc_rate --size 64 --seconds "$1" >/dev/null
  awk '$1 == "VmHWM:" { print $2 }' "/proc/$(pgrep -P "$server")/status"
)
