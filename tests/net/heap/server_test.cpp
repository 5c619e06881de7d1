#include "net/heap/failing_heap.hpp"
#include "net/heap/server_thread.hpp"

#include <atomic>

namespace adverb::test {
namespace {

/// Counts what is logged, without allocating.
class shortage_count : adverb::detail::pinned {
 public:
  shortage_count() {
    set_log_hook([this](const error& failure) {
      if (failure == errc::out_of_resources) ++count;
    });
  }
  ~shortage_count() { set_log_hook({}); }

  std::atomic<int> count = 0;
};

/// A client is refused as `out_of_resources`, unless the server has to end a connection that it
/// has.
void check_refusal(const error& failure) {
  INFO(failure.message());
  CHECK((failure == errc::out_of_resources || failure == errc::disconnected ||
         failure == errc::end_of_stream || failure == errc::aborted));
}

void check_server_survives(service& served, bool hands_over) {
  int refused = 0;
  const int trials = for_each_fault([&](heap_fault fault) {
    const shortage_count logged;
    std::optional<reactor_group> handlers;
    if (hands_over) {
      handlers.emplace(reactor_group_options{.count = 1, .reactor = {.wait = wait_policy::sleep}});
      submit((*handlers)[0], subject_to_failures).get();
    }
    const server_thread server{served, handlers ? &*handlers : nullptr};
    submit(server.mail(), subject_to_failures).get();
    visit own{server.address()};
    reactor here{{.wait = wait_policy::sleep}};

    fault.begin();
    const result<void> outcome = here.run(served.use(own));
    const bool any_failed = heap_fault::end();
    if (!any_failed) must(outcome);
    if (!outcome) check_refusal(outcome.error());
    if (outcome == errc::out_of_resources) ++refused;
    CHECK(logged.count <= 1);
    if (fault.deserves_second_visit()) must(here.run(served.use(own)));
    return any_failed;
  });
  CHECK(refused > trials / 4);
}

PLAIN_CONFORMANCE_CASE("a channel server lives through the failure of each of its allocations") {
  echo_service served;
  check_server_survives(served, true);
}

PLAIN_CONFORMANCE_CASE("an RPC server lives through the failure of each of its allocations") {
  rpc_service served;
  check_server_survives(served, false);
}

PLAIN_CONFORMANCE_CASE("a server of streams lives through the failure of each of its allocations") {
  stream_service served;
  check_server_survives(served, false);
}

PLAIN_CONFORMANCE_CASE("a rendezvous lives through the failure of each of its allocations") {
  rendezvous_service served;
  check_server_survives(served, false);
}

PLAIN_CONFORMANCE_CASE("a failed allocation for one peer leaves the server's other peers alone") {
  rpc_service served;
  const server_thread server{served};
  submit(server.mail(), subject_to_failures).get();
  visit own{server.address()};
  reactor here{{.wait = wait_policy::sleep}};
  rpc_client bystander = must(here.run(rpc_client::connect(own.address, own.options)));
  const int trials = for_each_fault([&](heap_fault fault) {
    fault.begin();
    static_cast<void>(here.run(served.use(own)));
    const bool any_failed = heap_fault::end();
    CHECK(must(here.run(bystander.call("copy", "still here"))).text() == "still here");
    // In the VM, the other cases have gone through them all.
    return any_failed && (!in_vm() || fault.first < 20);
  });
  CHECK(trials >= 20);
}

}  // namespace
}  // namespace adverb::test
