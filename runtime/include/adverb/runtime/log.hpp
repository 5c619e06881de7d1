#pragma once

#include <adverb/runtime/error.hpp>

#include <functional>

namespace adverb {

/// Installs the log hook. adverb never prints anything. Instead it passes the hook every error that
/// no call can return, such as an exception from a server's handler. If no hook is installed, these
/// errors are discarded.
///
/// Calls to the hook are serialized. Each runs on the thread where the error occurred, which may be
/// one of adverb's own threads. The hook must not call `set_log_hook`. It may throw only
/// `std::bad_alloc`, in which case the error is discarded.
void set_log_hook(std::function<void(const error&)> hook);

namespace detail {
void log(const error& failure) noexcept;
}

}  // namespace adverb
