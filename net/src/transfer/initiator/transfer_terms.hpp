#pragma once

#include <adverb/net/transfer_peer.hpp>

#include <cstdint>
#include <string>

#include "checked_plan.hpp"

namespace adverb::detail::transfers {

/// What a transfer keeps of its options.
struct transfer_terms {
  /// Checks that they suit the plan.
  static result<transfer_terms> from(const transfer_options& options, const checked_plan& plan);

  std::uint64_t lease = 0;
  bool releases = false;
  std::string note;
};

}  // namespace adverb::detail::transfers
