#include "kv/resp_connection.hpp"

#include <algorithm>
#include <list>

#include "common/output.hpp"
#include "kv/resp_batch.hpp"
#include "kv/resp_parser.hpp"

namespace kv {
namespace {

using adverb::result;
using adverb::task;

/// Each client's allowance outside the budget, so that small commands and replies never wait.
constexpr std::size_t own_input_bytes = resp_parser::usual_capacity + (std::size_t{2} << 10U);
constexpr std::size_t own_reply_bytes = std::size_t{6} << 10U;
constexpr std::size_t least_round_bytes = std::size_t{4} << 10U;
/// A client's time slice: how much it may read, or be answered, before its core serves others.
constexpr std::size_t turn_bytes = std::size_t{256} << 10U;
constexpr std::size_t turn_rounds = 64;
/// The largest value, with its key and framing.
constexpr std::size_t one_value_bytes = max_value_bytes + (std::size_t{64} << 10U);

/// A queue of bytes in separate pieces. A long queue is never copied, and frees memory as it
/// drains.
class piece_queue {
 public:
  [[nodiscard]] bool empty() const noexcept { return pieces_.empty(); }
  [[nodiscard]] std::size_t footprint() const noexcept { return footprint_; }
  [[nodiscard]] std::string& front() noexcept { return pieces_.front(); }
  [[nodiscard]] std::string& back() noexcept { return pieces_.back(); }

  void push(std::string piece) {
    footprint_ += pieces_.emplace_back(std::move(piece)).capacity() + node_bytes;
  }
  void pop() noexcept {
    footprint_ -= front().capacity() + node_bytes;
    pieces_.pop_front();
  }

 private:
  static constexpr std::size_t node_bytes = 80;

  std::list<std::string> pieces_;
  std::size_t footprint_ = 0;
};

/// Serves one client. Some clients write a whole pipeline before they read any reply. So while
/// replies can't be sent, the connection buffers whichever is smaller: the requests or their
/// replies. When the budget has no space for either, TCP or the receive window applies
/// backpressure.
class resp_connection {
 public:
  resp_connection(resp_client& client, store& data, resp_budget& budget,
                  const std::optional<adverb::shared_secret>& secret)
      : link_(*client.link),
        client_(client),
        budget_(budget),
        login_(secret),
        batch_(data, login_) {}

  task<void> answer_commands() {
    while (!gone_) {
      const bool stopped = co_await adverb::stop_requested();
      if (stopped) co_return;
      const bool wants_input = batch_.empty() && fill_batch();
      if (!batch_.empty()) {
        co_await run_round();
        if (takes_a_break(wants_input)) co_await adverb::yield();
      } else if (batch_.is_last() || (wants_input && input_ended_ && read_ahead_.empty())) {
        break;
      } else if (wants_input) {
        co_await receive();
      } else {
        co_await make_room_for_words();
      }
    }
    while (!gone_ && !unsent_.empty()) {
      sent_some_.reset();
      const result<void> waited = co_await sent_some_.wait();
      if (!waited) break;
    }
  }

  task<void> send_replies() {
    for (result<void> going; going;) {
      if (unsent_.empty()) {
        answered_bytes_ = 0;
        has_replies_.reset();
        going = co_await has_replies_.wait();
        continue;
      }
      going = co_await link_.write_all(std::as_bytes(std::span{unsent_.front()}));
      if (!going) break;
      unsent_.pop();
      give_back_surplus();
      sent_some_.set();
    }
    gone_ = true;
  }

 private:
  enum class side : bool { input, replies };

  /// Returns whether the parser needs more input.
  bool fill_batch() {
    using status = resp_parser::status;
    const std::size_t before = parser_.unparsed_bytes();
    const bool had_failed = login_.has_failed();
    status found = status::command;
    while (found == status::command && !batch_.full() && !batch_.is_last()) {
      found = parser_.next();
      if (found == status::command) batch_.add(parser_.words());
    }
    if (found == status::malformed)
      batch_.add_last(fmt::format("ERR Protocol error: {}", parser_.fault()));
    if (login_.has_failed() && !had_failed) log_wrong_secret();
    if (!login_.is_logged_in() && needs_more_memory(found))
      batch_.add_last("ERR Protocol error: unauthenticated command is too long");
    if (!batch_.empty() && login_.is_logged_in())
      client_.has_sent_command.store(true, std::memory_order_relaxed);
    answered_bytes_ += before - parser_.unparsed_bytes();
    return found == status::incomplete;
  }

  [[nodiscard]] bool needs_more_memory(resp_parser::status found) const noexcept {
    return found == resp_parser::status::many_words ||
           (found == resp_parser::status::incomplete &&
            parser_.unparsed_bytes() >= resp_parser::usual_capacity);
  }

  void log_wrong_secret() const {
    sample::log("Redis client {}: permission denied: wrong secret", link_.peer_name());
  }

  /// A command that fits in a time slice is not interrupted, so on a single core it is atomic.
  [[nodiscard]] bool may_finish_command() const noexcept {
    return batch_.within_command() && rounds_in_turn_ < turn_rounds &&
           unsent_.footprint() < turn_bytes;
  }

  bool takes_a_break(bool wants_input) noexcept {
    ++rounds_in_turn_;
    if (may_finish_command()) return false;
    rounds_in_turn_ = 0;
    return !wants_input || !batch_.empty();
  }

  task<void> run_round() {
    const std::size_t needed = batch_.needed_bytes();
    const auto spare_within = [this](std::size_t limit) {
      return limit - std::min(limit, batch_.held_bytes());
    };
    std::size_t spare = spare_within(turn_bytes);
    if (!unsent_.empty() && !may_finish_command()) {
      // An eighth of the read-ahead input counts too. Otherwise one large reply would prevent a
      // long run of SETs from being replaced by their short replies.
      const bool pays = unsent_.footprint() <= answered_bytes_ + (read_ahead_.footprint() / 8);
      if (!pays || !try_promise(side::replies, needed + spare, purpose::bulk))
        co_return co_await wait_for_reader();
    } else if (needed > one_value_bytes ||
               !try_promise(side::replies, needed + spare, purpose::request)) {
      spare = spare_within(least_round_bytes);
      co_await promise(side::replies, needed + spare,
                       needed > one_value_bytes ? purpose::bulk : purpose::reply);
      if (gone_) co_return;
    }

    result<std::string> replies = co_await batch_.run(spare);
    if (!replies) {
      gone_ = true;
    } else if (!replies->empty()) {
      unsent_.push(std::move(*replies));
      has_replies_.set();
    }
    keep_promise();
  }

  task<void> wait_for_reader() {
    if (client_.fell_behind_at.load() == adverb::time_point::max())
      client_.fell_behind_at = adverb::now();
    sent_some_.reset();
    if (input_ended_) {
      static_cast<void>(co_await sent_some_.wait());
    } else {
      co_await adverb::when_any(sent_some_.wait(), read_ahead());
    }
  }

  task<void> read_ahead() {
    constexpr std::size_t first_piece_bytes = 256;
    if (read_ahead_.empty() || filled_ == read_ahead_.back().size()) {
      const std::size_t size =
          std::clamp(read_ahead_.footprint(), first_piece_bytes, turn_bytes / 4);
      // The first piece only detects more input. It does not wait for the budget, because waiting
      // could get other clients dropped.
      if (!read_ahead_.empty()) {
        const result<void> promised = co_await wait_for_promise(side::input, size, purpose::bulk);
        if (!promised) co_return;
      }
      read_ahead_.push(std::string(size, '\0'));
      filled_ = 0;
      keep_promise();
    }
    const auto room = std::as_writable_bytes(std::span{read_ahead_.back()}).subspan(filled_);
    const result<std::size_t> count = co_await link_.read_some(room);
    if (count != adverb::errc::cancelled) filled_ += note_read(count);
  }

  std::size_t note_read(const result<std::size_t>& count) noexcept {
    if (!count) gone_ = true;
    if (count.value_or(0) == 0) input_ended_ = true;
    return count.value_or(0);
  }

  task<void> receive() {
    if (const std::size_t bytes = parser_.bytes_for_room(); bytes > 0) {
      // Only a client that has borrowed nothing yet may wait with `purpose::request`. Otherwise
      // such clients could deadlock.
      const bool is_first = parser_.unparsed_bytes() <= resp_parser::usual_capacity;
      co_await promise(side::input, bytes, is_first ? purpose::request : purpose::bulk);
      if (gone_) co_return;
    }
    std::span<std::byte> room = parser_.room();
    room = room.first(std::min(room.size(), turn_bytes));
    keep_promise();

    if (read_ahead_.empty()) {
      client_.awaits_input.store(true, std::memory_order_relaxed);
      const result<std::size_t> count = co_await link_.read_some(room);
      client_.awaits_input.store(false, std::memory_order_relaxed);
      parser_.commit(note_read(count));
      // After a short read, the next read will suspend anyway, so there is no need to yield.
      if (count.value_or(0) < room.size()) co_return;
    } else {
      parser_.commit(take_read_ahead(room));
    }
    co_await adverb::yield();
  }

  std::size_t take_read_ahead(std::span<std::byte> room) noexcept {
    const std::string& piece = read_ahead_.front();
    const std::size_t end = &piece == &read_ahead_.back() ? filled_ : piece.size();
    const std::size_t count = std::min(room.size(), end - taken_);
    std::ranges::copy(std::as_bytes(std::span{piece}).subspan(taken_, count), room.begin());
    taken_ += count;
    if (taken_ == end) {
      read_ahead_.pop();
      taken_ = 0;
    }
    return count;
  }

  task<void> make_room_for_words() {
    const std::size_t bytes = parser_.bytes_for_words();
    co_await promise(side::input, bytes,
                     bytes > one_value_bytes ? purpose::bulk : purpose::request);
    if (gone_) co_return;
    parser_.make_room_for_words();
    keep_promise();
  }

  // A promise reserves memory in the budget before the memory is allocated. `keep_promise` ends the
  // reservation once a buffer's footprint includes that memory.

  [[nodiscard]] std::size_t bytes_to_borrow() const noexcept {
    const bool for_input = promised_for_ == side::input;
    const std::size_t input =
        parser_.footprint() + read_ahead_.footprint() + (for_input ? promised_bytes_ : 0);
    const std::size_t replies =
        batch_.held_bytes() + unsent_.footprint() + (for_input ? 0 : promised_bytes_);
    return (input - std::min(input, own_input_bytes)) +
           (replies - std::min(replies, own_reply_bytes));
  }

  [[nodiscard]] std::size_t missing_bytes() const noexcept {
    const std::size_t wanted = bytes_to_borrow();
    return wanted - std::min(wanted, client_.borrowed_bytes.load());
  }

  bool try_promise(side which, std::size_t bytes, purpose use) noexcept {
    promised_for_ = which;
    promised_bytes_ = bytes;
    const std::size_t missing = missing_bytes();
    if (missing == 0 || budget_.try_lend(client_, missing, use)) return true;
    promised_bytes_ = 0;
    return false;
  }

  task<result<void>> wait_for_promise(side which, std::size_t bytes, purpose use) {
    if (try_promise(which, bytes, use)) co_return {};
    promised_bytes_ = bytes;
    const result<void> lent = co_await budget_.lend(client_, missing_bytes(), use);
    if (lent == adverb::errc::disconnected) gone_ = true;
    if (!lent) keep_promise();
    co_return lent;
  }

  task<void> promise(side which, std::size_t bytes, purpose use) {
    const result<void> promised = co_await wait_for_promise(which, bytes, use);
    if (!promised) gone_ = true;
  }

  void keep_promise() noexcept {
    promised_bytes_ = 0;
    give_back_surplus();
  }

  void give_back_surplus() noexcept {
    const std::size_t borrowed = client_.borrowed_bytes;
    const std::size_t wanted = bytes_to_borrow();
    if (borrowed > wanted) budget_.take_back(client_, borrowed - wanted);
  }

  resp_link& link_;
  resp_client& client_;
  resp_budget& budget_;
  std::size_t promised_bytes_ = 0;
  side promised_for_ = side::input;

  piece_queue read_ahead_;
  std::size_t taken_ = 0;   ///< Bytes consumed from the first piece.
  std::size_t filled_ = 0;  ///< Bytes filled in the last piece.
  resp_parser parser_;
  resp_login login_;
  resp_batch batch_;
  std::size_t rounds_in_turn_ = 0;
  piece_queue unsent_;
  /// The size of the requests that were parsed since `unsent_` was last empty.
  std::size_t answered_bytes_ = 0;

  adverb::event has_replies_;
  adverb::event sent_some_;
  bool input_ended_ = false;
  bool gone_ = false;
};

}  // namespace

task<void> answer_resp_client(resp_client& client, store& data, resp_budget& budget,
                              const std::optional<adverb::shared_secret>& secret) {
  resp_connection connection{client, data, budget, secret};
  co_await adverb::when_any(connection.send_replies(), connection.answer_commands());
}

}  // namespace kv
