#pragma once

#include <adverb/net/connection_request.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

namespace sample {

inline constexpr std::size_t max_clients = 256;

/// An idle connection never notices that its peer's host has died, so servers wait only this long.
inline constexpr std::chrono::minutes idle_limit{5};

/// Serves one client. If it fails without having answered the request, the client is rejected,
/// with the error's message as the private data.
using client_handler =
    std::function<adverb::task<adverb::result<void>>(adverb::connection_request&)>;

/// Prints "listening on ADDRESS" and gives each client a task of its own, until SIGINT or SIGTERM
/// stops them all. A client that fails ends alone, with a line on standard error.
/// Throws `adverb::exception` if it can't listen.
adverb::task<void> serve_until_signal(std::string address, client_handler handler);

}  // namespace sample
