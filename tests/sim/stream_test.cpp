#include <deque>
#include <functional>

#include "party.hpp"

namespace adverb::test {
namespace {

/// What one end of a stream is to send, and how far the two ends have got with that.
struct direction {
  std::vector<std::size_t> sizes;
  std::uint64_t window_limit = 0;
  std::size_t sent = 0;
  std::size_t received = 0;
  bool finished = false;
};

struct stream_script {
  direction upload;
  direction download;
  /// Neither end stops, aborts or drops it, and it has no deadline.
  bool undisturbed = false;
  bool handler_ran = false;
  bool handler_succeeded = false;
};

/// Every message is a piece of this, which saves making a pattern for each.
std::span<const std::byte> content_of(const direction& way, std::size_t index) {
  static const std::vector<std::byte> all = pattern(400'000, 1);
  return std::span{all}.subspan(index, way.sizes[index]);
}

/// Both ends of the streams of one trial.
class stream_play {
 public:
  explicit stream_play(trial& run) : run_(run) {
    methods_.handle_stream("play", std::bind_front(&stream_play::handle, this));
    methods_.handle(
        "echo", [](rpc_context&, message request) -> task<result<message>> { co_return request; });
  }

  task<> operator()() {
    co_await serving(run_, methods_, several(run_, 2, &stream_play::visit, this));
  }

 private:
  task<> visit() {
    party own{run_};
    std::optional<rpc_client> client = if_any(co_await own.attempt(
        rpc_client::connect("sim://server", run_.any_channel_options()), own.late_handshake()));
    auto all = when_all(several(run_, 3, &stream_play::use, this, &own, &client),
                        own.destroy_if_doomed(client));
    co_await all;
  }

  direction any_direction(std::uint64_t window_limit, std::uint64_t max_message_bytes) {
    direction way{.window_limit = window_limit};
    const std::uint64_t usual = run_.one_in(12) ? 40'000 : 3000;
    for (std::uint64_t left = run_.below(run_.one_in(4) ? 40 : 6); left > 0; --left) {
      const std::uint64_t size = run_.below(run_.one_in(200) ? 300'000 : usual >> run_.below(6));
      way.sizes.push_back(std::min(size, max_message_bytes - 8));
    }
    return way;
  }

  task<> use(party* own, std::optional<rpc_client>* client) {
    if (!*client) co_return;
    const std::uint64_t limit = (*client)->channel().max_message_bytes();
    stream_options options{.window_bytes = 256 * kib << run_.below(3)};
    const std::string number = std::to_string(scripts_.size());
    stream_script& script = scripts_.emplace_back(
        stream_script{any_direction(options_.stream_window_bytes, limit),
                      any_direction(options.window_bytes, limit), !run_.one_in(3)});
    if (!script.undisturbed && run_.one_in(4)) options.timeout = 4 * run_.short_while();

    result<rpc_stream> stream = co_await (*client)->open_stream("play", options);
    result<void> outcome = stream ? result<void>{} : stream.error();
    if (outcome) outcome = co_await stream->send(number);
    if (outcome) outcome = co_await converse(*stream, script, script.upload, script.download);
    if (outcome && !script.undisturbed && run_.one_in(4)) co_return;
    if (outcome) outcome = co_await stream->close();

    run_.check(!outcome || script.handler_succeeded, "close succeeds only if the handler did");
    if (!outcome && script.undisturbed && own->calm()) run_.check(false, outcome.error().message());
    if (!outcome && outcome.error().attachment<not_executed>() != nullptr) {
      co_await run_.pause();
      run_.check(!script.handler_ran, "a stream that was not executed has had no handler");
    }
    stream = error{errc::closed};
    if (*client) static_cast<void>(co_await own->finish((*client)->call("echo")));
  }

  task<result<void>> handle(rpc_context& /*call*/, rpc_stream& stream) {
    const result<message> number = co_await stream.receive();
    if (!number) co_return number.error();
    stream_script& script = scripts_.at(std::stoul(std::string{number->text()}));
    script.handler_ran = true;
    const result<void> outcome = co_await converse(stream, script, script.download, script.upload);
    // A careless handler returns success whatever happened to its sends.
    const bool careless = !script.undisturbed && run_.one_in(2);
    script.handler_succeeded = outcome || careless;
    co_return careless ? result<void>{} : outcome;
  }

  task<result<void>> converse(rpc_stream& stream, const stream_script& script, direction& out,
                              direction& in) {
    auto both = when_all(produce(stream, script, out), consume(stream, in));
    const auto [produced, consumed] = co_await both;
    co_return produced ? consumed : produced;
  }

  task<result<void>> produce(rpc_stream& stream, const stream_script& script, direction& way) {
    while (way.sent < way.sizes.size()) {
      if (run_.one_in(16)) co_await dawdle();
      duration limit = duration::max();
      if (!script.undisturbed && run_.one_in(8)) limit = run_.short_while();
      if (!script.undisturbed && run_.one_in(16)) stream.abort(errc::application);
      const result<void> sent =
          co_await with_timeout(limit, stream.send(content_of(way, way.sent)));
      if (!sent) {
        // This must not make the stream look complete.
        stream.finish();
        co_return sent;
      }
      ++way.sent;
      check_window(way);
    }
    way.finished = true;
    stream.finish();
    co_return {};
  }

  /// Only one message may go beyond the window.
  void check_window(const direction& way) {
    std::size_t unread = 0;
    std::size_t largest = 0;
    for (std::size_t i = way.received; i < way.sent; ++i) unread += way.sizes[i];
    for (const std::size_t size : way.sizes) largest = std::max(largest, size);
    run_.check(unread <= std::max<std::uint64_t>(way.window_limit, largest) + largest,
               "no more than a window is unread");
  }

  task<result<void>> consume(rpc_stream& stream, direction& way) {
    for (;;) {
      if (run_.one_in(16)) co_await dawdle();
      const bool hasty = run_.one_in(4);
      const duration limit = hasty ? run_.short_while() : duration::max();
      const result<message> next = co_await with_timeout(limit, stream.receive());
      if (hasty && next == errc::timed_out) continue;
      if (!next && next != errc::end_of_stream) co_return next.error();
      if (!next) break;
      run_.check(
          way.received < way.sizes.size() && same(next->bytes(), content_of(way, way.received)),
          "messages arrive whole and in order");
      ++way.received;
    }
    run_.check(way.finished && way.received == way.sizes.size(),
               "a stream that was cut short is not complete");
    co_return {};
  }

  /// Now and then for long enough that a quiet stream gives its credit back.
  task<> dawdle() {
    const duration length = run_.one_in(16) ? duration{2500ms} : run_.short_while();
    static_cast<void>(co_await sleep_for(length));
  }

  trial& run_;
  rpc_server_options options_{.max_calls = 1U << run_.below(4),
                              .stream_window_bytes = 256 * kib << run_.below(3)};
  rpc_server methods_{options_};
  std::deque<stream_script> scripts_;
};

task<> streams(trial& run) {
  stream_play play{run};
  co_await play();
}

TEST_CASE("streams keep their promises for every seed") {
  for_each_seed(
      streams,
      {"stream send waits for credit", "stream window grown", "stream aborted by its client",
       "stream past its deadline", "message for a stream that has ended"},
      links::fast, million);
}

}  // namespace
}  // namespace adverb::test
