#pragma once

#include <adverb/net/grant.hpp>
#include <adverb/verbs/region.hpp>

#include <optional>

#include "grant_book.hpp"

namespace adverb::detail {

class grant_state final : public counted {
 public:
  static grant_state& of(const grant& handle) noexcept { return *handle.state_.share(); }
  /// The grant keeps `channel` alive, of which `book` is a part.
  static result<grant> create(counted& channel, grant_book& book, registered_slice memory,
                              access allowed);
  static task<result<void>> revoke(counted_ptr<grant_state> self);

  grant_state(counted& channel, grant_book& book, pool_cell* cell) noexcept
      : channel_(&channel), book_(book), hold_(cell) {}
  void on_handle_gone() noexcept override { revoke_now(); }

  /// Ends the connection first, unless the peer has released the memory.
  void revoke_now() noexcept;
  /// For a protocol whose own messages tell that the peer has let go, or never had the key.
  void mark_released() noexcept { entry_.settle(true); }
  [[nodiscard]] remote_slice remote() const noexcept { return remote_; }

 private:
  counted_ptr<counted> channel_;
  grant_book& book_;
  buffer_hold hold_;
  std::optional<region> key_;
  remote_slice remote_;
  open_key entry_;
};

}  // namespace adverb::detail
