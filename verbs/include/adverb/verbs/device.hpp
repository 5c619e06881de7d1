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

/// The features and limits of a device. Check these rather than the `device_kind`.
struct device_capabilities {
  bool immediate_data = false;
  bool atomics = false;
  /// A READ may have `send_flags::fence`.
  bool fenced_reads = false;
  /// A message that arrives when no receive is posted can be retried (RNR retry). If this is false,
  /// such a message ends the connection.
  bool receiver_not_ready_retry = false;
  /// Completions arrive in order, and the completion of a SEND or WRITE means that the peer's
  /// device has received the data.
  bool acknowledged_sends = false;
  /// The local buffer of a READ must be registered for remote write access. `access::read_target`
  /// adds that access where it is needed.
  bool reads_need_remote_write = false;

  std::uint32_t max_message_bytes = 0;
  std::uint32_t max_queue_depth = 0;
  std::uint32_t max_completion_queue_depth = 0;
  std::uint32_t max_shared_receives = 0;  ///< 0 on a device without shared receive queues.
  std::uint32_t max_elements = 0;         ///< The maximum number of SGEs in a work request.
  std::uint32_t max_read_elements = 0;    ///< The maximum number of SGEs in a READ.
  std::uint8_t max_outgoing_reads = 0;    ///< READs and atomics in flight, per connection.
  std::uint8_t max_incoming_reads = 0;

  /// The device has type 2 memory windows, so a grant of memory that is already registered needs no
  /// further registration.
  bool memory_windows = false;
  /// `queue_pair::create` works on the device. This is false on iWARP, which connects only through
  /// rdma_cm.
  bool manual_connections = false;
  /// A SEND can invalidate one of the peer's rkeys: see `send_work_request::set_invalidated_key`.
  bool remote_invalidation = false;
};

/// A handle to an RDMA device or to the built-in device. It may be copied to any thread.
class device {
 public:
  explicit device(std::shared_ptr<detail::driver> driver) noexcept : driver_(std::move(driver)) {}

  /// Returns the built-in device, a software implementation of verbs that works on any machine. It
  /// carries `tcp://` and `shm://` connections.
  [[nodiscard]] static device builtin();
  /// Returns this host's RDMA devices, if any, followed by the built-in device. Devices that can't
  /// be opened are skipped. A device without RC queue pairs, such as EFA, is also skipped, and is
  /// reported once to the log hook.
  static result<std::vector<device>> list();

  [[nodiscard]] std::string_view name() const noexcept;
  [[nodiscard]] device_kind kind() const noexcept;
  [[nodiscard]] const device_capabilities& capabilities() const noexcept;

  /// The device's PCI address and NUMA node. Each is empty if the kernel doesn't report it, as for
  /// a software device.
  [[nodiscard]] std::string pci_address() const;
  [[nodiscard]] std::optional<unsigned> numa_node() const;
  /// The CPUs of the device's NUMA node that the calling thread may run on. The list is suitable
  /// for `reactor_group_options::cpus`.
  [[nodiscard]] std::vector<std::size_t> nearby_cpus() const;

  /// Returns the verbs context, or null once the device has been removed.
  ///
  /// The native handles of the built-in device support only the inline data-path calls:
  /// `ibv_post_send`, `ibv_post_recv`, `ibv_post_srq_recv`, `ibv_poll_cq` and `ibv_req_notify_cq`.
  [[nodiscard]] ibv_context* native_handle() const noexcept;

  /// Stops adverb from using the device's `async_fd`, for an application that reads asynchronous
  /// events itself. The setting lasts as long as any handle to this device exists. Call this before
  /// creating connections.
  void leave_events_to_host() const noexcept;
  /// Passes an asynchronous event to adverb. After `leave_events_to_host`, the application must
  /// call this for every event before it acknowledges the event. Any thread may call it. Events
  /// about the application's own verbs objects are ignored.
  void forward_event(const ibv_async_event& event) const;

  bool operator==(const device&) const = default;

 private:
  friend detail::driver;
  std::shared_ptr<detail::driver> driver_;
};

}  // namespace adverb

template <>
struct fmt::formatter<adverb::device_kind> : adverb::detail::text_formatter {};
