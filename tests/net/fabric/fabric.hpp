#pragma once

// What the tests of connecting share. All addresses here are the VM's.

#include <optional>
#include <string>
#include <string_view>

#include "support/channel_pair.hpp"
#include "support/environment.hpp"
#include "support/process.hpp"

namespace adverb::test {

/// An interface with no RDMA device, as a cluster's management network has, while this lives.
class front_end : adverb::detail::pinned {
 public:
  front_end();
  ~front_end();

  /// With a free port.
  static constexpr std::string_view address = "10.78.2.1:0";
};

/// Drops every packet between rxe0 and rxe1, and no others, while it lives.
class cut_cable : adverb::detail::pinned {
 public:
  cut_cable();
  ~cut_cable();
};

/// The defaults, with patience for emulation, on these devices only.
[[nodiscard]] channel_options on_devices(std::string_view devices);
[[nodiscard]] device device_named(std::string_view name);
[[nodiscard]] ibv_qp_attr attributes_of(const queue_pair& qp);
/// The entries that have `text`.
[[nodiscard]] std::size_t count_logged(const log_capture& log, std::string_view text);

/// Both ends of a connection to `to`, where `server` listens.
task<channel_pair> channels_by(std::string to, channel_listener& server, channel_options options);

}  // namespace adverb::test
