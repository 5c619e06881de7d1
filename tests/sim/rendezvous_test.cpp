#include <functional>

#include "party.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// One consumer, and the transfers to it, in which either side may come first or give up.
class consumer {
 public:
  static task<> visit(trial& run, rendezvous& producer) {
    consumer one{run, producer};
    const rendezvous_options options{.path = static_cast<transfer_path>(run.below(2)),
                                     .channel = run.any_channel_options()};
    one.client_ = if_any(co_await one.party_.finish(
        rendezvous_client::connect("sim://server", options), one.party_.late_handshake()));
    auto all = when_all(several(run, 10, &consumer::hand_over, &one),
                        one.party_.destroy_if_doomed(one.client_));
    co_await all;
  }

 private:
  /// For a side whose partner has given up before they met.
  static constexpr duration patience = 40s;

  consumer(trial& run, rendezvous& producer) : run_(run), producer_(producer) {}

  task<> hand_over() {
    const std::string key = fmt::to_string(run_.below(UINT64_MAX));
    const std::size_t size = run_.any_size();
    const bool mismatched = run_.one_in(12);
    auto both = when_all(provide(key, size, mismatched),
                         take(key, size + (mismatched ? 1 : 0), mismatched));
    const auto [provided, taken] = co_await both;
    run_.check(!mismatched || (!provided && !taken), "a mismatch fails both sides");
    run_.check(!party_.calm() || !taken || provided, "the producer hears of a success");
  }

  task<bool> provide(std::string key, std::size_t size, bool mismatched) {
    co_await run_.pause();
    const registered_slice buffer = run_.take(size);
    fill(buffer.bytes(), size);
    const auto outcome =
        co_await party_.attempt(with_timeout(patience, producer_.provide(key, buffer.bytes())),
                                expected(mismatched), patience);
    run_.retire(buffer);
    co_return outcome.has_value();
  }

  task<bool> take(std::string key, std::size_t size, bool mismatched) {
    co_await run_.pause();
    if (!client_) co_return false;
    const registered_slice into = run_.take(size);
    auto receive =
        run_.one_in(2) ? client_->recv_buf(key, into) : client_->recv_buf(key, into.bytes());
    const auto outcome = co_await party_.attempt(with_timeout(patience, std::move(receive)),
                                                 expected(mismatched), patience);
    run_.check(!outcome || holds(into.bytes(), size), "the consumer gets the producer's bytes");
    run_.retire(into);
    co_return outcome.has_value();
  }

  static legal_errors expected(bool mismatched) noexcept {
    return {errc::aborted, mismatched ? errc::length_mismatch : errc::aborted};
  }

  trial& run_;
  rendezvous& producer_;
  party party_{run_};
  std::optional<rendezvous_client> client_;
};

task<> transfers(trial& run) {
  rendezvous producer;
  co_await serving(run, producer,
                   several(run, 3, consumer::visit, std::ref(run), std::ref(producer)));
}

TEST_CASE("a rendezvous keeps its promises for every seed") {
  for_each_seed(transfers, {"consumer gave up unmatched", "consumer gone mid-transfer",
                            "stopped provide succeeded", "rendezvous sizes differ",
                            "grant never released", "grant revoked by force"});
}

}  // namespace
}  // namespace adverb::test
