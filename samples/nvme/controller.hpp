#pragma once

#include <adverb/runtime/socket_address.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "nvme/connecting.hpp"
#include "nvme/pages.hpp"

namespace nvme {

inline constexpr std::uint16_t max_io_queues = 1024;

/// What is exported, and to whom.
struct subsystem_description {
  [[nodiscard]] bool allows(const host_identity& host) const noexcept;

  std::string nqn;
  disk_shape disk;
  std::vector<std::string> allowed_hosts = {};  ///< If empty, every host is allowed.
};

/// What the admin queue has to do for a command.
struct admin_reply {
  enum class step : std::uint8_t {
    none,
    hold,  ///< Leave the command outstanding.
    end_io_queues,
    sync,  ///< Sync the disk before answering.
  };

  completion done = {};
  step first = step::none;
  page data = {};                    ///< Padded with zeros to the size of `target`.
  adverb::remote_slice target = {};  ///< Empty unless there is data for the host.
};

/// One host's association with the subsystem, or with the discovery service: its properties, its
/// features, and the answers to its admin commands. It does no I/O.
class controller {
 public:
  /// `port` is the address at which the host reached the subsystem. `subsystem` must outlive the
  /// controller.
  controller(const subsystem_description& subsystem, std::uint16_t id, connect_request request,
             adverb::socket_address port)
      : subsystem_(subsystem), id_(id), request_(std::move(request)), port_(port) {}

  /// Executes any command except Connect.
  [[nodiscard]] admin_reply execute(command given);
  /// Returns the completion for an I/O queue's Connect. The caller checks for a duplicate queue.
  [[nodiscard]] completion check_io_queue(const connect_request& request) const noexcept;
  /// Marks the controller as failed in CSTS, until the host resets it.
  void fail() noexcept;

  [[nodiscard]] std::uint16_t id() const noexcept { return id_; }
  [[nodiscard]] const host_identity& host() const noexcept { return request_.host; }
  [[nodiscard]] bool is_discovery() const noexcept {
    return request_.subsystem_nqn == discovery_nqn;
  }
  /// Returns 0 if there is no timeout.
  [[nodiscard]] std::chrono::milliseconds keep_alive_timeout() const noexcept;

 private:
  [[nodiscard]] completion get_property(command given) const noexcept;
  [[nodiscard]] admin_reply set_property(command given) noexcept;
  [[nodiscard]] admin_reply identify(command given) const;
  [[nodiscard]] admin_reply get_log_page(command given) const;
  [[nodiscard]] completion get_feature(command given) const noexcept;
  [[nodiscard]] completion set_feature(command given) noexcept;

  const subsystem_description& subsystem_;
  std::uint16_t id_;
  connect_request request_;
  adverb::socket_address port_;
  std::uint32_t configuration_ = 0;  ///< The property CC.
  std::uint32_t status_ = 0;         ///< The property CSTS.
  std::uint16_t io_queues_ = max_io_queues;
  std::uint32_t wanted_events_ = 0;
  std::uint8_t event_requests_ = 0;
};

}  // namespace nvme
