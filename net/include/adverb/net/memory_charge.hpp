#pragma once

#include <cstdint>

namespace adverb {

namespace detail {
class memory_account;
enum class charge_kind : std::uint8_t { small, request, reply };
}  // namespace detail

/// A number of bytes that count against a peer's share of its server's budget until this object is
/// destroyed. A charge must not outlive the `channel_budget` that created it.
class memory_charge {
 public:
  memory_charge() = default;
  memory_charge(memory_charge&& other) noexcept { swap(other); }
  memory_charge& operator=(memory_charge other) noexcept {
    swap(other);
    return *this;
  }
  ~memory_charge() {
    if (bytes_ > 0) shrink_to(0);
  }

  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }
  /// Reduces the charge to `bytes`. Does nothing if the charge is already that small.
  void shrink_to(std::uint64_t bytes) noexcept;

 private:
  friend detail::memory_account;
  void swap(memory_charge& other) noexcept;

  detail::memory_account* account_ = nullptr;
  std::uint64_t bytes_ = 0;
  detail::charge_kind kind_ = detail::charge_kind::small;
  bool is_overdraft_ = false;
};

}  // namespace adverb
