#pragma once

#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace adverb {

/// One part of a bulk transfer. Its two sides have the same length, which may be any.
struct transfer {
  registered_slice local;
  remote_slice remote;
};

/// What the error of a bulk transfer carries: `error.attachment<transfer_progress>()`.
struct transfer_progress {
  std::size_t parts = 0;                  ///< How many parts, from the first on, completed whole.
  std::uint64_t bytes = 0;                ///< How many bytes, from the first on, completed.
  std::optional<work_completion> failed;  ///< The piece after them, if it was posted.
};

}  // namespace adverb
