# shellcheck shell=bash disable=SC2154,SC2034
# Part of tests/nic/run: finds this host's ports, and tests each against itself.

# Fills `ports` with "DEVICE NUMBER STATE [IP...]" for each that ADVERB_DEVICES allows. Without an
# active one, it records a failure.
find_ports() {
  if ! "$bin/adverb-info" --json >"$work/info.json" 2>"$work/output"; then
    record_failure adverb-info "it failed" "$work/output"
    return 1
  fi
  # rdma_cm can't use a link-local address without its interface.
  mapfile -t ports < <(jq -r --arg allowed "${ADVERB_DEVICES:-}" '
    ($allowed | split(",")) as $names
    | .devices[] | select(.kind != "builtin") | .name as $device | .ports[]
    | select($names == [] or ($names - [$device, "\($device):\(.number)"]) != $names)
    | [$device, .number, (.state | gsub(" "; "_"))] + (.addresses | map(select(test("^fe80:") | not)))
    | join(" ")' "$work/info.json")
  [[ ${ports[*]} != *' PORT_ACTIVE'* && ${ports[*]} != *' active'* ]] || return 0
  jq -r '.problems[] | "problem: \(.problem)\nremedy: \(.remedy)"' "$work/info.json" >"$work/output"
  record_failure devices "this host has no RDMA device with an active port${ADVERB_DEVICES:+ among $ADVERB_DEVICES}" \
    "$work/output"
  cat "$work/output"
  return 1
}

# check_conformance DEVICE:PORT IP
check_conformance() {
  local program source name
  while read -r program source; do
    name=$1/rdma/$program.${source%_test.cpp}
    # Some cases compare with other transports, and those for the VM change its links.
    check "$name" 900 'test cases: +[1-9][0-9]* \| +[1-9][0-9]* passed' \
      env -u ADVERB_TRANSPORTS -u ADVERB_TEST_DELAY -u ADVERB_TEST_SOURCE \
      "ADVERB_TEST_ADDRESS=rdma://$2" "$bin/adverb-test-$program" "--source-file=*/$source" --no-colors
  done <"$bin/conformance-sources.txt"
}

# check_own_samples PREFIX ADDRESS DEVICE
check_own_samples() {
  local sample
  for sample in "${samples[@]}"; do
    has_wanted_checks "$1" "$sample" || continue
    start_server "$1/$sample.server" "$sample" "$2" 3600 || continue
    check_sample "$1" "$sample" "$listening" "$3"
    stop_server "$1/$sample.server"
  done
}

# The conformance cases keep these networks for the VM, and skip themselves elsewhere.
is_kept_for_vm() { [[ ${ADVERB_TEST_VM:-} != 1 && $1 =~ 10\.7[78]\.|fd77: ]]; }

# test_own_port DEVICE NUMBER STATE [IP...]
test_own_port() {
  local device=$1 port=$1:$2 state=$3 ip='' each
  shift 3
  if [[ $state != PORT_ACTIVE && $state != active ]]; then
    record 'not run' "$port" "the port is $state"
    return
  fi
  for each; do
    if [[ -z $ip ]] || { is_kept_for_vm "$ip" && ! is_kept_for_vm "$each"; }; then ip=$(bracketed "$each"); fi
  done

  if [[ $ip ]]; then
    sample_environment=()
    check_own_samples "$port/rdma" "rdma://$ip:0" "$device"
    if is_kept_for_vm "$ip"; then
      record FAILED "$port/rdma/conformance" \
        "the cases refuse $ip, which looks like an address of the test VM: give the port another"
    else
      check_conformance "$port" "$ip"
    fi
  else
    record 'not run' "$port/rdma" "the port has no IP address, which rdma:// needs"
  fi
  # A listener on loopback offers no RDMA, but any other address of this host will do.
  [[ $ip ]] || ip=$(bracketed "$(ip -json address show up scope global |
    jq -r 'first(.[].addr_info[]?.local // empty)')")
  if [[ -z $ip ]]; then
    record 'not run' "$port/bare" "this host has no IP address but loopback"
    return
  fi
  # Left to itself, a connection within one host may choose shared memory, or another port.
  sample_environment=("ADVERB_DEVICES=$port" ADVERB_TRANSPORTS=rdma)
  check_own_samples "$port/bare" "$ip:0" "$device"
}

test_own_ports() {
  local port words
  for port in "${ports[@]}"; do
    read -ra words <<<"$port"
    test_own_port "${words[@]}"
  done
}
