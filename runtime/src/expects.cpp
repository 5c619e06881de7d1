#include <adverb/runtime/detail/expects.hpp>

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

namespace adverb::detail {

void abort_on_broken_precondition(const char* rule, std::source_location where) noexcept {
  fmt::print(stderr, "adverb: {} ({}:{})\n", rule, where.file_name(), where.line());
  std::abort();
}

}  // namespace adverb::detail
