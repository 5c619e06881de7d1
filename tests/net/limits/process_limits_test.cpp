#include <adverb/runtime/internal/shortage_log.hpp>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "limits.hpp"

namespace adverb::test {
namespace {

using detail::resource;
using detail::shortage;

TEST_CASE("an errno value that stands for a limit is named, with the remedy") {
  for (const auto& [number, name, remedy] : {std::tuple{EMFILE, "RLIMIT_NOFILE", "ulimit -n"},
                                             {ENFILE, "fs.file-max", "sysctl"},
                                             {ETOOMANYREFS, "in flight", "ulimit -n"},
                                             {ENOBUFS, "net.ipv4.tcp_mem", "sysctl"},
                                             {ENOMEM, "RLIMIT_DATA", "ulimit -d"},
                                             {EFBIG, "RLIMIT_FSIZE", "ulimit -f"}}) {
    const error failure = error::from_errno(number, "try");
    CHECK(failure == errc::out_of_resources);
    check_mentions(failure, name);
    check_mentions(failure, remedy);
  }
  check_mentions(shortage::at_listener(resource{200}), "the listener has reached a limit");
}

TEST_CASE("a shortage is logged once, and again only after it has been over for a minute") {
  const log_capture logged;
  const auto report = [&]() -> task<> {
    detail::shortage_log log;
    for (int i = 0; i < 5; ++i) {
      log.report(shortage::of(resource::descriptors));
      must(co_await sleep_for(59s));
    }
    CHECK(logged.entries.size() == 1);
    log.report(shortage::of(resource::memory));
    log.report(errc::protocol_violation);
    log.report(errc::protocol_violation);
    CHECK(logged.entries.size() == 4);
    must(co_await sleep_for(2s));
    log.report(shortage::of(resource::descriptors));
    CHECK(logged.entries.size() == 5);
  };
  simulation{}.run(report());
}

TASK_TEST_CASE("a limit on file size refuses shm://, kills nobody, and leaves TCP") {
  const running_server by_name =
      co_await start_echo_server(fmt::format("shm://size-{}", ::getpid()));
  const running_server by_port = co_await start_echo_server("127.0.0.1:0");
  set_limit(by_name.program.id(), RLIMIT_FSIZE, 64 * kib);
  set_limit(by_port.program.id(), RLIMIT_FSIZE, 64 * kib);
  for (int round = 0; round < 3; ++round) {
    must_lack(co_await channel::connect(by_name.address), "RLIMIT_FSIZE");
    const channel client = must(co_await channel::connect(by_port.address));
    CHECK(client.transport() == transport::tcp);
  }
  CHECK(lines_with(by_name.program.errors(), "RLIMIT_FSIZE") == 1);
}

task<> write_past_the_limit() {
  // io_uring writes some of these on the calling thread, and others on a thread of its own.
  const std::array files{file_descriptor{::memfd_create("file", 0)},
                         file_descriptor{::open(P_tmpdir, O_TMPFILE | O_WRONLY, 0600)},
                         file_descriptor{::open(P_tmpdir, O_TMPFILE | O_WRONLY | O_DIRECT, 0600)}};
  alignas(4096) static const std::array<std::byte, 8 * kib> bytes{};
  set_limit(0, RLIMIT_FSIZE, 4 * kib);
  for (const file_descriptor& file : files) {
    if (!file) continue;
    must_lack(co_await write_at(file.get(), bytes, 0), "RLIMIT_FSIZE");
    must_lack(co_await write_at(file.get(), bytes, 4 * kib), "RLIMIT_FSIZE");
  }
  const file_descriptor device{::open("/dev/null", O_WRONLY)};
  must(co_await write_at(device.get(), bytes, 4 * kib));
}

TEST_CASE("a write past the limit on file size fails, and raises no signal") {
  check_in_child([] { run(write_past_the_limit); });
}

// A sanitizer can't work without address space and mappings.

task<> run_out_of_address_space() {
  const protection_domain domain = must(protection_domain::create());
  const running_server server = co_await start_echo_server(fmt::format("shm://map-{}", ::getpid()));
  set_limit(0, RLIMIT_AS, memory_status("VmSize") + mib);
  must_lack(domain.allocate(2 * mib), "address space, RLIMIT_AS");
  must_lack(co_await connect(server.address), "address space, RLIMIT_AS");
}

task<> run_out_of_mappings() {
  const protection_domain domain = must(protection_domain::create());
  // Neighbours that differ in their protection stay apart.
  for (int protection = PROT_NONE;
       ::mmap(nullptr, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;) {
    protection ^= PROT_READ;
  }
  must_lack(domain.allocate(kib), "vm.max_map_count");
  co_return;
}

TEST_CASE("a mapping that fails tells address space from the number of mappings" *
          doctest::skip(!memory_is_measurable)) {
  check_in_child([] { run(run_out_of_address_space); });
  std::size_t most_mappings = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> most_mappings;
  if (most_mappings > 2'000'000) return skip("vm.max_map_count is too high to reach");
  check_in_child([] { run(run_out_of_mappings); });
}

task<> run_out_of_threads() {
  set_limit(0, RLIMIT_NPROC, 0);
  must_lack(co_await run_blocking(::getpid), "RLIMIT_NPROC");
  must_lack(co_await listen("tcp://localhost:0"), "pids.max");
  const file_descriptor file{::memfd_create("file", 0)};
  std::array<std::byte, 1> byte{};
  must_lack(co_await read_at(file.get(), byte, 0), "RLIMIT_NPROC");
  const auto start_group = [] { const reactor_group group{{.count = 1}}; };
  REQUIRE(thrown_by(start_group) == errc::out_of_resources);

  // A pool that has a thread makes do with it.
  rlimit threads{};
  ::getrlimit(RLIMIT_NPROC, &threads);
  set_limit(0, RLIMIT_NPROC, threads.rlim_max);
  must(co_await run_blocking(::getpid));
  set_limit(0, RLIMIT_NPROC, 0);
  auto both = co_await when_all(run_blocking(::usleep, 10'000U), run_blocking(::getpid));
  must(std::get<1>(both));
}

task<> sync_without_threads() {
  const file_descriptor file{::memfd_create("file", 0)};
  set_limit(0, RLIMIT_NPROC, 0);
  must_lack(co_await fsync(file.get()), "RLIMIT_NPROC");
}

TEST_CASE("work that needs a thread names the limit on threads") {
  check_in_child([] {
    constexpr uid_t nobody = 65534;
    if (::geteuid() == 0) REQUIRE(::setuid(nobody) == 0);
    run(sync_without_threads);
    run(run_out_of_threads, {.backend = backend_kind::epoll});
  });
}

/// From now on epoll answers as at fs.epoll.max_user_watches, which is the whole host's to set.
void refuse_epoll_watches() {
  std::array<sock_filter, 6> rules{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, SYS_epoll_ctl},
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args[1])},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, EPOLL_CTL_ADD},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSPC},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{rules.size(), rules.data()};
  REQUIRE(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

task<> run_out_of_watches() {
  constexpr std::string_view limit = "fs.epoll.max_user_watches";
  const log_capture logged;
  const listener by_port = must(co_await listen("tcp://127.0.0.1:0"));
  const listener by_name = must(co_await listen(fmt::format("shm://watch-{}", ::getpid())));
  queue_pair over_tcp = must(co_await prepare_connection(by_port.local_address()));
  queue_pair over_shm = must(co_await prepare_connection(by_name.local_address()));
  refuse_epoll_watches();
  must_lack(co_await over_tcp.establish(), limit);
  must_lack(co_await over_shm.establish(), limit);
  must_lack(co_await connect(by_port.local_address()), limit);
  must_lack(co_await connect(by_name.local_address()), limit);
  listener deaf = must(co_await listen("tcp://127.0.0.1:0"));
  must_lack(co_await deaf.accept(), limit);
  REQUIRE(logged.entries.size() == 1);
}

task<> connect_without_epoll() {
  if (reactor::current().backend().kind != backend_kind::io_uring) co_return;
  refuse_epoll_watches();
  connection link = co_await connected();
  co_await check_alive(link);
}

TEST_CASE("what epoll has no room to watch fails by that name, and io_uring does without") {
  check_in_child([] {
    run(run_out_of_watches, {.backend = backend_kind::epoll});
    const auto start = [] { const reactor another{{.backend = backend_kind::epoll}}; };
    REQUIRE(thrown_by(start) == errc::out_of_resources);
  });
  check_in_child([] { run(connect_without_epoll); });
}

}  // namespace
}  // namespace adverb::test
