#include "kv/resp_server.hpp"

#include "kv/resp_batch.hpp"
#include "kv/resp_parser.hpp"
#include "kv/resp_reply.hpp"

namespace kv {
namespace {

using adverb::result;
using adverb::task;

constexpr std::size_t max_resp_clients = 10'000;
/// Some clients write a whole pipeline before they read, so replies are kept for them. When a core
/// keeps more than this, a client that is far behind is dropped.
constexpr std::size_t most_unsent_bytes = std::size_t{512} << 20U;
constexpr std::size_t far_behind_bytes = std::size_t{1} << 20U;
constinit thread_local std::size_t unsent_on_this_core = 0;

class resp_connection {
 public:
  resp_connection(adverb::file_descriptor socket, store& data)
      : socket_(std::move(socket)), batch_(data) {}

  resp_connection(resp_connection&&) = delete;
  ~resp_connection() { unsent_on_this_core -= counted_; }

  task<void> run() { co_await adverb::when_all(answer_commands(), send_replies()); }

 private:
  task<void> answer_commands() {
    for (result<void> going; going && !batch_.is_last();) {
      const bool used_up = fill_batch();
      going = co_await batch_.run(unsent_);
      has_news_.set();
      count_unsent();
      if (unsent_on_this_core > most_unsent_bytes && counted_ > far_behind_bytes) socket_.close();
      if (socket_.native_handle() < 0) break;
      // The replies get their chance to go before more are made.
      if (counted_ > far_behind_bytes) co_await adverb::yield();
      if (!going || !used_up || batch_.is_last()) continue;
      const result<std::size_t> count = co_await socket_.read_some(parser_.room());
      if (count.value_or(0) == 0) break;
      parser_.commit(*count);
    }
    finished_ = true;
    has_news_.set();
  }

  /// Says whether the input is used up.
  bool fill_batch() {
    while (!batch_.full() && !batch_.is_last()) {
      switch (parser_.next()) {
        case resp_parser::status::command: batch_.add(parser_.words()); break;
        case resp_parser::status::incomplete: return true;
        case resp_parser::status::malformed:
          batch_.add_last(fmt::format("ERR Protocol error: {}", parser_.fault()));
      }
    }
    return false;
  }

  void count_unsent() noexcept {
    unsent_on_this_core -= std::exchange(counted_, unsent_.size() + sending_.size());
    unsent_on_this_core += counted_;
  }

  task<void> send_replies() {
    while (!finished_ || !unsent_.empty()) {
      if (unsent_.empty()) {
        has_news_.reset();
        const result<void> waited = co_await has_news_.wait();
        if (!waited) co_return;
      }
      sending_.swap(unsent_);
      const result<void> sent = co_await socket_.write_all(std::as_bytes(std::span{sending_}));
      if (!sent) socket_.close();
      resp::empty_buffer(sending_);
      count_unsent();
    }
  }

  adverb::stream_socket socket_;
  resp_parser parser_;
  resp_batch batch_;
  std::string unsent_;
  std::string sending_;
  std::size_t counted_ = 0;
  adverb::event has_news_;
  bool finished_ = false;
};

task<void> attend_resp_client(adverb::file_descriptor socket, store* data) {
  resp_connection connection{std::move(socket), *data};
  try {
    co_await connection.run();
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "a Redis client was dropped for want of memory\n");
  }
}

task<void> hand_to_core(adverb::file_descriptor socket, store& data, std::size_t core,
                        adverb::semaphore& places) {
  auto attending =
      adverb::run_on(data.cores()[core], &attend_resp_client, std::move(socket), &data);
  static_cast<void>(co_await attending);
  places.release();
}

}  // namespace

task<void> serve_resp(adverb::socket_listener listener, store& data) {
  adverb::semaphore places{max_resp_clients};
  const auto take_clients = [&](adverb::scope& clients) -> task<void> {
    for (std::size_t core = 0;; core = (core + 1) % data.cores().size()) {
      const result<void> admitted = co_await places.acquire();
      if (!admitted) co_return;
      result<adverb::stream_socket> socket = co_await listener.accept();
      if (socket) {
        clients.spawn(hand_to_core(socket->release(), data, core, places));
      } else {
        // Out of descriptors, most likely, until a client leaves.
        places.release();
        static_cast<void>(co_await adverb::sleep_for(std::chrono::milliseconds{50}));
      }
    }
  };
  co_await adverb::with_scope(take_clients);
}

}  // namespace kv
