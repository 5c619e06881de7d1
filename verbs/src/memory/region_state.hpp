#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/verbs/detail/region_keys.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/memory_range.hpp>
#include <adverb/verbs/internal/memory_window.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "domain_state.hpp"
#include "mapping.hpp"

namespace adverb::detail {

inline constinit std::atomic<std::uint64_t> bytes_registered_in_process = 0;

/// What one device has of a region. It is empty for one that is removed or can't reach the memory.
struct registration {
  static result<registration> make(const domain_state& domain, std::size_t device_index,
                                   const memory_range& range, access allowed);

  driver::owned<ibv_mr> native;
  region_keys::pair keys{};
};

/// The `IBV_ACCESS` flags that give a peer the rights in `allowed`.
unsigned native_peer_rights(access allowed, const device_capabilities& device) noexcept;

enum class region_role : std::uint8_t {
  program,     ///< On every device in use, and in the domain's index.
  borrowed,    ///< The host's own registration.
  connection,  ///< The library's own, on one device. Its owner knows when no request uses it.
  shared,      ///< The same, through the registration of a program's region.
};

/// Memory, and its registrations with the devices of a domain.
struct region_state final : region_keys, pinned {
  /// A program's region.
  static result<region> create(const protection_domain& domain, const memory_range& range,
                               access allowed, mapping owned = nullptr);
  /// Null for memory that is not registered.
  static const region_state* of(const registered_slice& slice) noexcept {
    return static_cast<const region_state*>(origin_of(slice).region);
  }

  region_state(region_role its_role, protection_domain its_domain, memory_range its_range,
               access its_access, mapping owned = nullptr);
  ~region_state();

  void set(std::size_t device_index, registration made) noexcept;
  /// Ends all use of it, on the thread that lets go of it. Any thread may then destroy it.
  void retire() noexcept;

  /// Once it is retired: whether destroying it calls a device that `is_slow`.
  [[nodiscard]] bool deregisters_slowly() const noexcept;
  [[nodiscard]] bool is_open_to_peers() const noexcept;
  /// Whether a user of plain memory may keep its registration past its end. No peer may reach
  /// through that what the program has got back.
  [[nodiscard]] bool may_be_shared() const noexcept { return owned_memory || !is_open_to_peers(); }
  /// Whether it holds these bytes of the process's address space.
  [[nodiscard]] bool holds(const registered_slice& plain) const noexcept {
    return !range.dma_buf && range.holds(plain.address(), plain.size());
  }

  region_role role;
  protection_domain domain_handle;
  memory_range range;
  mapping owned_memory;
  std::vector<driver::owned<ibv_mr>> natives;
  std::optional<region_index::place> place;
  /// Those that must not outlive it.
  mutable intrusive_list<memory_window> windows;

 private:
  result<void> register_and_list();

  bool retired_ = false;
};

}  // namespace adverb::detail
