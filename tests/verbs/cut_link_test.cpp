#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

// These cut or slow the VM's links, so that the device itself is stuck.

CONFORMANCE_CASE("a READ that is cut off leaves its buffer alone when its data comes at last") {
  queue_pair_options options = usual_options();
  options.grace_period = 50ms;
  connection link = co_await connected(64 * kib, options);
  fill(link.target.bytes(), 1);
  {
    const impaired_links slow{"delay 200ms"};
    must_fail(co_await stopped_after_posting(as_task(link.client.read(link.local, link.remote))),
              errc::effect_unknown);
    fill(link.local.bytes(), 2);
    must(co_await sleep_for(600ms));
  }
  CHECK(holds(link.local.bytes(), 2));
  co_await check_ended(link.client);
}

CONFORMANCE_CASE("both ends of an idle channel notice a cut link") {
  channel_options options = usual_channel_options();
  options.liveness_limit = 1s;
  channel_pair link = co_await connected_channels(options);
  co_await check_alive(link);
  const impaired_links cut{"loss 100%"};
  auto [near, far] = co_await when_all(link.client.receive(), link.server.receive());
  must_fail(near, errc::disconnected);
  must_fail(far, errc::disconnected);
}

CONFORMANCE_CASE("a connection rides out a short cut") {
  queue_pair_options options = usual_options();
  options.ack_timeout = 1s;
  connection link = co_await connected(64 * kib, options);
  fill(link.target.bytes(), 1);
  send_request read = link.client.prepare_read(link.local, link.remote);
  {
    const impaired_links cut{"loss 100%"};
    must(read.post());
    must_fail(co_await with_timeout(20ms, as_task(read.completion())), errc::timed_out);
  }
  must(co_await read.completion());
  CHECK(holds(link.local.bytes(), 1));
}

CONFORMANCE_CASE("on a dead link, a READ ends by its retries or else by its caller's timeout") {
  queue_pair_options options = usual_options();
  options.retry = 1;
  options.ack_timeout = 10ms;
  connection retrying = co_await connected(8, options);
  options = usual_options();
  options.grace_period = 20ms;
  connection waiting = co_await connected(8, options);
  const impaired_links cut{"loss 100%"};

  must_fail(co_await with_timeout(1ms, as_task(waiting.client.read(waiting.local, waiting.remote))),
            errc::effect_unknown);
  // Over TCP the kernel decides how long to try.
  if (retrying.client.device().kind() != device_kind::roce) co_return;
  const error failure =
      error_of(co_await retrying.client.read(retrying.local, retrying.remote), errc::disconnected);
  CHECK(attached<work_completion>(failure).status() == completion_status::retries_exceeded);
}

}  // namespace
}  // namespace adverb::test
