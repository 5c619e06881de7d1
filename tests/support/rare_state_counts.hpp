#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/rare_state.hpp>

#include <cstddef>
#include <map>
#include <string_view>

namespace adverb::test {

/// Counts the library's `note_rare_state` calls on this thread while it lives. There is one at a
/// time.
class rare_state_counts : adverb::detail::pinned {
 public:
  rare_state_counts() noexcept { adverb::detail::observe_rare_states(&observer_); }
  ~rare_state_counts() { adverb::detail::observe_rare_states(nullptr); }

  [[nodiscard]] std::size_t of(std::string_view name) const {
    const auto found = counts_.find(name);
    return found != counts_.end() ? found->second : 0;
  }

  [[nodiscard]] const std::map<std::string_view, std::size_t>& all() const noexcept {
    return counts_;
  }

 private:
  using observer = adverb::detail::callback<const char*>;

  void add(const char* name) noexcept { ++counts_[name]; }

  std::map<std::string_view, std::size_t> counts_;
  observer observer_ = observer::to<&rare_state_counts::add>(this);
};

}  // namespace adverb::test
