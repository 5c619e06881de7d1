#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/detail/timer.hpp>
#include <adverb/verbs/internal/endpoint.hpp>

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "completion/completion_engine.hpp"
#include "connection_status.hpp"

namespace adverb::detail {

/// The native queue pairs that take receives from one shared queue, by the device's number.
///
/// A NIC erases the CQEs of a queue pair that is destroyed, and each would be a buffer lost to all.
/// So one whose connection has ended stays here, failed, until its LAST_WQE_REACHED event.
class shared_queue_members : pinned {
 public:
  class member : pinned {
   public:
    member(shared_queue_members& owner, std::uint32_t native_number, std::uint32_t number,
           connection_status& connection) noexcept
        : id(connection.id()),
          number(number),
          status(&connection),
          owner_(owner),
          native_number_(native_number) {}

    std::uint64_t id;
    std::uint32_t number;
    connection_status* status;  ///< Null once the connection has ended.

   private:
    friend shared_queue_members;

    void on_event(const error& reported) noexcept;
    void finish_leaving() noexcept;

    shared_queue_members& owner_;
    std::uint32_t native_number_;
    std::unique_ptr<completion_engine::attachment> attachment_;
    std::unique_ptr<endpoint> endpoint_;
    timer patience_{callback<>::to<&member::finish_leaving>(this)};
  };

  /// `drain` delivers the CQEs that the shared queue's CQ holds.
  explicit shared_queue_members(callback<> drain) noexcept : drain_(drain) {}

  /// Gives the number by which the program knows the connection. The device's own won't do: it may
  /// go to the next connection while a message of this one still waits.
  std::uint32_t add(std::uint32_t native_number, connection_status& connection);
  /// Or null.
  [[nodiscard]] const member* find(std::uint32_t native_number) const noexcept {
    const auto found = members_.find(native_number);
    return found != members_.end() ? &found->second : nullptr;
  }

  /// Takes over a queue pair whose connection has ended, and destroys it once the device has given
  /// its receives back, or after `patience`. That is zero if it has been destroyed already.
  void retire(std::uint32_t native_number, std::unique_ptr<endpoint> connection,
              std::unique_ptr<completion_engine::attachment> attachment,
              duration patience) noexcept;

  /// Ends every connection, and leaves no queue pair.
  void end_all(const error& reason) noexcept;

 private:
  std::uint32_t unused_number() const noexcept;

  callback<> drain_;
  std::unordered_map<std::uint32_t, member> members_;
};

}  // namespace adverb::detail
