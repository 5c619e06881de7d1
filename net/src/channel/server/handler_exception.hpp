#pragma once

#include <adverb/runtime/error.hpp>

#include <exception>

namespace adverb::detail {

/// The error for what a server's handler threw. Call it inside the `catch`.
inline error explain_handler_exception() {
  try {
    throw;
  } catch (const std::exception& thrown) {
    return error{errc::handler_failed}.with_cause(thrown.what());
  } catch (...) {
    return errc::handler_failed;
  }
}

}  // namespace adverb::detail
