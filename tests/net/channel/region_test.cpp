#include <optional>

#include "support/channel_pair.hpp"
#include "support/rare_state_counts.hpp"

namespace adverb::test {
namespace {

/// A region that is to be destroyed, whose memory stays so that a late access shows, and two
/// channels of its domain. The victim's client uses it.
class demolition {
 public:
  static task<demolition> prepare(std::size_t size) {
    const protection_domain shared = must(protection_domain::create());
    channel_options options = usual_channel_options();
    options.connection.domain = &shared;
    channel_pair victim = co_await connected_channels(options);
    channel_pair bystander = co_await connected_channels(options);
    co_return demolition{std::move(victim), std::move(bystander), size};
  }

  channel& user() noexcept { return victim_.client; }
  channel& peer() noexcept { return victim_.server; }
  [[nodiscard]] registered_slice doomed() const { return doomed_.value(); }
  /// Another region of the same size.
  [[nodiscard]] registered_slice other() const { return other_; }

  /// Destroys the region, and zeroes its memory.
  void destroy() {
    must(user().status());
    doomed_.reset();
    std::ranges::fill(memory_, std::byte{});
    check_mentions(error_of(user().status(), errc::disconnected), "a region was destroyed");
  }

  /// The same in the first later turn in which `condition()` holds, while the bystander waits in a
  /// receive into a region of its own.
  template <class Condition>
  task<> destroy_when(Condition condition) {
    const region kept = must(user().domain().allocate(kib, access::read_target));
    auto destroy_and_send = [&]() -> task<> {
      co_await yield();
      while (!condition()) co_await yield();
      destroy();
      co_await send_pattern(bystander_.server, kib, 9);
    };
    auto both = co_await when_all(bystander_.client.receive(kept), destroy_and_send());
    CHECK(must(std::get<0>(both)) == kib);
    CHECK(holds(kept.bytes(), 9));
  }

  task<> destroy_soon() {
    return destroy_when([] { return true; });
  }

  task<> check_aftermath() {
    must(co_await peer().wait_closed());
    must_fail(co_await user().send("more"), errc::disconnected);
    co_await check_alive(bystander_);
    CHECK(is_zero(memory_));
  }

 private:
  demolition(channel_pair victim, channel_pair bystander, std::size_t size)
      : memory_(size),
        doomed_(must(victim.client.domain().register_memory(memory_, any_access))),
        other_(must(victim.client.domain().allocate(size, any_access))),
        victim_(std::move(victim)),
        bystander_(std::move(bystander)) {}

  std::vector<std::byte> memory_;
  std::optional<region> doomed_;
  region other_;
  channel_pair victim_;
  channel_pair bystander_;
};

void destroy_unrelated_region(const channel& beside) { must(beside.domain().allocate(kib)); }

CONFORMANCE_CASE("destroying a region under an idle receive aborts that channel alone") {
  demolition site = co_await demolition::prepare(kib);
  auto destroy_and_send = [&]() -> task<> {
    co_await site.destroy_soon();
    // The peer may or may not have heard of the end.
    static_cast<void>(co_await site.peer().send("too late"));
  };
  auto both = co_await when_all(site.user().receive(site.doomed()), destroy_and_send());
  must_fail(std::get<0>(both), errc::disconnected);
  co_await site.check_aftermath();
}

CONFORMANCE_CASE("destroying a region that holds part of a message aborts that channel alone") {
  demolition site = co_await demolition::prepare(4 * mib);
  const std::vector<std::byte> whole = pattern(4 * mib, 1);
  const std::span<const std::byte> into = site.doomed().bytes();
  auto begun = [into] { return !is_zero(into.first(1)); };
  auto all = co_await when_all(site.user().receive(site.doomed()), site.peer().send(whole),
                               site.destroy_when(begun));
  must_fail(std::get<0>(all), errc::disconnected);
  must_fail(std::get<1>(all), errc::disconnected);
  co_await site.check_aftermath();
}

CONFORMANCE_CASE("destroying a region during the READ of an offer aborts that channel alone") {
  const without_features with_offers{"lane"};
  // Several READs long, so that no device has finished by the next turn.
  demolition site = co_await demolition::prepare(13 * mib);
  fill(site.other().bytes(), 1);
  const rare_state_counts reached;
  const std::span<const std::byte> into = site.doomed().bytes();
  auto reading = [&] { return reached.of("offer READ") == 1 && !is_zero(into.first(1)); };
  auto all = co_await when_all(site.user().receive(site.doomed()), site.peer().send(site.other()),
                               site.destroy_when(reading));
  must_fail(std::get<0>(all), errc::disconnected);
  must_fail(std::get<1>(all), errc::disconnected);
  co_await site.check_aftermath();
}

CONFORMANCE_CASE("destroying a region under a send that lacks credit aborts that channel alone") {
  demolition site = co_await demolition::prepare(2 * mib);
  fill(site.doomed().bytes(), 1);
  // Longer than the peer has room for, and not offered.
  const std::size_t size = site.user().transport() == transport::shm ? 2 * mib : 127 * kib;
  auto both =
      co_await when_all(site.user().send(site.doomed().slice(0, size)), site.destroy_soon());
  must_fail(std::get<0>(both), errc::disconnected);
  CHECK(site.user().counters().credit_stalls > 0);
  must_fail(co_await site.peer().receive(), errc::disconnected);
  co_await site.check_aftermath();
}

CONFORMANCE_CASE("destroying a region that is on offer aborts that channel alone") {
  const without_features with_offers{"lane"};
  demolition site = co_await demolition::prepare(mib);
  co_await when_all(send_pattern(site.user(), 1, 1), expect_pattern(site.peer(), 1, 1));
  fill(site.other().bytes(), 2);
  const std::uint64_t before = site.peer().counters().bytes_received;
  auto offered = [&] { return site.peer().counters().bytes_received > before; };
  auto both = co_await when_all(site.user().send(site.doomed()), site.destroy_when(offered));
  must_fail(std::get<0>(both), errc::disconnected);
  must_fail(co_await site.peer().receive(site.other()), errc::disconnected);
  CHECK(holds(site.other().bytes(), 2));
  co_await site.check_aftermath();
}

CONFORMANCE_CASE(
    "destroying a region under a WRITE that waits its turn aborts that channel alone") {
  for (const std::size_t size : {kib, mib}) {
    CAPTURE(size);
    demolition site = co_await demolition::prepare(16 * mib);
    const region far = must(site.peer().domain().allocate(16 * mib, access::remote_write));
    const remote_slice target = must(site.peer().describe(far));
    auto all =
        co_await when_all(site.user().write(site.other(), target),
                          site.user().write(site.doomed().slice(0, size), target.slice(0, size)),
                          site.destroy_soon());
    must_fail(std::get<0>(all), errc::disconnected);
    must_fail(std::get<1>(all), errc::disconnected);
    co_await site.check_aftermath();
  }
}

CONFORMANCE_CASE("destroying a region under an unreleased grant aborts that channel alone") {
  demolition site = co_await demolition::prepare(8 * kib);
  grant lent = must(site.user().expose(site.doomed().slice(kib, kib), access::remote_write));
  const registered_slice from = site.other().slice(0, kib);
  fill(from.bytes(), 1);
  site.destroy();
  // On iWARP a WRITE succeeds once it is sent.
  static_cast<void>(co_await site.peer().write(from, lent.remote()));
  must_fail(co_await lent.revoke(), errc::disconnected);
  co_await site.check_aftermath();
}

CONFORMANCE_CASE("a receive is still protected after an unrelated region has been destroyed") {
  for (const bool while_waiting : {false, true}) {
    CAPTURE(while_waiting);
    demolition site = co_await demolition::prepare(kib);
    auto earlier = co_await when_all(site.user().receive(site.other()), site.peer().send("one"));
    must(std::get<0>(earlier));
    destroy_unrelated_region(site.user());
    auto prelude = [&] {
      if (while_waiting) destroy_unrelated_region(site.user());
      return true;
    };
    auto both = co_await when_all(site.user().receive(site.doomed()), site.destroy_when(prelude));
    must_fail(std::get<0>(both), errc::disconnected);
    co_await site.check_aftermath();
  }
}

CONFORMANCE_CASE("a channel outlives the regions of its finished sends, receives and grants") {
  channel_pair link = co_await connected_channels();
  {
    const region from = must(link.client.domain().allocate(mib, access::remote_read));
    const region into = must(link.server.domain().allocate(mib, access::read_target));
    fill(from.bytes(), 1);
    // This makes the channel record the regions that it is using.
    auto meanwhile = [&]() -> task<> {
      destroy_unrelated_region(link.client);
      co_return;
    };
    auto all = co_await when_all(link.client.send(from), link.server.receive(into), meanwhile());
    must(std::get<0>(all));
    CHECK(must(std::get<1>(all)) == mib);
    CHECK(holds(into.bytes(), 1));
  }
  co_await check_alive(link);

  std::optional<region> shown = must(link.client.domain().allocate(kib));
  grant lent = must(link.client.expose(*shown, access::remote_read));
  destroy_unrelated_region(link.client);
  must(co_await link.server.release(lent.remote()));
  shown.reset();
  must(co_await lent.revoke());
  co_await check_alive(link);
}

}  // namespace
}  // namespace adverb::test
