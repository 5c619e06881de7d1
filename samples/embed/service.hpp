#pragma once

// What the three host loops have in common: the service that they run, and their command line.

#include <adverb/adverb.hpp>

#include <chrono>
#include <string>

namespace embed {

struct settings {
  std::string address;
  adverb::channel_options channel;
  std::chrono::milliseconds tick_interval{};
};

/// An echo server for `adverb-echo send`, which ends at SIGINT or SIGTERM. Throws if it fails.
adverb::task<void> serve_echo(adverb::channel_listener listener);
adverb::task<void> listen_and_serve_echo(settings given);

/// The host's own work, which its timer calls: prints "tick N".
void tick();

/// Runs the service in a loop of its own, with `tick` at each interval.
using host_loop = void (*)(const settings& given);

int main_with(const std::string& host_name, host_loop run, int argc, const char* const* argv);

}  // namespace embed
