#include <array>
#include <deque>

#include "message_log.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// Many senders and one receiver at each end of a channel.
class conversation {
 public:
  static task<> hold(trial& run) {
    conversation one{run};
    co_await one.connect();
    auto both_ways = when_all(one.speak_and_close(), one.listen_at(0), one.listen_at(1),
                              one.party_.destroy_one_of(one.ends_[0], one.ends_[1]));
    co_await both_ways;
    for (const message_log& log : one.logs_) log.close(one.party_.calm());
  }

 private:
  explicit conversation(trial& run) : run_(run) {}

  task<> connect() {
    const std::string name = fmt::format("sim://{}", run_.below(UINT64_MAX));
    channel_listener door = must(co_await channel::listen(name, run_.any_channel_options()));
    auto both = when_all(party_.finish(channel::connect(name, run_.any_channel_options())),
                         party_.finish(with_timeout(20s, door.accept())));
    auto [client, server] = co_await both;
    ends_ = {if_any(std::move(client)), if_any(std::move(server))};
  }

  task<> speak_and_close() {
    auto speaking = when_all(several(run_, 3, &conversation::speak, this, 0U),
                             several(run_, 3, &conversation::speak, this, 1U));
    co_await speaking;
    std::optional<channel>& first = ends_[run_.below(2)];
    if (!first) co_return;
    if (party_.calm() || run_.one_in(2)) {
      static_cast<void>(co_await party_.finish(first->close()));
    } else if (run_.one_in(2)) {
      static_cast<void>(co_await party_.attempt(first->close()));
    } else {
      first->abort();
    }
  }

  task<> speak(std::size_t side) {
    for (std::uint64_t left = run_.below(24); left > 0 && ends_[side]; --left) {
      const registered_slice memory = run_.take(message_log::shortest + run_.any_size());
      const std::size_t number = logs_[side].compose(memory.bytes());
      const std::span<const std::byte> bytes = memory.bytes();
      const std::size_t split = run_.below(bytes.size());
      const std::array parts{bytes.first(split), bytes.subspan(split)};
      auto send = [&](std::uint64_t way) {
        if (way == 0) return ends_[side]->send(memory);
        return way == 1 ? ends_[side]->send(bytes) : ends_[side]->send(parts);
      }(run_.below(3));
      const result<void> sent = co_await party_.attempt(std::move(send));
      logs_[side].settle(number, sent);
      run_.retire(memory);
      if (run_.one_in(4)) co_await run_.pause();
    }
  }

  task<> listen_at(std::size_t side) {
    std::deque<message> kept;
    while (ends_[side]) {
      const result<void> got = co_await receive_one(side, kept);
      if (!got && got != errc::timed_out && got != errc::length_mismatch) break;
      if (run_.one_in(4)) co_await run_.pause();
      // A reader that is slower than the liveness limit is not dead.
      if (run_.one_in(200)) static_cast<void>(co_await sleep_for(25s));
      if (run_.one_in(16)) kept.clear();
    }
  }

  task<result<void>> receive_one(std::size_t side, std::deque<message>& kept) {
    message_log& log = logs_[1 - side];
    if (run_.one_in(2)) {
      result<message> got = co_await party_.attempt(ends_[side]->receive(), errc::end_of_stream);
      if (!got) co_return got.error();
      log.arrived(kept.emplace_back(std::move(*got)).bytes());
      co_return {};
    }
    const registered_slice into = run_.take(run_.one_in(16) ? 300'004 : 4200);
    auto receive = run_.one_in(2) ? ends_[side]->receive(into) : ends_[side]->receive(into.bytes());
    const result<std::size_t> size =
        co_await party_.attempt(std::move(receive), {errc::end_of_stream, errc::length_mismatch});
    if (size) log.arrived(into.bytes().first(*size));
    run_.retire(into);
    if (!size) co_return size.error();
    co_return {};
  }

  trial& run_;
  party party_{run_};
  std::array<std::optional<channel>, 2> ends_;
  std::array<message_log, 2> logs_{message_log{run_}, message_log{run_}};
};

task<> conversations(trial& run) { return several(run, 3, conversation::hold, std::ref(run)); }

TEST_CASE("channels keep their promises for every seed") { for_each_seed(conversations); }

}  // namespace
}  // namespace adverb::test
