#include "support/process.hpp"

namespace adverb::test {
namespace {

TASK_TEST_CASE("the demo picks a device, says which, and verifies the operations on it") {
  const bool has_rdma = must(device::list()).size() > 1;
  if (has_rdma && !in_vm()) co_return skip("the demo would listen on this host's RDMA network");

  process demo{ADVERB_DEMO " " ADVERB_BIN_DIR};
  const std::string choice = co_await demo.first_line();
  CHECK_MESSAGE(choice.starts_with(in_vm() ? "Using the RDMA device rxe0" : "No RDMA device"),
                choice);
  co_await check_succeeds(demo, in_vm() ? "on device rxe0" : "on device builtin");
  co_await check_succeeds(demo, "WRITE, prepared         verified");
}

TASK_TEST_CASE("the demo needs the folder of the programs") {
  process demo{ADVERB_DEMO};
  co_await check_fails(demo, 2, "usage");
}

}  // namespace
}  // namespace adverb::test
