#include "kv/resp_server.hpp"

#include "kv/resp_batch.hpp"
#include "kv/resp_parser.hpp"
#include "kv/resp_reply.hpp"

namespace kv {
namespace {

using adverb::result;
using adverb::task;

constexpr std::size_t max_resp_clients = 10'000;
/// Some clients write a whole pipeline before they read. Past this much, they are made to wait.
constexpr std::size_t most_unsent_bytes = std::size_t{256} << 20U;

class resp_connection {
 public:
  resp_connection(adverb::file_descriptor socket, store& data)
      : socket_(std::move(socket)), batch_(data) {}

  task<void> run() { co_await adverb::when_all(answer_commands(), send_replies()); }

 private:
  task<void> answer_commands() {
    for (result<void> going; going && !batch_.is_last();) {
      const bool used_up = fill_batch();
      going = co_await batch_.run(unsent_);
      has_news_.set();
      if (going && unsent_.size() > most_unsent_bytes) {
        has_room_.reset();
        going = co_await has_room_.wait();
      }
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

  /// After a failure it goes on emptying the buffer, so that the other task never waits for ever.
  task<void> send_replies() {
    for (std::string sending; !finished_ || !unsent_.empty();) {
      if (unsent_.empty()) {
        has_news_.reset();
        const result<void> waited = co_await has_news_.wait();
        if (!waited) co_return;
      }
      sending.swap(unsent_);
      has_room_.set();
      const result<void> sent = co_await socket_.write_all(std::as_bytes(std::span{sending}));
      if (!sent) socket_.close();
      resp::empty_buffer(sending);
    }
  }

  adverb::stream_socket socket_;
  resp_parser parser_;
  resp_batch batch_;
  std::string unsent_;
  adverb::event has_news_;
  adverb::event has_room_;
  bool finished_ = false;
};

task<void> attend_resp_client(adverb::file_descriptor socket, store* data) {
  resp_connection connection{std::move(socket), *data};
  co_await connection.run();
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
