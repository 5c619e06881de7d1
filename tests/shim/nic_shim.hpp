#pragma once

// The shim sits between a test program and rdma-core, and makes Soft-RoCE behave in some ways like
// a NIC. It is no hardware: it shows only that adverb copes with what is modelled here.
//
// A program made by `adverb_add_shim_test` steers it through this header:
//
//   shim::scoped_settings slow{{.registration_delay = 50ms}};
//   shim::call_log log;
//   ...
//   CHECK(log.calls(shim::verb::register_memory).size() == 1);
//
// Any other program gets it by LD_PRELOAD=libadverb-nic-shim.so. In both, ADVERB_SHIM gives the
// settings to start with: a list of `nic`, the name of a switch, or NAME=VALUE, each for all
// devices or after `DEVICE:`. Delays are in microseconds, and enums and errors are numbers:
//
//   ADVERB_SHIM=nic,delay=50000,rxe1:zero_guid,rxe0:query_error=5
//
// Everything here may be used from any thread.

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace adverb::test::shim {

/// How a device behaves. The defaults change nothing.
///
/// adverb keeps what it has learnt of a device while any handle to it lives, and librdmacm queries
/// a device only once in a process. To change what they learn, set it before that.
struct settings {
  /// A deregistered region's whole key goes to the device's next registration in any process, last
  /// in first out, and then opens the new region. A peer must run under the shim too.
  bool reuse_keys = false;
  /// The device has no memory windows.
  bool no_windows = false;
  /// `ibv_reg_dmabuf_mr` works, on a memfd. The region's `addr` is the offset, and nothing is
  /// mapped at its iova.
  bool dma_buf = false;
  /// `ibv_poll_cq` touches the buffer of a receive of up to 32 bytes with the CPU.
  bool scatter_to_cqe = false;
  /// Thread domains and parent domains work. A second thread that posts to the queue pairs of one
  /// thread domain aborts the process.
  bool thread_domains = false;

  /// Every `verb` sleeps for this long.
  std::chrono::microseconds delay{};
  /// Registration and deregistration sleep for this much more.
  std::chrono::microseconds registration_delay{};

  /// A CQ gets one entry less than a power of two, and a queue pair's depths are rounded up.
  bool round_sizes = false;
  /// A CQ of more entries fails with ENOMEM, though `max_cqe` allows it. 0 is no limit.
  int largest_cq = 0;
  /// A send queue of more 64-byte blocks fails with ENOMEM. A request takes 4 blocks, or more with
  /// over 60 inline bytes or 4 SGEs. It is also `max_qp_wr`. 0 is no limit.
  int send_queue_blocks = 0;
  /// What the device reports. A longer registration fails with EINVAL. 0 is the device's own.
  std::uint64_t max_mr_size = 0;

  /// Entry N of the real GID table moves to 3N+1, behind a RoCE v1 twin and before a hole. In the
  /// VM the IPv4 address is then at 4. A queue pair with a RoCE v1 or link-local source GID reaches
  /// RTS, but neither sends nor receives.
  bool gid_gaps = false;
  /// The port's active MTU. A larger path MTU fails with EINVAL.
  std::optional<ibv_mtu> port_mtu = {};
  /// A queue pair that is connected while this is not IBV_PORT_ACTIVE neither sends nor receives.
  std::optional<ibv_port_state> port_state = {};

  /// The node GUID is 0, so librdmacm 44 attaches no device to an id: `verbs` is null after
  /// `rdma_bind_addr` and in a connection request. Taking ADDR_RESOLVED aborts, where it would
  /// crash.
  bool zero_guid = false;
  /// As EFA: an unspecified transport, no RC queue pairs, and no remote access (EOPNOTSUPP).
  bool efa = false;
  /// An errno value with which `ibv_query_device` fails.
  int query_error = 0;
  /// The same for creating a queue pair.
  int queue_pair_error = 0;
  /// The same for every form of registration.
  int registration_error = 0;

  /// The device's `ibdev_path`, if not empty: see `fake_sysfs`.
  std::string sysfs = {};
};

/// What `nic` means in ADVERB_SHIM: roughly an mlx5 card.
[[nodiscard]] settings nic();

namespace detail {
struct scoped {
  scoped() = default;
  scoped(const scoped&) = delete;
  scoped& operator=(const scoped&) = delete;
  ~scoped() = default;
};
}  // namespace detail

/// Replaces all the settings of every device, or of one, while it lives. The newest one wins.
class scoped_settings : detail::scoped {
 public:
  explicit scoped_settings(const settings& all_devices);
  scoped_settings(std::string_view device, const settings& its_own);
  ~scoped_settings();
};

/// Makes `device` seem to be a PCI card on a NUMA node, by a temporary folder with `device`, a link
/// that ends in the PCI address, `device/numa_node` and `device/local_cpulist`. The device's other
/// settings stay as they are at this moment.
class fake_sysfs : detail::scoped {
 public:
  fake_sysfs(std::string_view device, std::string_view pci_address, int numa_node,
             std::string_view local_cpus);
  ~fake_sysfs();

  /// For `sysfs=` in another process's ADVERB_SHIM.
  [[nodiscard]] std::string path() const;

 private:
  std::string root_;
  std::optional<scoped_settings> applied_;
};

/// For LD_PRELOAD in a child process.
[[nodiscard]] std::string library_path();

/// The calls that are slow on a NIC, whether adverb or librdmacm makes them.
enum class verb {
  register_memory,
  deregister_memory,
  allocate_domain,
  deallocate_domain,
  allocate_window,
  deallocate_window,
  create_cq,
  destroy_cq,
  create_srq,
  destroy_srq,
  create_qp,
  destroy_qp,
  modify_qp,
  query_port,
  resolve_route,
};

/// A call as it was asked for, whether or not it succeeded.
struct call {
  verb what;
  std::string device = {};
  std::thread::id thread = {};
  std::size_t size = 0;  ///< A region's bytes, a CQ's or SRQ's entries, or a send queue's depth.
  unsigned access = 0;   ///< Of a registration.
  bool dma_buf = false;  ///< Of a registration.
  ibv_qp_cap capacities = {};   ///< Of `create_qp`.
  ibv_qp_attr attributes = {};  ///< Of `modify_qp`.
  int mask = 0;                 ///< Of `modify_qp`.
};

/// Records this process's calls while it lives.
class call_log : detail::scoped {
 public:
  call_log();
  ~call_log();

  [[nodiscard]] std::vector<call> calls() const;
  [[nodiscard]] std::vector<call> calls(verb only) const;
  void clear();
};

/// The thread domain that `qp` was made in, or null.
[[nodiscard]] const ibv_td* thread_domain_of(const ibv_qp* qp);

/// Raises an event of a port or a device, such as IBV_EVENT_PORT_ERR, in each context that this
/// process has open on a Soft-RoCE device. Returns how many those are. Nothing else changes.
std::size_t inject_async_event(std::string_view device, ibv_event_type type, int port = 1);

enum class cm_ids { listeners, connections };

/// Raises an event on each of this process's ids that listen, or that have called `rdma_connect`
/// or `rdma_accept`. Returns how many those are.
std::size_t inject_cm_event(cm_ids targets, rdma_cm_event_type type, int status = 0);

struct cm_rewrite {
  /// The program never sees the event. A connection request is left unanswered.
  bool drop = false;
  std::optional<rdma_cm_event_type> type = {};
  std::optional<int> status = {};
  /// What errno holds when `rdma_get_cm_event` returns the event. It goes with a status of -1.
  int error = 0;
  bool no_private_data = false;
};

/// Changes the next rdma_cm event of `kind` that this process takes while it lives.
class next_cm_event : detail::scoped {
 public:
  next_cm_event(rdma_cm_event_type kind, const cm_rewrite& change);
  ~next_cm_event();

  [[nodiscard]] bool happened() const;
};

/// Fails this process's next `rdma_accept` with an errno value, while it lives.
class next_accept_fails : detail::scoped {
 public:
  explicit next_accept_fails(int error);
  ~next_accept_fails();

  [[nodiscard]] bool happened() const;
};

}  // namespace adverb::test::shim
