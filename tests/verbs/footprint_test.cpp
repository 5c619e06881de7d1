#include <deque>

#include "support/connection.hpp"
#include "support/resources.hpp"

namespace adverb::test {
namespace {

constexpr std::uint32_t receives = 16;

/// Fills the send queue twice over, with inline, copied and gathered payloads.
task<> burst(queue_pair& qp, const region& memory, remote_slice remote) {
  const std::array<std::uint64_t, 4> sizes{64, 64, 4 * kib, 16 * kib};
  std::vector<task<outcome>> work;
  for (std::uint32_t i = 0; i < 2 * qp.limits().send_depth; ++i) {
    const registered_slice part = memory.slice(0, sizes[i % sizes.size()]);
    const remote_slice far = remote.slice(0, part.size());
    work.push_back(as_task(i % 7 == 0 ? qp.read(part, far) : qp.write(part, far)));
  }
  std::vector<outcome> outcomes = co_await when_all(std::move(work));
  for (outcome& each : outcomes) each.value();
}

task<> exercise(queue_pair& from, queue_pair& to, const region& memory) {
  co_await burst(from, memory, must(to.describe(memory)));
  const registered_slice word = memory.slice(0, 8);
  for (std::uint32_t i = 0; i < 3 * receives; ++i) {
    auto both = co_await when_all(to.recv(word), from.send(word));
    std::get<0>(both).value();
    std::get<1>(both).value();
  }
}

TASK_TEST_CASE("an end on tcp is small again after its queues were full") {
  raise_descriptor_limit();
  const std::vector<device> only(1, device::builtin());
  const protection_domain domain = must(protection_domain::create(only));
  const region memory = must(domain.allocate(16 * kib, any_access));
  const queue_pair_options options{.domain = &domain, .receive_depth = receives};
  listener server = must(co_await listen("tcp://127.0.0.1:0", options));

  const std::size_t count = memory_is_measurable ? 500 : 10;
  std::deque<queue_pair> ends;
  std::size_t before = 0;
  for (std::size_t i = 0; i <= count; ++i) {
    auto both = co_await when_all(connect(server.local_address(), options), server.accept());
    queue_pair& client = ends.emplace_back(must(std::move(std::get<0>(both))));
    queue_pair& accepted = ends.emplace_back(must(std::move(std::get<1>(both))));
    co_await exercise(client, accepted, memory);
    co_await exercise(accepted, client, memory);
    // The first pair pays for what the reactor's connections share.
    if (i == 0) before = memory_status("VmRSS");
  }
  const std::size_t each = (memory_status("VmRSS") - before) / (2 * count);
  MESSAGE("each end: ", each, " bytes resident");
  if (memory_is_measurable) CHECK(each <= 12 * kib);
}

}  // namespace
}  // namespace adverb::test
