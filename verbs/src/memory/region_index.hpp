#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/fork.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>

namespace adverb::detail {

struct region_state;

/// The regions that a program has in one domain, by address. They may overlap.
class region_index : pinned {
 public:
  /// No two regions ever have the same one.
  struct place {
    auto operator<=>(const place&) const = default;

    unsigned size_bits = 0;
    std::uint64_t address = 0;
    std::uint64_t serial = 0;
  };

  place add(region_state& region, std::uint64_t address, std::uint64_t size) {
    const change marked{is_changing_};
    return regions_.emplace(place{bits_of(size), address, ++last_serial_}, &region).first->first;
  }

  void remove(const place& of) noexcept {
    const change marked{is_changing_};
    regions_.erase(of);
  }

  /// These two give null if there is none.
  [[nodiscard]] region_state* at(const place& wanted) const noexcept {
    const auto found = regions_.find(wanted);
    return found != regions_.end() ? found->second : nullptr;
  }

  [[nodiscard]] region_state* after(const place& last) const noexcept {
    const auto found = regions_.upper_bound(last);
    return found != regions_.end() ? found->second : nullptr;
  }

  /// Asks `suits` of the regions that may hold these bytes. Of each size, only those that start
  /// within that size of `address` can.
  template <class Predicate>
  [[nodiscard]] const region_state* find(std::uint64_t address, std::uint64_t size,
                                         Predicate suits) const noexcept {
    auto next = regions_.lower_bound({bits_of(size)});
    while (next != regions_.end()) {
      const unsigned bits = next->first.size_bits;
      const std::uint64_t largest = ~std::uint64_t{0} >> (64 - bits);
      for (next = regions_.lower_bound({bits, address - std::min(address, largest)});
           next != regions_.end() && next->first < place{bits, address + 1}; ++next) {
        if (suits(*next->second)) return next->second;
      }
      next = regions_.lower_bound({bits + 1});
    }
    return nullptr;
  }

 private:
  struct change : pinned {
    explicit change(std::atomic<bool>& its_flag) noexcept : flag(its_flag) { flag = true; }
    ~change() { flag = false; }

    std::atomic<bool>& flag;
  };

  /// A child of `fork` can't mend a map that another thread was changing. It only loses the use of
  /// windows for plain spans of the regions that it has inherited.
  void forget_all_if_torn() noexcept {
    if (is_changing_.exchange(false)) std::construct_at(&regions_);
  }

  static unsigned bits_of(std::uint64_t size) noexcept {
    return 64U - static_cast<unsigned>(std::countl_zero(size));
  }

  std::map<place, region_state*> regions_;
  std::uint64_t last_serial_ = 0;
  std::atomic<bool> is_changing_ = false;
  fork_hook on_fork_{callback<>::to<&region_index::forget_all_if_torn>(this)};
};

}  // namespace adverb::detail
