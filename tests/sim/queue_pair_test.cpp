#include <array>

#include "message_log.hpp"
#include "support/channel_pair.hpp"

namespace adverb::test {
namespace {

/// A client that uses every kind of operation, from many coroutines, on a server that has posted a
/// receive for each message that may come.
class exercise {
 public:
  static task<> perform(trial& run) {
    exercise one{run};
    co_await one.connect();
    if (!one.client_ || !one.server_) co_return;
    auto all = when_all(one.work_and_close(), one.receive_all(),
                        one.party_.destroy_one_of(one.client_, one.server_));
    co_await all;
    one.log_.close(one.party_.calm());
    std::uint64_t count = 0;
    std::memcpy(&count, one.counter_.bytes().data(), sizeof count);
    run.check(count >= one.added_ && count <= one.added_ + one.perhaps_added_,
              "each atomic takes effect once, and a cancelled one never");
  }

 private:
  static constexpr std::size_t messages = 16;
  static constexpr std::size_t longest_message = 3000;

  explicit exercise(trial& run) : run_(run) { std::ranges::fill(counter_.bytes(), std::byte{}); }

  task<> connect() {
    const std::string name = fmt::format("sim://{}", run_.below(UINT64_MAX));
    listener door = must(co_await listen(name, run_.any_queue_pair_options()));
    auto both = when_all(party_.finish(adverb::connect(name, run_.any_queue_pair_options())),
                         party_.finish(with_timeout(20s, accept(door))));
    auto [client, server] = co_await both;
    client_ = if_any(std::move(client));
    server_ = if_any(std::move(server));
  }

  task<result<queue_pair>> accept(listener& door) {
    result<connection_request> request = co_await door.next_request();
    if (!request) co_return request.error();
    result<queue_pair> pair = request->prepare();
    while (pair && receives_.size() < messages) {
      const registered_slice into = run_.take(longest_message);
      receives_.emplace_back(pair->prepare_recv(into), into);
      if (const result<void> posted = receives_.back().first.post(); !posted) pair = posted.error();
    }
    if (!pair) co_return pair.error();
    const result<void> established = co_await pair->establish();
    if (!established) co_return established.error();
    co_return pair;
  }

  task<> receive_all() {
    for (auto& [request, into] : receives_) {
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
    const transfer part{run_.take(source.size()), remote(source)};
    task<bool> reading = move(part, opcode::read);
    const bool done = co_await reading;
    run_.check(!done || holds(part.local.bytes(), source.size()), "a READ gives the peer's bytes");
    run_.retire(part.local);
  }

  task<> write() {
    const registered_slice target = run_.take(run_.any_size());
    const transfer part{run_.take(target.size()), remote(target)};
    fill(part.local.bytes(), target.size());
    task<bool> writing = move(part, opcode::write);
    const bool done = co_await writing;
    run_.retire(part.local);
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
  party party_{run_};
  message_log log_{run_};
  registered_slice counter_ = run_.take(sizeof(std::uint64_t));
  std::optional<queue_pair> client_;
  std::optional<queue_pair> server_;
  std::vector<std::pair<receive_request, registered_slice>> receives_;
  std::size_t sends_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t perhaps_added_ = 0;
};

task<> exercises(trial& run) { return several(run, 3, exercise::perform, std::ref(run)); }

TEST_CASE("queue pairs keep their promises for every seed") { for_each_seed(exercises); }

}  // namespace
}  // namespace adverb::test
