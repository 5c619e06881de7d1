#pragma once

#include <adverb/net/simulation.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "link_names.hpp"
#include "node.hpp"
#include "transport/link_greeter.hpp"

namespace adverb::detail::sim {

class cable;

/// The nodes, the listeners and the links of this thread's simulation.
class fabric : pinned {
 public:
  fabric(const simulation_options& options, random_source& random) noexcept;
  ~fabric();

  result<std::unique_ptr<acceptor>> listen(const std::string& name, accept_queue& arrivals);
  task<result<std::unique_ptr<endpoint>>> connect(std::string name);

  /// Makes it on first use.
  node& node_named(const std::string& name);
  [[nodiscard]] node* find_node(std::string_view name) noexcept;
  [[nodiscard]] bool has_had_listener(std::string_view name) const noexcept {
    return listeners_.contains(name);
  }

  void set_bandwidth(const std::string& listener, std::uint64_t bytes_per_second) {
    bandwidths_[listener] = bytes_per_second;
  }

  void cut(const link_selector& links) noexcept;
  void partition(link_selector links, duration length);
  void crash(node& victim, duration downtime) noexcept;

 private:
  class sim_acceptor;

  /// An address that is or was listened on.
  struct listener_entry {
    sim_acceptor* acceptor = nullptr;
    node_id owner = node_id::none;
  };

  struct silence {
    link_selector links;
    time_point until;
  };

  [[nodiscard]] std::string name_of(node_id id) const;
  [[nodiscard]] bool has_crashed(node_id id) const noexcept;
  [[nodiscard]] time_point end_of_silence(const link_names& link) const noexcept;
  std::unique_ptr<endpoint> add_link(link_names names, sim_acceptor& server);

  const simulation_options& options_;
  random_source& random_;
  std::deque<node> nodes_;  ///< A node's id is one more than its position.
  std::map<std::string, listener_entry, std::less<>> listeners_;
  std::map<std::string, std::uint64_t> bandwidths_;  ///< By listener.
  std::vector<silence> silences_;
  intrusive_list<cable> cables_;
  std::uint64_t connections_ = 0;
};

}  // namespace adverb::detail::sim
