#include <fmt/format.h>

#include "support/process.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("the samples have --help and --version") {
  for (const char* name :
       {"adverb-echo", "adverb-embed-asio", "adverb-embed-epoll", "adverb-embed-libuv",
        "adverb-info", "adverb-kv", "adverb-operations", "adverb-perf", "adverb-rendezvous"}) {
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
      mistake{"adverb-echo serve tcp://127.0.0.1:65536", "65536"},
      mistake{"adverb-echo serve tcp://127.0.0.1:0 --count 1", "--count"},
      mistake{"adverb-info nonsense", "no port"},
      mistake{"adverb-info --jsno", "--jsno"},
      mistake{"adverb-embed-libuv serve 127.0.0.1:0 --tick 0", "--tick"},
      mistake{"adverb-perf run 127.0.0.1:1", "--test"},
      mistake{"adverb-perf run 127.0.0.1:1 --test speed", "speed"},
      mistake{"adverb-perf run 127.0.0.1:1 --test channel_lat --memory huge", "huge"},
      mistake{"adverb-perf run 127.0.0.1:1 --test rpc_lat --memory registered", "only ordinary"},
      mistake{"adverb-perf run 127.0.0.1:1 --test send_lat --memory ordinary", "only registered"},
      mistake{"adverb-perf serve 127.0.0.1:0 --wait never", "never"},
      mistake{"adverb-kv get 127.0.0.1:1", "KEY"},
      mistake{"adverb-kv serve 127.0.0.1:0 --resp 6379", "--resp"},
      mistake{"adverb-operations run tcp://127.0.0.1:0 --count 0", "--count"},
  };
  for (const mistake& each : mistakes) {
    process program{each.command};
    co_await check_fails(program, 2, std::string{each.complaint});
  }

  for (const std::string_view option :
       {"--count", "--count -1", "--count 1.5", "--count 99999999999999999999", "--size -1",
        "--size -1k", "--size 1025MiB", "--size 4q", "--size k", "--size 99999999999GiB",
        "--timeout 0", "--timeout nan", "--timeout 1e30", "--from localhost", "--fast"}) {
    process program{fmt::format("adverb-echo send tcp://127.0.0.1:0 {}", option)};
    co_await check_fails(program, 2, std::string{option.substr(0, option.find(' '))});
  }
}

}  // namespace
}  // namespace adverb::test
