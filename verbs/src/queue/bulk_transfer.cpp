#include "bulk_transfer.hpp"

#include <adverb/runtime/detail/task_group.hpp>
#include <adverb/verbs/detail/operation.hpp>
#include <adverb/verbs/internal/memory_user.hpp>
#include <adverb/verbs/internal/transfer_cursor.hpp>

#include <algorithm>

#include "queue_pair_state.hpp"
#include "request_checks.hpp"
#include "request_errors.hpp"

namespace adverb::detail {
namespace {

/// Each of a few coroutines takes the next piece and awaits it. So the pieces go out in order, and
/// each rejoins the send queue behind whoever else is waiting.
class bulk_transfer final : memory_user {
 public:
  bulk_transfer(counted_ptr<queue_pair_state> connection, opcode kind,
                std::span<const transfer> parts) noexcept
      : connection_(std::move(connection)), kind_(kind), cursor_(parts) {
    note_new_use();
  }

  ~bulk_transfer() { end_uses(); }

  task<void> move_pieces(send_flags flags) {
    connection_status& status = connection_->status();
    const std::uint64_t piece_limit = std::min(connection_->options().bulk_piece_bytes,
                                               connection_->rules().limits.max_message_bytes);
    while (cursor_.has_more()) {
      const transfer_progress position = cursor_.position();
      // The connection may have ended because this part's region has gone.
      if (status.is_ending())
        co_return cursor_.fail(status.with_context(status.loss(), phrase_for(kind_)), position);
      const transfer next = cursor_.take(piece_limit);
      operation<send_entry, 1> piece{connection_, kind_, next.local, &next.remote, flags};
      const result<work_completion> moved = co_await piece;
      if (!moved) cursor_.fail(moved.error(), position);
    }
  }

  [[nodiscard]] result<void> outcome() const { return cursor_.outcome(); }

 private:
  void list_regions(region_visitor visit) override { cursor_.list_regions(visit); }

  void on_region_destroyed() noexcept override {
    connection_->status().abort(region_destroyed_error());
  }

  counted_ptr<queue_pair_state> connection_;
  opcode kind_;
  transfer_cursor cursor_;
};

post_error check_part(const request_rules& rules, opcode kind, const transfer& part) noexcept {
  ibv_sge unused{};
  const post_error found = bind(rules, kind, part.local.slice(0, 0), unused);
  if (found != post_error::none) return found;
  if (!part.remote.valid()) return post_error::invalid_remote_slice;
  return part.remote.size() == part.local.size() ? post_error::none : post_error::lengths_differ;
}

}  // namespace

result<void> check_transfer(queue_pair_state& connection, opcode kind,
                            std::span<const transfer> parts) {
  for (const transfer& part : parts) {
    const post_error found = check_part(connection.rules(), kind, part);
    if (found == post_error::none) continue;
    return connection.status()
        .with_context(explain(found, connection.rules()), phrase_for(kind))
        .with_attachment(transfer_progress{});
  }
  return {};
}

task<result<void>> transfer_in_bulk(counted_ptr<queue_pair_state> connection, opcode kind,
                                    std::span<const transfer> parts) {
  constexpr std::uint32_t widest_window = 32;
  if (const result<void> valid = check_transfer(*connection, kind, parts); !valid) co_return valid;
  bulk_transfer bulk{connection, kind, parts};
  const std::uint32_t window =
      std::clamp(connection->rules().limits.send_depth / 2, 1U, widest_window);
  // With a CQE for each quarter of the window, that is refilled before it runs dry.
  const std::uint32_t signal_interval = (window + 3) / 4;
  task_group movers;
  try {
    for (std::uint32_t i = 1; i <= window; ++i) {
      movers.spawn(
          bulk.move_pieces(i % signal_interval == 0 ? send_flags::signalled : send_flags::none));
    }
  } catch (const std::bad_alloc&) {
    // Fewer only take longer.
    if (movers.empty()) throw;
  }
  co_await movers.join();
  co_return bulk.outcome();
}

}  // namespace adverb::detail
