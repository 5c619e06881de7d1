#pragma once

#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace adverb {

/// One part of a bulk transfer. `local` and `remote` must have the same length, which may be any
/// size.
struct transfer {
  registered_slice local;
  remote_slice remote;
};

/// The attachment of a bulk transfer's error. Get it with `error.attachment<transfer_progress>()`.
struct transfer_progress {
  std::size_t parts = 0;                  ///< The number of leading parts that completed in full.
  std::uint64_t bytes = 0;                ///< The number of leading bytes that completed.
  std::optional<work_completion> failed;  ///< The completion of the first failed piece, if posted.
};

}  // namespace adverb
