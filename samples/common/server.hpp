#pragma once

#include <adverb/adverb.hpp>

#include <csignal>
#include <string>

namespace sample {

/// Handles the signals of a server process. Create it before anything else, so that no signal is
/// missed.
class server_process {
 public:
  /// Prints "listening on ADDRESS" and runs `serving`. SIGINT or SIGTERM cancels `serving`. SIGUSR1
  /// prints the counters and the outstanding operations of this reactor and of `cores` to standard
  /// error.
  /// Errors: throws `adverb::exception` if `serving` fails, which ends the command.
  adverb::task<void> run(std::string address, adverb::task<adverb::result<void>> serving,
                         const adverb::reactor_group* cores = nullptr);

 private:
  adverb::signal_set stop_signals_{SIGINT, SIGTERM};
  adverb::signal_set report_signals_{SIGUSR1};
};

}  // namespace sample
