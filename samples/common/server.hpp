#pragma once

#include <adverb/adverb.hpp>

#include <csignal>
#include <string>

namespace sample {

/// The life of a server process. Make it first of all, so that no signal is missed.
class server_process {
 public:
  /// Prints "listening on ADDRESS" and runs `serving`, which SIGINT or SIGTERM asks to stop.
  /// Failures that concern one client go to standard error. So do, at SIGUSR1, the counters and the
  /// outstanding operations of this reactor and of `cores`. Throws if `serving` fails.
  adverb::task<void> run(std::string address, adverb::task<adverb::result<void>> serving,
                         const adverb::reactor_group* cores = nullptr);

 private:
  adverb::signal_set stop_signals_{SIGINT, SIGTERM};
  adverb::signal_set report_signals_{SIGUSR1};
};

}  // namespace sample
