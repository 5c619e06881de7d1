#pragma once

#include <adverb/net/grant.hpp>
#include <adverb/verbs/region.hpp>

#include <optional>

#include "channel/channel_state.hpp"

namespace adverb::detail {

class grant_state final : public counted {
 public:
  static grant_state& of(const grant& handle) noexcept { return *handle.state_.share(); }
  static result<grant> create(const counted_ptr<channel_state>& owner, registered_slice memory,
                              access allowed);
  static task<result<void>> revoke(counted_ptr<grant_state> self);

  grant_state(counted_ptr<channel_state> owner, pool_cell* cell) noexcept
      : owner_(std::move(owner)), hold_(cell) {}
  void on_handle_gone() noexcept override { revoke_now(); }

  /// For a protocol whose own messages tell that the peer has let go, or never had the key.
  void mark_released() noexcept { entry_.settle(true); }
  [[nodiscard]] remote_slice remote() const noexcept { return remote_; }

 private:
  void revoke_now() noexcept;

  counted_ptr<channel_state> owner_;
  buffer_hold hold_;
  std::optional<region> key_;
  remote_slice remote_;
  open_key entry_;
};

}  // namespace adverb::detail
