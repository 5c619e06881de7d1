#pragma once

#include <adverb/net/reconnecting_client.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/backoff.hpp>
#include <adverb/runtime/task_handle.hpp>

#include <optional>
#include <string>
#include <vector>

namespace adverb::detail {

/// A `reconnecting_client`'s servers, and its connections to them.
///
/// Only a call makes it connect, so an idle client does not poll a server that is down. It connects
/// in a task of the reactor's, so a silent server delays no call while another is connected.
class server_set final : public counted {
 public:
  struct server {
    /// Whether the connection with this `generation` still takes calls.
    [[nodiscard]] bool is_usable(std::uint64_t seen) const {
      return generation == seen && client && client->status();
    }

    std::string address;
    std::optional<rpc_client> client;
    std::uint64_t generation = 0;  ///< Counts its connections.
    time_point connected_at;
    std::optional<task_handle> connecting;
    std::optional<error> failure;  ///< Of the last try to connect.
    backoff pauses;
    time_point next_try;
  };

  server_set(std::vector<std::string> addresses, const reconnect_options& options);
  void on_handle_gone() noexcept override;

  /// The connected server with the fewest open calls, or null. It is `avoided` only if there is no
  /// other. Begins the connects that are due, in the caller's node of a simulation.
  server* pick(const server* avoided, node_id node);
  /// For when `pick` gave null. Succeeds when it is worth calling that again.
  /// Errors: cancelled; closed; why there is no server, at `deadline` or if waiting can't help.
  task<result<void>> wait_for_server(time_point deadline);

  [[nodiscard]] duration give_up_after() const noexcept { return options_.give_up_after; }
  /// The addresses, for messages.
  [[nodiscard]] const std::string& names() const noexcept { return names_; }

 private:
  void leave(server& gone) noexcept;
  void begin_connect(server& to, node_id node);
  void on_connected(server& to, result<rpc_client> outcome) noexcept;
  [[nodiscard]] error explain_absence() const;

  reconnect_options options_;
  std::string names_;
  std::vector<server> servers_;
  std::size_t first_choice_ = 0;  ///< Servers with equal loads take turns.
  event changed_;
  bool is_closed_ = false;
};

}  // namespace adverb::detail
