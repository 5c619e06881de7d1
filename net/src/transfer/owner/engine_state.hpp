#pragma once

#include <adverb/net/listener.hpp>
#include <adverb/net/transfer_engine.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/task_handle.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "segment_state.hpp"
#include "session.hpp"
#include "transfer/protocol/rail_settings.hpp"

namespace adverb::detail::transfers {

/// An engine's listeners, and the rails and sessions that come from them.
class engine_state final : public counted {
 public:
  static task<result<transfer_engine>> listen(rail_settings settings,
                                              std::vector<std::string> addresses);

  explicit engine_state(rail_settings settings);
  void on_handle_gone() noexcept override { close(); }

  [[nodiscard]] const protection_domain& domain() const noexcept { return settings_.domain; }
  [[nodiscard]] const counted_ptr<catalog>& offered() const noexcept { return catalog_; }
  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }
  [[nodiscard]] const std::vector<std::string>& bound() const noexcept { return bound_; }

 private:
  /// Of rails, handshakes, and sessions that wait for their peer.
  static constexpr std::size_t max_connections = 16'384;

  static task<void> run(counted_ptr<engine_state> self);
  task<void> take_requests(scope& connections, std::uint8_t listener_index);
  task<void> attend(connection_request request, std::uint8_t listener_index);
  task<result<void>> attach_queue_pair(connection_request request, rail_ticket ticket);
  task<result<void>> accept_rail(connection_request request, std::uint8_t listener_index);
  task<error> serve_rail(session& peer, counted_ptr<served_rail> rail, std::uint8_t listener_index);
  /// For a session that has just lost its last rail. Says whether it is to end.
  task<bool> is_gone_for_good(session& peer) const;
  void close() noexcept;

  rail_settings settings_;
  counted_ptr<catalog> catalog_ = make_counted<catalog>();
  std::vector<listener> listeners_;
  std::vector<std::string> bound_;
  std::vector<std::string> for_peers_;
  std::map<random_id, counted_ptr<session>> sessions_;
  std::map<std::uint64_t, counted_ptr<served_rail>> rails_;
  std::size_t connections_ = 0;
  std::optional<task_handle> serving_;
  bool is_closed_ = false;
};

}  // namespace adverb::detail::transfers
