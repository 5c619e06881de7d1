# shellcheck shell=bash
# Measurements in the VM, where adverb and its peer serve the same outside client. It builds on
# measures.sh.

: "${bin:?}" "${ip_of[rxe]:?}" "${PEER_VALKEY:=/usr/bin}"
nqn=nqn.2026-01.org.example:bench
configuration=/sys/kernel/config/nvmet

# backing_file prints the name of a file that is written in full, on ext4 on a RAM disk.
backing_file() {
  [[ ${ADVERB_TEST_VM:-} == 1 ]] || return 1
  if [[ ! -d /run/bench ]]; then
    mkdir /run/bench
    mkfs.ext4 -q -b 4096 -O ^has_journal /dev/ram0
    mount /dev/ram0 /run/bench
    dd if=/dev/urandom of=/run/bench/disk bs=1M count=12 conv=fsync status=none
    mount -t configfs configfs /sys/kernel/config
  fi >&2
  echo /run/bench/disk
}

# fio_rate rxe|siw PATTERN SIZE connects Linux's host, and prints its commands a second.
fio_rate() (
  local disk from=()
  [[ $1 != rxe ]] || from=(--host-traddr 10.77.0.2)
  nvme connect --transport rdma --traddr "${ip_of[$1]}" --trsvcid 4420 --nqn "$nqn" "${from[@]}" >&2 ||
    return
  trap 'nvme disconnect --nqn "$nqn" >/dev/null' EXIT
  until disk=$(compgen -G '/dev/nvme*n1'); do sleep 0.1; done
  client fio --name=rate --filename="$disk" --direct=1 --ioengine=libaio --iodepth=32 --rw="$2" \
    --bs="$3" --ramp_time=1 --runtime=4 --time_based --output-format=json |
    jq '.jobs[0] | select(.error == 0) | .read.iops + .write.iops'
)

# adverb_nvme rxe|siw PATTERN SIZE
adverb_nvme() (
  local file
  file=$(backing_file) || return
  serve "$bin/adverb-nvme" serve "rdma://${ip_of[$1]}:4420" "$file" --nqn "$nqn"
  told >/dev/null
  fio_rate "$@"
)

# kernel_nvme BUFFERED rxe|siw PATTERN SIZE, where BUFFERED is 1 for the page cache or 0 for O_DIRECT.
kernel_nvme() (
  local file subsystem=$configuration/subsystems/$nqn port=$configuration/ports/1
  file=$(backing_file) || return
  mkdir -p "$subsystem/namespaces/1" "$port"
  trap 'rm -f "$port/subsystems/$nqn"; rmdir "$port" "$subsystem/namespaces/1" "$subsystem"' EXIT
  echo 1 >"$subsystem/attr_allow_any_host"
  echo "$file" >"$subsystem/namespaces/1/device_path"
  echo "$1" >"$subsystem/namespaces/1/buffered_io"
  echo 1 >"$subsystem/namespaces/1/enable"
  echo rdma >"$port/addr_trtype"
  echo ipv4 >"$port/addr_adrfam"
  echo "${ip_of[$2]}" >"$port/addr_traddr"
  echo 4420 >"$port/addr_trsvcid"
  ln -s "$subsystem" "$port/subsystems/"
  fio_rate "${@:2}"
)

# valkey_rate GET|SET PIPELINE prints the commands a second that the server at port 6379 answers.
valkey_rate() {
  client "$PEER_VALKEY/valkey-benchmark" --rdma -h "${ip_of[rxe]}" -t set,get -d 64 -r 10000 -c 50 \
    -P "$2" -n $(($2 == 1 ? 10000 : 100000)) --csv 2>/dev/null |
    awk -F'"' -v command="$1" '$2 == command { print $4 }'
}

adverb_valkey() (
  [[ ${ADVERB_TEST_VM:-} == 1 ]] || return 1
  serve "$bin/adverb-kv" serve "$(address_for shm)" --resp-rdma "${ip_of[rxe]}:6379"
  told >/dev/null && told >/dev/null
  valkey_rate "$@"
)

valkey_server() (
  [[ ${ADVERB_TEST_VM:-} == 1 ]] || return 1
  serve "$PEER_VALKEY/valkey-server" --port 0 --rdma-bind "${ip_of[rxe]}" --rdma-port 6379 \
    --protected-mode no --save '' --appendonly no 2>/dev/null
  grep -q 'Ready to accept' <&"${from_server:?}" || return
  valkey_rate "$@"
)
