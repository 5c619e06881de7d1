#pragma once

#include <adverb/runtime/error.hpp>

#include <functional>

namespace adverb {

/// The library prints nothing. It hands this hook each failure that no call can return, such as
/// the exception of a server's handler. Without a hook they are dropped.
///
/// One call runs at a time, on the thread where the failure happened, which may be one of the
/// library's own. The hook must not call this
/// function, and must throw nothing but `std::bad_alloc`, which drops the failure.
void set_log_hook(std::function<void(const error&)> hook);

namespace detail {
void log(const error& failure) noexcept;
}

}  // namespace adverb
