#include <array>
#include <deque>

#include "message_log.hpp"
#include "party.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// Mostly small messages, or mostly ones that are large enough to be offered.
enum class traffic : std::uint8_t { mixed, large };

/// Many senders and one receiver at each end of a channel.
class conversation {
 public:
  static task<> hold(trial& run, traffic kind) {
    conversation one{run, kind};
    co_await one.connect();
    auto both_ways = when_all(one.speak_and_close(), one.listen_at(0), one.listen_at(1),
                              one.party_.suffer(one.address_, one.ends_[0], one.ends_[1]),
                              run.disturb(one.address_));
    co_await both_ways;
    for (const message_log& log : one.logs_) log.close(one.party_.calm());
  }

 private:
  static constexpr std::size_t smallest_offer = 128 * kib;
  /// It takes several windows of READs, where the smallest offer takes one.
  static constexpr std::size_t huge = mib;
  static constexpr std::size_t spread = 4 * kib;

  conversation(trial& run, traffic kind) : run_(run), large_(kind == traffic::large) {}

  task<> connect() {
    channel_listener door = must(co_await channel::listen(address_, run_.any_channel_options()));
    task<result<channel>> connecting = channel::connect(address_, run_.any_channel_options());
    auto both = when_all(party_.finish(std::move(connecting), party_.late_handshake()),
                         party_.finish(door.accept(), errc{}, 20s));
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
    for (std::uint64_t left = run_.below(large_ ? 4 : 24); left > 0 && ends_[side]; --left) {
      co_await send_one(side);
      if (run_.one_in(4)) co_await run_.pause();
    }
  }

  task<> send_one(std::size_t side) {
    if (!ends_[side]) co_return;
    const std::uint64_t way = large_ ? 0 : run_.below(3);
    const loan memory{party_, next_size(side), way == 0};
    const std::size_t number = logs_[side].compose(memory.slice().bytes());
    const std::span<const std::byte> bytes = memory.contents();
    const std::size_t split = run_.below(bytes.size());
    const std::array parts{bytes.first(split), bytes.subspan(split)};
    auto send = [&] {
      if (way == 0) return ends_[side]->send(memory.slice());
      return way == 1 ? ends_[side]->send(bytes) : ends_[side]->send(parts);
    }();
    const result<void> sent = co_await party_.attempt(std::move(send));
    logs_[side].settle(number, sent);
  }

  std::size_t next_size(std::size_t side) noexcept {
    if (side == 0 && std::exchange(huge_is_due_, false)) return huge + 1 + run_.below(spread);
    if (large_ && !run_.one_in(4))
      return smallest_offer + (run_.one_in(3) ? run_.below(spread) : 0);
    return message_log::shortest + run_.any_size();
  }

  /// Timeouts make receives many, so their large buffers are rationed.
  std::size_t next_room(std::size_t side) noexcept {
    if (!large_) return run_.one_in(16) ? 300'004 : 4200;
    const std::size_t room = (side == 1 && has_huge_ ? huge : smallest_offer) + spread;
    if (room > rations_[side]) return 4200;
    rations_[side] -= room;
    return room;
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
    if (run_.one_in(large_ ? 8 : 2)) {
      result<message> got = co_await party_.attempt(ends_[side]->receive(), errc::end_of_stream);
      if (!got) co_return got.error();
      log.arrived(kept.emplace_back(std::move(*got)).bytes());
      co_return {};
    }
    const bool as_slice = !run_.one_in(large_ ? 8 : 2);
    const loan into{party_, next_room(side), as_slice};
    auto receive =
        as_slice ? ends_[side]->receive(into.slice()) : ends_[side]->receive(into.slice().bytes());
    const result<std::size_t> size =
        co_await party_.attempt(std::move(receive), {errc::end_of_stream, errc::length_mismatch});
    if (size) log.arrived(into.contents().first(*size));
    if (!size) co_return size.error();
    co_return {};
  }

  trial& run_;
  bool large_;
  /// Whether the first message from side 0 takes more than one READ. Faults would end it.
  bool has_huge_ = large_ && !run_.has_faults() && run_.one_in(3);
  bool huge_is_due_ = has_huge_;
  std::array<std::size_t, 2> rations_{16 * mib, 16 * mib};
  std::string address_ = fmt::format("sim://{}", run_.below(UINT64_MAX));
  party party_{run_};
  std::array<std::optional<channel>, 2> ends_;
  std::array<message_log, 2> logs_{message_log{run_}, message_log{run_}};
};

task<> conversations(trial& run) {
  return several(run, 3, conversation::hold, std::ref(run), traffic::mixed);
}
task<> offers(trial& run) { return conversation::hold(run, traffic::large); }

TEST_CASE("channels keep their promises for every seed") {
  for_each_seed(conversations,
                {"offer declined", "receive stopped mid-message", "partial message dropped",
                 "region destroyed under a receive", "region destroyed under a send", "peer silent",
                 "post refused", "requests wait for room", "stale CQE discarded"},
                links::fast, million);
}

TEST_CASE("offered messages keep their promises for every seed") {
  for_each_seed(offers, {"offer READ", "offer declined", "offer withdrawn before READ",
                         "offer withdrawn during READ", "receive stopped during READ",
                         "channel ended during READ", "stopped send delivered",
                         "grace period over for a transfer", "grace period over for an offer",
                         "region destroyed under a receive", "region destroyed under a send"});
}

}  // namespace
}  // namespace adverb::test
