#pragma once

#include <adverb/runtime/detail/text_formatter.hpp>
#include <adverb/runtime/result.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace adverb {

namespace detail {
class driver;
}

enum class device_kind : std::uint8_t { infiniband, roce, iwarp, builtin };

[[nodiscard]] std::string_view to_string(device_kind kind) noexcept;

/// What a device can do. Ask this, not its kind.
struct device_capabilities {
  bool immediate_data = false;
  bool atomics = false;
  bool fenced_reads = false;
  /// A message that finds no receive can wait for one. Without this it ends the connection.
  bool receiver_not_ready_retry = false;
  /// Completions come in order, and a SEND's or WRITE's means that the peer's device has the data.
  bool acknowledged_sends = false;
  /// A READ's target must be writable by the peer. `access::read_target` sees to that.
  bool reads_need_remote_write = false;

  std::uint32_t max_message_bytes = 0;
  std::uint32_t max_queue_depth = 0;
  std::uint32_t max_completion_queue_depth = 0;
  std::uint32_t max_shared_receives = 0;  ///< 0 on a device without shared receive queues.
  std::uint32_t max_elements = 0;         ///< Per scatter/gather list.
  std::uint32_t max_read_elements = 0;    ///< Per scatter list of a READ.
  std::uint8_t max_outgoing_reads = 0;    ///< READs and atomics under way, per connection.
  std::uint8_t max_incoming_reads = 0;

  /// Type 2 memory windows, by which a grant of registered memory needs no registration.
  bool memory_windows = false;
  /// `queue_pair::create` works on it. iWARP connects only by rdma_cm.
  bool manual_connections = false;
  /// A SEND can invalidate a key of the peer's: see `send_work_request::set_invalidated_key`.
  bool remote_invalidation = false;
};

/// An RDMA device or the built-in one. A handle: copy it freely, to any thread.
class device {
 public:
  explicit device(std::shared_ptr<detail::driver> driver) noexcept : driver_(std::move(driver)) {}

  /// The device behind `tcp://` and `shm://`: verbs in software, on any machine.
  [[nodiscard]] static device builtin();
  /// This host's RDMA devices, which may be none, followed by the built-in one. One that can't be
  /// opened is left out. So is one without reliable connections, such as EFA, and the log hook
  /// hears of that once.
  static result<std::vector<device>> list();

  [[nodiscard]] std::string_view name() const noexcept;
  [[nodiscard]] device_kind kind() const noexcept;
  [[nodiscard]] const device_capabilities& capabilities() const noexcept;

  /// Where it sits in the host. Each is empty if the kernel doesn't say, as for a software device.
  [[nodiscard]] std::string pci_address() const;
  [[nodiscard]] std::optional<unsigned> numa_node() const;
  /// The CPUs of its NUMA node that this thread may run on, for `reactor_group_options::cpus`.
  [[nodiscard]] std::vector<std::size_t> nearby_cpus() const;

  /// Null once the device has been removed.
  /// The built-in device's native handles serve only the inline calls of the data path:
  /// `ibv_post_send`, `ibv_post_recv`, `ibv_post_srq_recv`, `ibv_poll_cq` and `ibv_req_notify_cq`.
  [[nodiscard]] ibv_context* native_handle() const noexcept;

  /// For a host that reads the device's `async_fd` itself: adverb no longer touches it, for as long
  /// as any handle to this device exists. Call it before making connections.
  void leave_events_to_host() const noexcept;
  /// The host then passes each event here, from any thread, before it acknowledges the event. Those
  /// that concern the host's own objects are ignored.
  void forward_event(const ibv_async_event& event) const;

  bool operator==(const device&) const = default;

 private:
  friend detail::driver;
  std::shared_ptr<detail::driver> driver_;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::device_kind> : adverb::detail::text_formatter {};
