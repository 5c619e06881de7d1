#pragma once

#include <adverb/net/simulation.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/verbs/internal/byte_link.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/simulated_device.hpp>

#include <array>
#include <deque>
#include <vector>

#include "link_names.hpp"

namespace adverb::detail::sim {

/// The two directions of one simulated link, in which bytes are late, come in pieces, or never
/// come.
class cable final : public counted, public list_node {
 public:
  cable(link_names names, const simulation_options& options, random_source& random) noexcept;

  /// Once for each side.
  std::unique_ptr<byte_link> plug(role side);

  void cut() noexcept;
  /// That side dies. The other gets what was sent, and then the end.
  void kill(role side) noexcept;
  void silence_until(time_point time) noexcept;
  /// The simulation is over.
  void abandon() noexcept;

  [[nodiscard]] const link_names& names() const noexcept { return names_; }

 private:
  class plug_end;

  /// One without bytes is the end of the stream.
  struct segment {
    time_point arrival;
    std::vector<std::byte> bytes;
  };

  /// One side, and what is on its way to it.
  struct terminal {
    plug_end* plugged = nullptr;
    std::deque<segment> incoming;
    std::size_t incoming_bytes = 0;
    time_point busy_until;  ///< When the last of those bytes will have left the other side.
    bool dead = false;
  };

  result<std::size_t> read(terminal& own, terminal& other, std::span<iovec> into);
  result<std::size_t> write(terminal& own, terminal& other, std::span<iovec> from);
  void strike(terminal& own, terminal& other) noexcept;
  void send(terminal& to, std::vector<std::byte> bytes);
  void send_paced(terminal& to, std::span<const std::byte> bytes);
  void hang_up(terminal& own, terminal& other) noexcept;
  [[nodiscard]] std::optional<time_point> next_arrival(const terminal& at) const noexcept;

  link_names names_;
  fault_rates faults_;
  duration longest_delay_;
  std::uint64_t bytes_per_second_;
  random_source* random_;
  std::size_t capacity_;
  time_point silent_until_;
  std::array<terminal, 2> sides_;
};

}  // namespace adverb::detail::sim
