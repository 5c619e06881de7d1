#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <fmt/format.h>

#include "common/payload.hpp"

namespace sample {

/// A failure to connect, with the reason as its cause if a server of the samples gave one.
inline adverb::error with_reason(const adverb::error& failure) {
  const auto* rejection = failure.attachment<adverb::rejection>();
  if (rejection == nullptr || text_of(rejection->private_data).empty()) return failure;
  // Escaped, because the peer chose these bytes and a terminal will show them.
  return failure.with_cause(fmt::format("the server says {:?}", text_of(rejection->private_data)));
}

}  // namespace sample
