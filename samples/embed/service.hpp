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

/// An echo server for `adverb-echo send`. It runs until SIGINT or SIGTERM. Throws if serving fails.
adverb::task<void> serve_echo(adverb::channel_listener listener);
adverb::task<adverb::result<void>> listen_and_serve_echo(settings given);

/// Prints "tick N". The host loop's timer calls it, as an example of the host's own work.
void tick();

/// A function that runs the service in a host loop, and calls `tick` at each interval.
using host_loop = void (*)(const settings& given);

int main_with(const std::string& host_name, host_loop run, int argc, const char* const* argv);

}  // namespace embed
