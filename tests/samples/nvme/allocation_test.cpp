#include "test_host.hpp"

namespace adverb::test {
namespace {

task<std::size_t> allocations_of(const reactor_group& cores) {
  std::size_t sum = 0;
  for (std::size_t i = 0; i < cores.size(); ++i) {
    sum += must(co_await run_on(cores[i], &heap_allocations));
  }
  co_return sum;
}

task<> use_every_path(host_queue& io, std::size_t rounds) {
  for (std::size_t i = 0; i < rounds; ++i) {
    for (const std::uint32_t blocks : {8U, 300U}) {
      co_await io.check_status(io.with_data(read_command(0, blocks), blocks * 512), 0);
      co_await io.check_status(io.with_data(write_command(0, blocks), blocks * 512), 0);
    }
    const raw_completion done =
        co_await io.call(write_command(0, 1).with_data_in_capsule(512), 576);
    CHECK(done.status == 0);
    co_await io.check_status(raw_command{0x00, 1}, 0);
    co_await io.check_status(read_command(disk_blocks, 1), 0x80);
  }
}

TASK_TEST_CASE("an I/O command allocates nothing") {
  if (!frames_are_pooled) co_return skip("a sanitizer allocates every frame");
  if (reactor::current().backend().kind != backend_kind::io_uring) {
    co_return skip("without io_uring, file I/O goes to a pool of threads");
  }
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    constexpr std::size_t rounds = 200;
    co_await use_every_path(host.io, 10);
    const std::size_t before = co_await allocations_of(target.cores());
    co_await use_every_path(host.io, rounds);
    const std::size_t after = co_await allocations_of(target.cores());
    // The pool of coroutine frames still grows whenever more commands overlap than ever before. A
    // path that allocated would do so in every round.
    CHECK(after - before < rounds / 4);
  };
  co_await target.serve_during(use);
}

}  // namespace
}  // namespace adverb::test
