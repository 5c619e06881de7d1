#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/connection_memory.hpp>
#include <adverb/verbs/internal/driver.hpp>

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

namespace adverb::detail {

/// A type 2 memory window: a key to a part of a region, which a work request can make or kill.
///
/// No region can be deregistered under a window, so one that goes closes its windows, from
/// whichever thread. All else here belongs to the connection's reactor.
class memory_window : list_node {
 public:
  /// In this order, so that the window is freed first.
  struct natives {
    driver::owned<ibv_mr> region;
    driver::owned<ibv_mw> window;
  };

  /// Both of these are slow verbs.
  static result<driver::owned<ibv_mw>> allocate(const connection_memory& on);
  static void close_all(const region_state& going) noexcept;
  /// Whether `attach` would succeed now.
  [[nodiscard]] static bool can_cover(const connection_memory& on,
                                      const registered_slice& memory) noexcept;

  memory_window(const connection_memory& on, driver::owned<ibv_mw> native) noexcept;
  memory_window(memory_window&&) = delete;
  ~memory_window() { close(); }

  /// The latest one. Only its low 8 bits can change.
  [[nodiscard]] std::uint32_t key() const noexcept { return key_; }
  /// The region whose end would close it, or null. It may be gone, and so is only a name.
  [[nodiscard]] const region_keys* region() const noexcept { return region_; }

  /// Ties it to the slice's region, or to a live one that holds plain memory, if windows can be
  /// bound to that.
  [[nodiscard]] bool attach(const registered_slice& memory, access allowed) noexcept;
  /// These two give the request to post, unless nothing is left to do. `end_request` follows that.
  [[nodiscard]] std::optional<ibv_send_wr> bind(std::uint32_t new_key) noexcept;
  [[nodiscard]] std::optional<ibv_send_wr> invalidate() noexcept;
  void end_request() noexcept;
  /// Once it is invalidated. Says whether it can be attached again.
  [[nodiscard]] bool detach() noexcept;

  /// No request may be posted afterwards. Dropping the result is a slow verb, and kills the key.
  natives close() noexcept;
  /// Frees one that is detached, off the reactor.
  void dispose() noexcept { on_.dispose(std::move(natives_.window)); }

 private:
  friend intrusive_list<memory_window>;

  /// Needs the domain's mutex.
  natives take_natives() noexcept;
  std::optional<ibv_send_wr> begin_request(ibv_wr_opcode opcode) noexcept;

  const connection_memory& on_;
  natives natives_;     ///< Guarded by the domain's mutex while it is attached.
  natives in_request_;  ///< A work request points to them.
  const region_keys* region_ = nullptr;
  ibv_mw_bind_info extent_{};
  std::uint32_t key_;
};

}  // namespace adverb::detail
