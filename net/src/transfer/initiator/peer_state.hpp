#pragma once

#include <adverb/net/transfer_peer.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/task_handle.hpp>
#include <adverb/verbs/region.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "known_segments.hpp"
#include "request_log.hpp"
#include "routes.hpp"
#include "striper.hpp"
#include "transfer/protocol/rail_settings.hpp"

namespace adverb::detail::transfers {

/// An initiator's rails to one engine. A task for each route connects it, and does so again
/// whenever its rail has failed.
class peer_state final : public counted {
 public:
  static task<result<transfer_peer>> connect(rail_settings settings, std::string to);

  peer_state(rail_settings its_settings, std::string its_address, region scratch, node_id node);
  void on_handle_gone() noexcept override { close(errc::closed); }

  /// Asks for a segment's keys, with `open`, `check` or `begin_write`, and keeps what it learns.
  task<result<std::pair<segment_identity, segment_keys>>> ask_for_keys(request asked,
                                                                       bool* was_sent = nullptr);

  /// Whether any route leads, or may lead, over an RDMA device.
  [[nodiscard]] bool may_have_rdma() const noexcept;
  [[nodiscard]] std::vector<rail_counters> counters() const;
  /// `failure`, with the peer, and for a loss of the engine with what happened to the rails.
  [[nodiscard]] error with_context(const error& failure, literal operation) const noexcept;
  /// Queues a request that must arrive. Without memory for that, it closes instead.
  void post(const request& asked) noexcept;

  const rail_settings settings;
  const std::string address;
  request_log requests{settings.stall_limit, settings.give_up_after};
  striper stripes;
  known_segments segments;
  semaphore write_permits{max_open_writes};
  std::uint64_t last_write = 0;
  std::uint64_t mapped_bytes = 0;
  std::optional<error> closed;

 private:
  struct path final : counted {
    route way;
    rail_counters counters;
    /// It is to the address that the program gave, so the engine there is the one that is meant.
    bool is_named = false;
    bool is_retired = false;
    std::optional<task_handle> keeper;
    event has_tried;
  };

  counted_ptr<path> add_path(const route& way);
  void start_keeper(const counted_ptr<path>& along, std::optional<rail_connections> first);
  static task<void> keep(counted_ptr<peer_state> self, counted_ptr<path> along,
                         std::optional<rail_connections> ends);
  task<result<void>> connect_rail(path& along, rail_connections& ends, duration retry_for);
  /// Gives the reason why it failed.
  task<error> use_rail(path& along, rail_connections ends);
  /// Checks a welcome, and moves on to a new session or a new run if it tells of one.
  result<void> follow(const path& along, const welcome& greeting, std::uint64_t sessions_before);
  void replace_routes(const path& named, const welcome& greeting);
  /// Does nothing for a route that it has.
  void keep_route(const route& way, bool is_named);
  void add_fallback(const path& better);
  void close(const error& reason) noexcept;

  region scratch_;
  node_id node_;
  random_id initiator_ = draw_random_id();
  std::vector<counted_ptr<path>> paths_;
  /// The owner's run and session, and how many sessions there have been.
  std::pair<std::uint64_t, std::uint64_t> session_;
  std::uint64_t sessions_ = 0;
};

}  // namespace adverb::detail::transfers
