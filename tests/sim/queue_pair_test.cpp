#include <array>

#include "message_log.hpp"
#include "party.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// A client that uses every kind of operation, from many coroutines, on a server that posts its
/// receives ahead, or late, or takes its messages from a shared receive queue.
class exercise {
 public:
  static task<> perform(trial& run) {
    exercise one{run};
    co_await one.connect();
    if (!one.client_ || !one.server_) co_return;
    auto all = when_all(one.work_and_close(), one.receive_all(),
                        one.party_.suffer(one.address_, one.client_, one.server_));
    co_await all;
    one.log_.close(one.party_.calm());
    std::uint64_t count = 0;
    std::memcpy(&count, one.counter_.bytes().data(), sizeof count);
    run.check(count >= one.added_ && count <= one.added_ + one.perhaps_added_,
              "each atomic takes effect once, and a cancelled one never");
  }

 private:
  enum class receiving : std::uint8_t { ahead, late, shared };

  static constexpr std::size_t messages = 16;
  static constexpr std::size_t longest_message = 3000;

  explicit exercise(trial& run) : run_(run) { std::ranges::fill(counter_.bytes(), std::byte{}); }

  task<> connect() {
    listener door = must(co_await listen(address_, run_.any_queue_pair_options()));
    task<result<queue_pair>> connecting = adverb::connect(address_, run_.any_queue_pair_options());
    auto both = when_all(party_.finish(std::move(connecting), party_.late_handshake()),
                         party_.finish(accept(door), party_.late_handshake(), 20s));
    auto [client, server] = co_await both;
    client_ = if_any(std::move(client));
    server_ = if_any(std::move(server));
  }

  task<result<queue_pair>> accept(listener& door) {
    result<connection_request> request = co_await door.next_request();
    if (!request) co_return request.error();
    result<queue_pair> pair = prepare(*request);
    while (pair && !shared_ && receives_.size() < messages) {
      const registered_slice into = run_.take(longest_message);
      receives_.emplace_back(pair->prepare_recv(into), into);
      if (receiving_ == receiving::late) continue;
      if (const result<void> posted = receives_.back().first.post(); !posted) pair = posted.error();
    }
    if (!pair) co_return pair.error();
    const result<void> established = co_await pair->establish();
    if (!established) co_return established.error();
    co_return pair;
  }

  result<queue_pair> prepare(connection_request& request) {
    const bool can_wait = request.device().capabilities().receiver_not_ready_retry;
    if (receiving_ == receiving::late && !can_wait) receiving_ = receiving::ahead;
    queue_pair_options options = run_.any_queue_pair_options();
    if (receiving_ != receiving::ahead) options.rnr_retry = rnr_retry_forever;
    if (receiving_ == receiving::shared) {
      const auto depth = static_cast<std::uint32_t>(can_wait ? 1 + run_.below(4) : messages);
      auto made = shared_receive_queue::create(run_.domain(), request.device(),
                                               {.depth = depth, .buffer_size = longest_message});
      if (!made) return made.error();
      options.receive_queue = &shared_.emplace(std::move(*made));
    }
    return request.prepare(options);
  }

  task<> receive_shared() {
    for (;;) {
      const bool ended = !server_ || !server_->status();
      const duration limit = ended || run_.one_in(2) ? duration{1s} : run_.short_while();
      const result<shared_receive> got = co_await party_.finish(shared_->recv(), errc{}, limit);
      if (!got && (ended || got != errc::timed_out)) break;
      if (!got) continue;
      // The queue is a buffer short meanwhile.
      co_await run_.pause();
      log_.arrived(got->buffer.bytes().first(got->completion.byte_length()));
    }
  }

  task<> receive_all() {
    if (shared_) co_await receive_shared();
    for (auto& [request, into] : receives_) {
      if (receiving_ == receiving::late) {
        co_await run_.pause();
        // Longer than a stopped send may wait.
        if (!party_.calm() && run_.one_in(16)) static_cast<void>(co_await sleep_for(5s));
        if (!request.post()) break;
      }
      result<work_completion> got = error{errc::timed_out};
      while (got == errc::timed_out)
        got = co_await party_.attempt(request.completion(), errc::disconnected);
      if (got) log_.arrived(into.bytes().first(got->byte_length()));
      run_.retire(into);
    }
  }

  task<> work_and_close() {
    co_await several(run_, 6, &exercise::work, this);
    // A send's success does not mean that it has arrived.
    if (client_) static_cast<void>(co_await party_.finish(client_->flush(remote(counter_))));
    co_await run_.pause();
    client_.reset();
  }

  task<> work() {
    constexpr std::array kinds{&exercise::send, &exercise::read, &exercise::write, &exercise::add};
    for (std::uint64_t left = run_.below(20); left > 0 && client_; --left) {
      task<> step = (this->*kinds[run_.below(kinds.size())])();
      co_await step;
      if (run_.one_in(4)) co_await run_.pause();
    }
  }

  task<> send() {
    if (sends_++ >= messages) co_return;
    const registered_slice from =
        run_.take(std::clamp(run_.any_size(), message_log::shortest, longest_message));
    const std::size_t number = log_.compose(from.bytes());
    const auto sent = co_await party_.attempt(client_->send(from));
    log_.settle(number, sent);
    run_.retire(from);
  }

  task<> read() {
    const registered_slice source = run_.take(run_.any_size());
    fill(source.bytes(), source.size());
    co_await read_and_compare(source);
  }

  task<> read_and_compare(registered_slice source) {
    const loan into{party_, source.size()};
    const transfer part{into.slice(), remote(source)};
    task<bool> reading = move(part, opcode::read);
    const bool done = co_await reading;
    run_.check(!done || holds(into.contents(), source.size()), "a READ gives the peer's bytes");
  }

  task<> write() {
    const registered_slice target = run_.take(run_.any_size());
    std::optional<loan> from{std::in_place, party_, target.size()};
    const transfer part{from->slice(), remote(target)};
    fill(part.local.bytes(), target.size());
    task<bool> writing = move(part, opcode::write);
    const bool done = co_await writing;
    from.reset();
    if (done && client_) co_await read_and_compare(target);
  }

  /// As a bulk transfer, as a prepared request, or as a plain operation.
  task<bool> move(const transfer& part, opcode kind) {
    const bool reads = kind == opcode::read;
    if (run_.one_in(3)) {
      const std::span parts{&part, 1};
      task<result<void>> bulk = reads ? client_->read(parts) : client_->write(parts);
      co_return (co_await party_.attempt(std::move(bulk))).has_value();
    }
    if (run_.one_in(2)) {
      send_request request = reads ? client_->prepare_read(part.local, part.remote)
                                   : client_->prepare_write(part.local, part.remote);
      co_return (co_await party_.attempt(request.execute())).has_value();
    }
    auto plain =
        reads ? client_->read(part.local, part.remote) : client_->write(part.local, part.remote);
    co_return (co_await party_.attempt(std::move(plain))).has_value();
  }

  task<> add() {
    if (!client_->device().capabilities().atomics) co_return;
    const auto before = co_await party_.attempt(client_->fetch_add(remote(counter_), 1));
    if (before != errc::timed_out) ++(before ? added_ : perhaps_added_);
  }

  /// Both ends are in one domain.
  [[nodiscard]] remote_slice remote(registered_slice memory) const {
    return client_->describe(memory).value();
  }

  trial& run_;
  std::string address_ = fmt::format("sim://{}", run_.below(UINT64_MAX));
  receiving receiving_ = static_cast<receiving>(run_.below(3));
  party party_{run_};
  message_log log_{run_};
  registered_slice counter_ = run_.take(sizeof(std::uint64_t));
  std::optional<shared_receive_queue> shared_;
  std::optional<queue_pair> client_;
  std::optional<queue_pair> server_;
  std::vector<std::pair<receive_request, registered_slice>> receives_;
  std::size_t sends_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t perhaps_added_ = 0;
};

task<> exercises(trial& run) { return several(run, 3, exercise::perform, std::ref(run)); }

TEST_CASE("queue pairs keep their promises for every seed") {
  for_each_seed(exercises, {"CQE overtook an earlier one", "pending request withdrawn",
                            "posted request stopping", "grace period over for a request",
                            "requests wait for room", "stale CQE discarded",
                            "region destroyed under a request", "SEND waits on RNR"});
}

}  // namespace
}  // namespace adverb::test
