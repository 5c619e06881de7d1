#pragma once

#include <optional>
#include <string>

namespace adverb::detail::sim {

/// What a fault can call a link by. A node's name is empty for an end that is in no node.
struct link_names {
  std::string client_node;
  std::string server_node;
  std::string listener;
};

/// The links that a fault strikes: all of one node or listener, or those between two.
struct link_selector {
  [[nodiscard]] bool selects(const link_names& link) const noexcept {
    const auto is_server = [&link](const std::string& name) {
      return name == link.listener || name == link.server_node;
    };
    return (one == link.client_node && (!other || is_server(*other))) ||
           (is_server(one) && (!other || *other == link.client_node));
  }

  std::string one;
  std::optional<std::string> other;
};

}  // namespace adverb::detail::sim
