#!/usr/bin/env bash
# Runs the server and the client of adverb-operations as two processes: on an RDMA device of this
# host if one has an IP address, else on the built-in device.
#
# usage: samples/demo.sh BIN_DIR
set -euo pipefail
shopt -s nullglob

if (($# != 1)) || [[ ! -x $1/adverb-operations ]]; then
  echo "usage: $0 BIN_DIR, the folder that holds adverb-operations" >&2
  exit 2
fi
program=$1/adverb-operations

# The network interfaces of the RDMA port in the folder $1. RoCE and iWARP name theirs in the GID
# table, whose empty entries can't be read. IP over InfiniBand sits on the same PCI device.
interfaces_of() {
  local interface
  cat "$1"/gid_attrs/ndevs/* /dev/null 2>/dev/null || true
  for interface in "$1"/../../device/net/*; do basename "$interface"; done
}

# Prints "DEVICE HOST" for the first active RDMA port with an address that rdma_cm can use, which
# rules out loopback and link-local ones.
find_rdma_address() {
  local port interface family address
  for port in /sys/class/infiniband/*/ports/*; do
    [[ $(<"$port/state") == *ACTIVE ]] || continue
    for interface in $(interfaces_of "$port" | sort -u); do
      # In a container, the interface may be outside this network namespace.
      [[ -e /sys/class/net/$interface ]] || continue
      while read -r _ _ family address _; do
        address=${address%/*}
        [[ $family == inet ]] || address="[$address]"
        echo "$(basename "${port%/ports/*}") $address"
        return
      done < <(ip -oneline address show dev "$interface" scope global)
    done
  done
}

read -r device host <<<"$(find_rdma_address)"
if [[ $device ]]; then
  echo "Using the RDMA device $device, at $host."
  address=rdma://$host:0
else
  echo "No RDMA device here has an IP address: using the built-in device, over TCP."
  address=tcp://127.0.0.1:0
fi

exec {from_server}< <(exec "$program" serve "$address")
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
read -r -u "$from_server" line
echo "The server is $line."
echo

"$program" run "${line#listening on }"

kill "$server"
trap - EXIT
wait "$server"
