#include <fmt/format.h>
#include <sched.h>

#include <filesystem>

#include "support/process.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("the samples have --help and --version") {
  for (const char* name :
       {"adverb-echo", "adverb-embed-asio", "adverb-embed-epoll", "adverb-embed-libuv",
        "adverb-info", "adverb-kv", "adverb-nvme", "adverb-operations", "adverb-perf",
        "adverb-rendezvous", "adverb-transfer"}) {
    process help{fmt::format("{} --help", name)};
    co_await check_succeeds(help, "Usage");
    process version{fmt::format("{} --version", name)};
    co_await check_succeeds(version, fmt::format("{} " ADVERB_VERSION "\n", name));
  }
  process help{"adverb-echo send --help"};
  co_await check_succeeds(help, "--size BYTES");
}

TASK_TEST_CASE("a bad argument gets one line that names it, and exit status 2") {
  struct mistake {
    std::string_view command;
    std::string_view complaint;
  };
  static constexpr std::array mistakes{
      mistake{"adverb-echo", "command"},
      mistake{"adverb-echo sned", "sned"},
      mistake{"adverb-echo send", "ADDRESS"},
      mistake{"adverb-echo serve 127.0.0.1", "no port"},
      mistake{"adverb-echo serve 127.0.0.1:0 --cores 1025", "--cores"},
      mistake{"adverb-echo serve 127.0.0.1:0 --cpus 1-0", "--cpus"},
      mistake{"adverb-echo serve 127.0.0.1:0 --cpus 0,,1", "--cpus"},
      mistake{"adverb-kv serve 127.0.0.1:0 --cpus 0-99999999999", "--cpus"},
      mistake{"adverb-echo serve tcp://127.0.0.1:65536", "65536"},
      mistake{"adverb-echo serve tcp://127.0.0.1:0 --count 1", "--count"},
      mistake{"adverb-info nonsense", "no port"},
      mistake{"adverb-info --jsno", "--jsno"},
      mistake{"adverb-embed-libuv serve 127.0.0.1:0 --tick 0", "--tick"},
      mistake{"adverb-perf run 127.0.0.1:1 --test speed", "speed"},
      mistake{"adverb-perf run 127.0.0.1:1 --test channel_lat --memory huge", "huge"},
      mistake{"adverb-perf run 127.0.0.1:1 --test rpc_lat --memory registered", "only ordinary"},
      mistake{"adverb-perf run 127.0.0.1:1 --test send_lat --memory ordinary", "only registered"},
      mistake{"adverb-perf serve 127.0.0.1:0 --wait never", "never"},
      mistake{"adverb-perf run 127.0.0.1:1 --test pages_rate --memory ordinary", "or mapped"},
      mistake{"adverb-perf run 127.0.0.1:1 --test pages_rate --size 0", "--size"},
      mistake{"adverb-transfer serve 127.0.0.1:0 127.0.0.1", "no port"},
      mistake{"adverb-transfer serve 127.0.0.1:0 --page-size 0", "--page-size"},
      mistake{"adverb-transfer pull 127.0.0.1:1 --from 127.0.0.1 --from here", "--from"},
      mistake{"adverb-kv get 127.0.0.1:1", "KEY"},
      mistake{"adverb-kv serve 127.0.0.1:0 --resp 6379", "--resp"},
      mistake{"adverb-kv serve 127.0.0.1:0 --resp-rdma tcp://127.0.0.1:1", "--resp-rdma"},
      mistake{"adverb-kv get valkey-rdma://127.0.0.1 key", "valkey-rdma://HOST:PORT"},
      mistake{"adverb-kv get valkey-rdma://127.0.0.1:1 key --secret-file /none", "--secret-file"},
      mistake{"adverb-kv bench valkey-rdma://127.0.0.1:1", "ADDRESS"},
      mistake{"adverb-operations run tcp://127.0.0.1:0 --count 0", "--count"},
  };
  for (const mistake& each : mistakes) {
    process program{each.command};
    co_await check_fails(program, 2, std::string{each.complaint});
  }

  for (const std::string_view option :
       {"--count", "--count -1", "--count 1.5", "--count 99999999999999999999", "--size -1",
        "--size -1k", "--size 1025MiB", "--size 4q", "--size k", "--size 99999999999GiB",
        "--timeout 0", "--timeout nan", "--timeout -inf", "--timeout 5x", "--size 4kbb",
        "--from localhost", "--fast"}) {
    process program{fmt::format("adverb-echo send tcp://127.0.0.1:0 {}", option)};
    co_await check_fails(program, 2, std::string{option.substr(0, option.find(' '))});
  }
}

process in_shell(std::string_view command) {
  return process{"sh", fmt::format("exec {}/{}", ADVERB_BIN_DIR, command)};
}

TASK_TEST_CASE("sizes, counts and times are taken as people type them") {
  const running_server server = co_await start_server("adverb-echo");
  for (const std::string_view options :
       {"--size 4kb", "--size 4KB", "--size '4 KiB'", "--size ' 4k '", "--size 4Ki", "--size 4096B",
        "--size 4k --timeout inf", "--size 4k --timeout 1e30", "--size 4k --timeout ' 1e999 '"}) {
    process client =
        in_shell(fmt::format("adverb-echo send {} --count ' 2 ' {}", server.address, options));
    co_await check_succeeds(client, "2 x 4096 bytes");
  }
  process largest{"adverb-kv bench 127.0.0.1:1 --size 1GB"};
  co_await check_fails(largest, 2, "from 0 to 1048576 bytes");
}

TASK_TEST_CASE("a sample whose output can't be written fails, unless it is a server") {
  const running_server echo = co_await start_server("adverb-echo");
  for (const std::string& command :
       {std::string{"adverb-info --json"}, std::string{"adverb-perf --help"},
        "adverb-echo send --count 1 " + echo.address}) {
    process program = in_shell(command + " > /dev/full");
    co_await check_fails(program, 1, "write");
  }
  process server = in_shell("adverb-echo serve 127.0.0.1:0 > /dev/full");
  co_await eventually([&] { return !server.errors().empty(); });
  server.signal(SIGTERM);
  co_await check_fails(server, 0, "write standard output: No space left on device");
}

TASK_TEST_CASE("--cpus pins a server's reactors, and refuses a CPU that it may not use") {
  const int cpu = ::sched_getcpu();
  for (const std::string_view name : {"adverb-echo", "adverb-kv"}) {
    const std::string options = fmt::format("--cpus {0},{0}-{0}", cpu);
    const running_server server = co_await start_server(name, options);
    int pinned = 0;
    for (const auto& thread :
         std::filesystem::directory_iterator{fmt::format("/proc/{}/task", server.program.id())}) {
      cpu_set_t mask{};
      ::sched_getaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask);
      if (CPU_COUNT(&mask) == 1 && CPU_ISSET(static_cast<std::size_t>(cpu), &mask)) ++pinned;
    }
    CHECK(pinned >= 2);
    process refused{
        fmt::format("taskset -c {} {} serve 127.0.0.1:0 --cpus {}", cpu, name, cpu + 1)};
    co_await check_fails(refused, 1, fmt::format("CPU {}; choose among CPUs {}\n", cpu + 1, cpu));
  }
}

}  // namespace
}  // namespace adverb::test
