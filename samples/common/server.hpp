#pragma once

#include <adverb/adverb.hpp>

#include <csignal>
#include <string>

namespace sample {

/// The life of a server process. Make it first of all, so that no signal is missed.
class server_process {
 public:
  /// Prints "listening on ADDRESS" and runs `serving`, which SIGINT or SIGTERM asks to stop.
  /// Failures that concern one client go to standard error. Throws if `serving` fails.
  adverb::task<void> run(std::string address, adverb::task<adverb::result<void>> serving);

 private:
  adverb::signal_set signals_{SIGINT, SIGTERM};
};

}  // namespace sample
