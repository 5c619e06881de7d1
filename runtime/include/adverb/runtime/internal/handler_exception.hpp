#pragma once

#include <adverb/runtime/error.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <exception>

namespace adverb::detail {

/// The error for what a server's handler threw. Call it inside the `catch`.
inline error explain_handler_exception() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& thrown) {
    return error{errc::handler_failed}.with_cause(thrown.what());
  } catch (...) {
    return errc::handler_failed;
  }
}

}  // namespace adverb::detail
