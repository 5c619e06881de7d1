# shellcheck shell=bash disable=SC2154,SC2034
# Part of tests/nic/run: the two ends of a run between hosts. Each sample has a port for rdma:// and
# one for an address without a scheme. On the last port, the client says that it has finished.

ways=(rdma bare)
last_port=$((first_port + ${#ways[@]} * ${#samples[@]}))

# address_of WAY HOST INDEX_OF_SAMPLE
address_of() {
  if [[ $1 == rdma ]]; then
    echo "rdma://$2:$((first_port + $3))"
  else
    echo "$2:$((first_port + ${#samples[@]} + $3))"
  fi
}

# is_possible WAY says so if it is not.
is_possible() {
  local port ip
  [[ $1 == rdma ]] || return 0
  for port in "${ports[@]}"; do
    read -r _ _ _ ip <<<"$port"
    [[ -z $ip ]] || return 0
  done
  record 'not run' rdma "no port of this host has an IP address, which rdma:// needs"
  return 1
}

serve_one_run() {
  local way index name status=0
  for way in "${ways[@]}"; do
    is_possible "$way" || continue
    for index in "${!samples[@]}"; do
      start_server "$way/${samples[index]}.server" "${samples[index]}" \
        "$(address_of "$way" "$1" "$index")" $((seconds + 600)) || return 0
    done
  done
  # A rendezvous exits once its one tensor is taken.
  local sample_environment=(-u ADVERB_TRANSPORTS) tensors=(--count 1 --size 1)
  start_server end rendezvous "tcp://$1:$last_port" "$seconds" || return 0
  echo "Serving on $1, ports $first_port to $last_port, for up to $seconds s."
  echo "On the other host, run: ./dev test-nic --port $first_port ADDRESS_OF_THIS_HOST"

  wait "${children[end]}" || status=$?
  unset 'children[end]'
  if ((status == 0)); then
    record passed serve "a client has finished; its own report has the results"
  else
    record_failure serve "no client finished in $seconds s" "$work/end.log"
  fi
  for name in "${!children[@]}"; do stop_server "$name"; done
}

test_way_to() {
  local way index devices
  devices=$(printf '%s\n' "${ports[@]%% *}" | sort -u | paste -sd '|')
  show "$bin/adverb-info" "$(address_of bare "$1" 0)" >>"$work/host"
  # Otherwise every check would wait for its own timeout.
  if ! timeout 60 env -u ADVERB_TRANSPORTS "$bin/adverb-info" "tcp://$1:$last_port" >"$work/output" 2>&1; then
    record_failure server "nothing answers on $1, port $last_port: start ./dev test-nic --serve there" \
      "$work/output"
    return
  fi
  for way in "${ways[@]}"; do
    is_possible "$way" || continue
    for index in "${!samples[@]}"; do
      check_sample "$way" "${samples[index]}" "$(address_of "$way" "$1" "$index")" "$devices"
    done
  done
  timeout 60 env -u ADVERB_TRANSPORTS "$bin/adverb-rendezvous" receive "tcp://$1:$last_port" \
    --count 1 --size 1 >"$work/output" 2>&1 ||
    record_failure server "it was gone before the end" "$work/output"
}
