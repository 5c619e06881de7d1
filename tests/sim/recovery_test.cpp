// Credits, closing and stream windows. Once the faults have stopped, all must finish with success,
// and never pause: what moves on only because a heartbeat or a timeout came to its help is a
// failure.

#include <array>
#include <functional>

#include "trial.hpp"

namespace adverb::test {
namespace {

constexpr std::string_view server_address = "sim://server";

/// Faults during the first moments of a trial, and the options that it runs with.
class bad_spell {
 public:
  explicit bad_spell(trial& run) : run_(run) {
    constexpr std::array choices{"elastic", "interleaving", "progress",
                                 "elastic,interleaving,progress"};
    if (run.one_in(2)) features_.emplace(choices[run.below(choices.size())]);
  }

  task<> strike() {
    for (std::uint64_t left = run_.below(4); left > 0; --left) {
      static_cast<void>(co_await sleep_for(run_.fabric().longest_delay * run_.below(64) / 4));
      if (run_.one_in(4)) {
        run_.world().cut(server_address);
        ++cuts_;
        hold_up(duration::zero());
      } else {
        run_.partition(server_address, hold_up(any_delay()));
      }
    }
  }

  /// Now and then a program does not receive for a while, which fills its buffers.
  task<> dawdle() {
    if (stalls_left_ == 0 || !run_.one_in(8)) co_return;
    --stalls_left_;
    static_cast<void>(co_await sleep_for(hold_up(any_delay())));
  }

  /// Repeats `attempt`, which may fail only if a link was cut meanwhile.
  task<> see_through(const std::function<task<result<void>>()>& attempt) {
    for (;;) {
      const int cuts_before = cuts_;
      const result<void> outcome = co_await attempt();
      if (outcome) break;
      if (cuts_ == cuts_before) co_return run_.check(false, outcome.error().message());
    }
    note_progress();
  }

  void note_progress() {
    run_.check(now() < calm_since_ + soon, "only a fault holds things up");
    hold_up(duration::zero());
  }

  channel_options any_options() noexcept {
    channel_options options = run_.any_channel_options();
    if (run_.one_in(3)) options.buffer_bytes = channel_options{}.buffer_bytes;
    options.liveness_limit = 8s * (1 + run_.below(8));
    return options;
  }

  /// Enough to use up a channel's credits, and now and then a stream's window.
  std::vector<std::size_t> any_sizes() {
    std::vector<std::size_t> sizes(run_.below(run_.one_in(2) ? 48 : 4));
    const std::uint64_t largest = run_.one_in(12) ? 40'000 : 4000 >> run_.below(5);
    for (std::size_t& each : sizes) each = run_.below(run_.one_in(1000) ? 300'000 : largest);
    return sizes;
  }

 private:
  /// Less than the time between heartbeats, and than a quiet stream keeps its credit.
  static constexpr duration soon = 900ms;

  /// Three partitions in a row are still shorter than any liveness limit or timeout.
  duration any_delay() noexcept {
    return run_.one_in(8) ? duration{1ms * run_.below(2500)} : 4 * run_.short_while();
  }

  duration hold_up(duration length) noexcept {
    calm_since_ = std::max(calm_since_, now() + length);
    return length;
  }

  trial& run_;
  std::optional<without_features> features_;
  time_point calm_since_ = now();
  int cuts_ = 0;
  int stalls_left_ = 3;
};

std::span<const std::byte> message_number(std::size_t index, std::size_t size) {
  static const std::vector<std::byte> all = pattern(400'000, 1);
  return std::span{all}.subspan(index, size);
}

template <class End>
task<result<void>> send_all(End& end, const std::vector<std::size_t>& sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const result<void> sent = co_await end.send(message_number(i, sizes[i]));
    if (!sent) co_return sent;
  }
  co_return {};
}

template <class End>
task<result<void>> receive_all(trial& run, bad_spell& faults, End& end,
                               const std::vector<std::size_t>& sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    co_await faults.dawdle();
    const result<message> next = co_await end.receive();
    if (!next) co_return next.error();
    faults.note_progress();
    run.check(same(next->bytes(), message_number(i, sizes[i])),
              "messages arrive whole and in order");
  }
  co_return {};
}

template <class End>
task<result<void>> await_end(End& end) {
  const result<message> next = co_await end.receive();
  if (next) co_return error{errc::protocol_violation, "find one message too many"};
  co_return next == errc::end_of_stream ? result<void>{} : next.error();
}

/// Gives the failure that stopped the others, if there was one.
task<result<void>> all_succeed(std::vector<task<result<void>>> all) {
  const std::size_t count = all.size();
  const auto outcome = co_await when_quorum(count, std::move(all));
  for (const auto& each : outcome.results) {
    if (each && !*each && *each != errc::cancelled) co_return *each;
  }
  co_return outcome.reached;
}

task<result<void>> both_succeed(task<result<void>> one, task<result<void>> other) {
  std::vector<task<result<void>>> both;
  both.push_back(std::move(one));
  both.push_back(std::move(other));
  return all_succeed(std::move(both));
}

/// Both ends send, and one or both close while the other may still be receiving.
class channel_recovery {
 public:
  explicit channel_recovery(trial& run) : run_(run) {}

  task<> operator()() {
    const std::function attempt = [this] { return converse(); };
    must(co_await channel::listen(server_address));
    co_await when_all(faults_.see_through(attempt), faults_.strike());
  }

 private:
  task<result<void>> converse() {
    channel_listener door = must(co_await channel::listen(server_address, faults_.any_options()));
    closer_ = run_.below(3);
    task<result<channel>> connecting = channel::connect(server_address, faults_.any_options());
    auto ends = both_succeed(be_end(0, std::move(connecting)), be_end(1, door.accept()));
    co_return co_await ends;
  }

  task<result<void>> be_end(std::size_t side, task<result<channel>> opening) {
    result<channel> end = co_await opening;
    if (!end) co_return end.error();
    auto talk = both_succeed(send_all(*end, sizes_[side]),
                             receive_all(run_, faults_, *end, sizes_[1 - side]));
    result<void> outcome = co_await talk;
    if (outcome && closer_ == 1 - side) outcome = co_await await_end(*end);
    if (outcome) outcome = co_await end->close();
    co_return outcome;
  }

  trial& run_;
  bad_spell faults_{run_};
  std::array<std::vector<std::size_t>, 2> sizes_{faults_.any_sizes(), faults_.any_sizes()};
  std::uint64_t closer_ = 0;  ///< The side that closes first, or 2 for both.
};

/// Streams in both directions that share one connection.
class stream_recovery {
 public:
  explicit stream_recovery(trial& run) : run_(run) {
    methods_.handle_stream("play", std::bind_front(&stream_recovery::handle, this));
    for (auto& each : scripts_) each = {faults_.any_sizes(), faults_.any_sizes()};
  }

  task<> operator()() {
    channel_listener door = must(co_await channel::listen(server_address, faults_.any_options()));
    const std::function attempt = [this] { return visit(); };
    auto use = [&]() -> task<> {
      co_await when_all(faults_.see_through(attempt), faults_.strike());
    };
    const serve_options serving{.memory_bytes = 256 * kib << (4 * run_.below(4))};
    co_await while_serving(door.serve(methods_, serving), use());
  }

 private:
  task<result<void>> visit() {
    result<rpc_client> client = co_await rpc_client::connect(server_address, faults_.any_options());
    if (!client) co_return client.error();
    std::vector<task<result<void>>> streams;
    while (streams.size() < scripts_.size()) {
      streams.push_back(use_once_admitted(*client, streams.size()));
    }
    co_return co_await all_succeed(std::move(streams));
  }

  /// A small budget has no room for one more stream while another holds a large message.
  task<result<void>> use_once_admitted(rpc_client& client, std::size_t number) {
    for (;;) {
      result<void> outcome = co_await use(client, number);
      if (outcome != errc::out_of_resources) co_return outcome;
      if (outcome.error().attachment<not_executed>() == nullptr) co_return outcome;
      static_cast<void>(co_await sleep_for(10ms));
    }
  }

  task<result<void>> use(rpc_client& client, std::size_t number) {
    const stream_options options{.window_bytes = 256 * kib << run_.below(6)};
    result<rpc_stream> stream = co_await client.open_stream("play", options);
    if (!stream) co_return stream.error();
    const std::string name = std::to_string(number);
    result<void> outcome = co_await stream->send(name);
    if (outcome) outcome = co_await be_end(*stream, number, 0);
    if (outcome) outcome = co_await stream->close();
    co_return outcome;
  }

  task<result<void>> handle(rpc_context& /*call*/, rpc_stream& stream) {
    const result<message> name = co_await stream.receive();
    if (!name) co_return name.error();
    co_return co_await be_end(stream, std::stoul(std::string{name->text()}), 1);
  }

  task<result<void>> be_end(rpc_stream& stream, std::size_t number, std::size_t side) {
    auto produce = [&]() -> task<result<void>> {
      const result<void> sent = co_await send_all(stream, scripts_[number][side]);
      stream.finish();
      co_return sent;
    };
    auto talk =
        both_succeed(produce(), receive_all(run_, faults_, stream, scripts_[number][1 - side]));
    result<void> outcome = co_await talk;
    if (outcome) outcome = co_await await_end(stream);
    co_return outcome;
  }

  trial& run_;
  bad_spell faults_{run_};
  rpc_server methods_{
      {.max_calls = 1U << run_.below(3), .stream_window_bytes = 256 * kib << run_.below(6)}};
  std::vector<std::array<std::vector<std::size_t>, 2>> scripts_{1 + run_.below(3)};
};

template <class Play>
task<> recovery(trial& run) {
  Play play{run};
  co_await play();
}

TEST_CASE("a channel delivers all and closes, soon after the faults stop") {
  for_each_seed(recovery<channel_recovery>, {"records moved to the heap", "receives grown"},
                links::varied, million);
}

TEST_CASE("streams deliver all and end, soon after the faults stop") {
  for_each_seed(recovery<stream_recovery>, {"stream send waits for credit"}, links::varied,
                million);
}

}  // namespace
}  // namespace adverb::test
