#pragma once

#include <adverb/runtime/result.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

namespace adverb::detail {

/// The bits of the features that this end offers: the first of `names` has the lowest. Those that
/// the environment lists in `variable` are left out. Errors: invalid_argument, for an unknown name.
inline result<std::uint8_t> offered_features(const char* variable,
                                             std::span<const std::string_view> names) {
  unsigned features = (1U << names.size()) - 1;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): adverb never changes the environment.
  const char* const disabled = std::getenv(variable);
  for (std::string_view rest = disabled != nullptr ? disabled : ""; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    const auto known = std::ranges::find(names, name);
    if (known == names.end()) {
      return error{errc::invalid_argument}
          .with_cause("{} has the unknown name \"{}\"", variable, name)
          .with_remedy(fmt::format("use any of {}", fmt::join(names, ",")));
    }
    features &= ~(1U << static_cast<unsigned>(known - names.begin()));
  }
  return static_cast<std::uint8_t>(features);
}

}  // namespace adverb::detail
