#pragma once

#include <adverb/net/simulation.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>

#include <map>
#include <string>

#include "transport/link_greeter.hpp"

namespace adverb::detail::sim {

class cable;

/// The listeners and the links of this thread's simulation.
class fabric : pinned {
 public:
  fabric(const simulation_options& options, random_source& random) noexcept;
  ~fabric();

  result<std::unique_ptr<acceptor>> listen(const std::string& name, accept_queue& arrivals);
  result<std::unique_ptr<endpoint>> connect(const std::string& name);

  void cut(std::string_view name) noexcept;
  void partition(std::string_view name, duration length);

 private:
  class sim_acceptor;

  const simulation_options& options_;
  random_source& random_;
  std::map<std::string, sim_acceptor*, std::less<>> listeners_;
  std::map<std::string, time_point, std::less<>> silent_until_;
  intrusive_list<cable> cables_;
  std::uint64_t connections_ = 0;
};

}  // namespace adverb::detail::sim
