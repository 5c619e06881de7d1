#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/text_formatter.hpp>

#include <fmt/format.h>

#include <source_location>
#include <string>

namespace adverb {

/// An operation that a task is waiting for, as listed by `reactor::outstanding`.
struct outstanding_operation {
  std::string kind;  ///< Such as "read from" or "sleep".
  std::string peer;  ///< Empty if the operation has no peer.
  duration age;
  /// The location of the `co_await` in the application's code, rather than of one inside adverb.
  std::source_location awaited_at;
};

/// Formats one line, such as "read from rdma://10.0.0.1:7471, for 2.501 s, at server.cpp:42".
[[nodiscard]] std::string to_string(const outstanding_operation& operation);

}  // namespace adverb

template <>
struct fmt::formatter<adverb::outstanding_operation> : adverb::detail::text_formatter {};
