#include "support/process.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("adverb-nvme says what is wrong with its arguments and its file") {
  struct mistake {
    std::string_view arguments;
    int status;
    std::string_view text;
  };
  // The file is opened before the address is bound, so none of these listens.
  static constexpr std::array mistakes{
      mistake{"rdma://127.0.0.1:0 /dev/null", 2, "--nqn"},
      mistake{"rdma://127.0.0.1:0 --nqn nqn.a", 2, "FILE"},
      mistake{"tcp://127.0.0.1:0 /dev/null --nqn nqn.a", 2, "is not rdma://IP:PORT"},
      mistake{"127.0.0.1:0 /dev/null --nqn nqn.a", 2, "is not rdma://IP:PORT"},
      mistake{"rdma://127.0.0.1:0 /dev/null --nqn disk", 2, "--nqn"},
      mistake{"rdma://127.0.0.1:0 /dev/null --nqn nqn.2014-08.org.nvmexpress.discovery", 2,
              "--nqn"},
      mistake{"rdma://127.0.0.1:0 /dev/null --nqn nqn.a --allow-host me", 2, "--allow-host"},
      mistake{"rdma://127.0.0.1:0 /dev/null --nqn nqn.a", 1, "neither a regular file nor a block"},
      mistake{"rdma://127.0.0.1:0 /no/such/file --nqn nqn.a", 1, "export /no/such/file"},
      mistake{"rdma://127.0.0.1:0 /proc/version --nqn nqn.a --read-only", 1,
              "smaller than a block"},
  };
  for (const mistake& each : mistakes) {
    process server{fmt::format("adverb-nvme serve {}", each.arguments)};
    const std::string text{each.text};
    co_await check_fails(server, each.status, text);
  }
}

}  // namespace
}  // namespace adverb::test
