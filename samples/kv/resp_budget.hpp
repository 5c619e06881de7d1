#pragma once

#include <adverb/adverb.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <list>
#include <vector>

#include "common/output.hpp"
#include "kv/resp_client.hpp"

namespace kv {

/// The memory that the Redis clients of all cores share. When none is free, a client waits on the
/// reactor that created the budget. That reactor then drops stalled clients that hold memory.
class resp_budget {
 public:
  resp_budget(std::size_t bytes, std::list<resp_client>& clients)
      : bytes_(bytes), clients_(clients) {}

  /// Any core may call these three.
  [[nodiscard]] bool try_lend(resp_client& client, std::size_t bytes, purpose use) noexcept;
  /// Errors: cancelled; disconnected, if the client has gone or was dropped meanwhile.
  adverb::task<adverb::result<void>> lend(resp_client& client, std::size_t bytes, purpose use);
  void take_back(resp_client& client, std::size_t bytes) noexcept;

  /// Grants memory to waiting clients, until cancelled.
  adverb::task<void> run();

 private:
  struct waiter;

  [[nodiscard]] std::size_t ceiling(purpose use) const noexcept;
  [[nodiscard]] bool lend_if_free(resp_client& client, std::size_t bytes, purpose use) noexcept;
  adverb::task<adverb::result<void>> wait_in_line(resp_client* client, std::size_t bytes,
                                                  purpose use);
  void answer_waiters() noexcept;
  [[nodiscard]] const waiter* neediest_in_bulk() const noexcept;
  [[nodiscard]] std::size_t shortfall(const waiter* in_bulk) const noexcept;
  void drop_stalled_clients();

  std::size_t bytes_;
  std::atomic<std::size_t> lent_bytes_ = 0;
  /// The number of waiting clients, for each purpose.
  std::array<std::atomic<std::size_t>, 3> waiting_{};
  adverb::mailbox home_ = adverb::reactor::current().mailbox();

  std::list<resp_client>& clients_;
  std::vector<waiter*> waiters_;  ///< The oldest first.
  adverb::event has_waiters_;
  bool newest_is_next_ = false;
  sample::log_once log_drop_;
};

}  // namespace kv
