// adverb-nvme under Linux's own host driver, nvme-cli and fio.

#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "support/process.hpp"

namespace adverb::test {
namespace {

/// A folder, and shell scripts that run in it and reach the servers that were started there.
class linux_host {
 public:
  linux_host() { std::filesystem::create_directory(folder); }
  linux_host(linux_host&&) = delete;
  ~linux_host() {
    process{"bash", fmt::format("umount {0}/mnt; nvme disconnect-all; rm -r {0}", folder)}
        .wait_for_success();
  }

  /// Serves `file` as nqn.2026-01.org.example:PORT.
  [[nodiscard]] process server(int port, std::string_view file,
                               std::string_view options = "") const {
    return process{fmt::format("env -C {} adverb-nvme serve rdma://{}:{} {} --nqn {}:{} {}", folder,
                               ip_, port, file, nqn_prefix, port, options)};
  }

  /// The script's `attach PORT [OPTION...]` connects to a server, and sets $controller and $disk.
  /// Unless it is told otherwise, it has patience for a loaded machine.
  [[nodiscard]] process start(std::string_view script) const {
    const auto source = usual_options().source;
    return process{"bash", fmt::format(R"(set -euxo pipefail
      cd {}
      fabric=(--transport rdma --traddr {} {})
      nqn={}
      attach() {{
        controller=$(nvme connect "${{fabric[@]}}" --trsvcid "$1" --nqn "$nqn:$1" --reconnect-delay 1 \
          --keep-alive-tmo 120 "${{@:2}}" --output-format json | jq -er .device)
        until disk=$(compgen -G "$(dirname /sys/class/nvme-subsystem/*/"$controller")/nvme*n1") &&
          disk=/dev/${{disk##*/}} && [[ -b $disk ]]; do sleep 0.1; done
      }}
      fails_with() {{ ! "${{@:2}}" &>error && grep "$1" error; }}
      {})",
                                       folder, ip_, source ? "--host-traddr " + source->ip() : "",
                                       nqn_prefix, script)};
  }

  task<> run(std::string_view script) const {
    restart_watchdog();
    process shell = start(script);
    const int status = co_await shell.finish();
    REQUIRE_MESSAGE(status == 0, shell.output(), shell.errors());
  }

  static constexpr std::string_view folder = "/run/nvme-test";

 private:
  static constexpr std::string_view nqn_prefix = "nqn.2026-01.org.example";
  std::string ip_ = must(address::parse(address_under_test())).host();
};

std::uint64_t allocated_bytes(const std::string& file) {
  struct stat about = {};
  REQUIRE(::stat(file.c_str(), &about) == 0);
  return static_cast<std::uint64_t>(about.st_blocks) * 512;
}

CONFORMANCE_CASE(
    "nvme-cli discovers, connects to and describes the disk, which outlasts idleness") {
  const linux_host host;
  co_await host.run("truncate -s $((64 * 1024 * 1024 + 100)) disk");
  running_server server = co_await await_listening(host.server(4420, "disk", "--cores 2"));
  co_await host.run(R"(
    nvme discover "${fabric[@]}" --trsvcid 4420 --output-format json >log
    jq -e --arg nqn "$nqn:4420" --arg ip "${fabric[3]}" \
      '.records | length == 1 and (.[0] | .subnqn == $nqn and .traddr == $ip and .trsvcid == "4420")' log
    attach 4420 --keep-alive-tmo 5
    id=$(<"/sys/class/nvme/$controller/cntlid")
    (($(<"/sys/class/nvme/$controller/queue_count") == $(nproc) + 1))
    nvme list | grep "$disk .* adverb-nvme"
    nvme id-ctrl "/dev/$controller" -o json | jq -e '.mdts == 8 and .vwc == 1 and .ioccsz == 260'
    nvme id-ns "$disk" -o json | jq -e '.nsze == 131072 and .lbafs[0].ds == 9'
    for page in smart error fw; do nvme "$page-log" "$disk"; done
    fails_with 'Invalid Command Opcode' nvme io-passthru "$disk" --opcode 0x7c --namespace-id 1
    fails_with 'LBA Out of Range' nvme read "$disk" --start-block 131072 --data-size 512
    sleep 8
    [[ $(<"/sys/class/nvme/$controller/state") == live && $(<"/sys/class/nvme/$controller/cntlid") == "$id" ]]
    nvme reset "/dev/$controller"
    cmp -n 65536 "$disk" disk
    nvme disconnect --nqn "$nqn:4420" | grep 'disconnected 1 controller'
  )");
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("fio verifies mixed sizes, and a file system is the same in the backing file") {
  const linux_host host;
  co_await host.run("truncate -s 64M disk");
  running_server server = co_await await_listening(host.server(4420, "disk", "--cores 2"));
  co_await host.run(R"(
    attach 4420
    fio --name=verify --filename="$disk" --direct=1 --ioengine=libaio --iodepth=32 --rw=randwrite \
      --bssplit=512/10:4k/40:8k/10:64k/20:200k/10:1m/10 --numjobs=2 --cpus_allowed=0,1 \
      --cpus_allowed_policy=split --size=12m --offset_increment=16m --fsync=50 --verify=crc32c
    mkfs.ext4 -q -E nodiscard,lazy_journal_init=1 "$disk"
    mkdir mnt tree; cp -r /usr/include/rdma /usr/include/infiniband tree
    head -c 3000000 /dev/urandom >tree/large
    mount "$disk" mnt; cp -r tree mnt; umount mnt
    fsck.ext4 -fn "$disk"
    nvme disconnect --nqn "$nqn:4420"
    fsck.ext4 -fn disk
    mkdir copy; debugfs -R 'rdump tree copy' disk; diff -r tree copy/tree
  )");
  co_await stop_server(server);
  CHECK(server.program.errors() == "");
}

CONFORMANCE_CASE("a server that is killed or stopped under fio loses nothing") {
  const linux_host host;
  co_await host.run("truncate -s 32M disk");
  std::optional<running_server> server = co_await await_listening(host.server(4420, "disk"));
  process fio = host.start(R"(
    attach 4420
    fio --name=verify --filename="$disk" --direct=1 --ioengine=libaio --iodepth=32 --rw=randwrite \
      --bssplit=4k/60:64k/30:256k/10 --size=32m --verify=crc32c --verify_fatal=1
    (($(dmesg | tac | sed '/new ctrl/q' | grep -c 'Successfully reconnected') == 2))
  )");
  const std::string file = fmt::format("{}/disk", linux_host::folder);
  for (const int how : {SIGKILL, SIGTERM}) {
    restart_watchdog();
    // Once it has written so much, which is far from all.
    const std::uint64_t enough = how == SIGKILL ? 2 * mib : 10 * mib;
    co_await eventually([&] { return allocated_bytes(file) > enough; });
    server->program.signal(how);
    const int status = co_await server->program.finish();
    CHECK(status == (how == SIGKILL ? 128 + SIGKILL : 0));
    server.reset();
    running_server next = co_await await_listening(host.server(4420, "disk"));
    server.emplace(std::move(next));
  }
  const int status = co_await fio.finish();
  CHECK_MESSAGE(status == 0, fio.output(), fio.errors());
  co_await host.run("nvme disconnect-all");
}

CONFORMANCE_CASE("the allowed hosts share a read-only disk, and no other gets it") {
  const linux_host host;
  co_await host.run("head -c 1M /dev/urandom >disk");
  running_server server = co_await await_listening(
      host.server(4420, "disk", "--read-only --allow-host nqn.one --allow-host nqn.two"));
  co_await host.run(R"(
    id=00000000-0000-0000-0000-00000000000
    attach 4420 --hostnqn nqn.one --hostid "${id}1"
    # nvme-cli would take a second host on this machine for the first.
    as_host() {
      echo "transport=rdma,traddr=${fabric[3]},trsvcid=4420,nqn=$nqn:4420,keep_alive_tmo=120,hostnqn=$1,hostid=$id$2" \
        >/dev/nvme-fabrics
    }
    as_host nqn.two 2
    fails_with 'write error' as_host nqn.three 3
    (($(cat /sys/class/nvme/*/state | grep -c live) == 2))
    (($(blockdev --getro "$disk") == 1))
    cmp "$disk" disk
    nvme disconnect-all
  )");
  co_await stop_server(server);
  CHECK(server.program.errors() == "host \"nqn.three\" is not allowed\n");
}

// The second server exports the first one's disk. So what it has not synced is not yet in the
// first one's file, and a full file system there fails its writeback.
CONFORMANCE_CASE(
    "a flush or a forced write syncs, and a full disk fails the write or every flush") {
  const linux_host host;
  co_await host.run("mkdir mnt && mount -t tmpfs -o size=1m tmpfs mnt && truncate -s 8M mnt/disk");
  running_server lower = co_await await_listening(host.server(4420, "mnt/disk"));
  co_await host.run(R"(attach 4420 && ln -s "$disk" lower)");
  running_server upper = co_await await_listening(host.server(4421, "lower", "--cores 2"));
  process rival = host.server(4422, "lower");
  co_await check_fails(rival, 1, "busy");
  co_await host.run(R"(
    attach 4421
    head -c 4096 /dev/urandom >block
    put() { nvme write "$1" --data block --data-size 4096 --block-count 7 --start-block "${@:2}"; }
    put "$disk" 0
    fails_with differ cmp -n 4096 block mnt/disk
    nvme flush "$disk"
    cmp -n 4096 block mnt/disk
    put "$disk" 8 --force-unit-access
    cmp -n 4096 block mnt/disk 0 4096

    fails_with 'No space left on device' dd if=/dev/urandom of=lower bs=256k count=8 oflag=direct
    put "$disk" 10000
    for cpu in 0 1 0 1; do fails_with 'NVMe status' taskset -c "$cpu" nvme flush "$disk"; done
    fails_with 'NVMe status' put "$disk" 0 --force-unit-access
    dd if="$disk" of=/dev/null bs=4k count=1 iflag=direct
    nvme disconnect --nqn "$nqn:4421"
  )");
  upper.program.signal(SIGTERM);
  const int status = co_await upper.program.finish();
  CHECK(status == 1);
  CHECK(upper.program.errors().find("sync a file") != std::string::npos);
  co_await host.run("nvme disconnect-all");
  co_await stop_server(lower);
}

}  // namespace
}  // namespace adverb::test
