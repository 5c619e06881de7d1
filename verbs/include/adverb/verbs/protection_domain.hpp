#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/memory_source.hpp>
#include <adverb/verbs/region.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

namespace adverb {

namespace detail {
class domain_state;
}

/// A set of regions and connections that may be used together. It has one PD on each of its
/// devices. A region's keys are valid on every connection of its domain, and on no other
/// connection.
///
/// This class is a handle that may be copied to any thread. It does not need a reactor.
class protection_domain {
 public:
  /// Creates a domain that spans every device in `device::list()`. Its regions are registered with
  /// an RDMA device only when the domain is first used on that device: by a connection, a listener,
  /// a shared receive queue or a call to `native_handle`. If a region can't be registered then,
  /// that use fails.
  static result<protection_domain> create();
  /// Creates a domain that spans `devices`. Each region is registered with all of them immediately.
  /// Errors: invalid_argument, if `devices` is empty or lists a device twice.
  static result<protection_domain> create(std::span<const device> devices);

  /// Wraps a PD that the application owns. The domain spans only that PD's device. adverb never
  /// destroys the PD, which must outlive every copy of this handle and every region and connection
  /// in the domain.
  /// Errors: no_device, unless the PD was allocated on one of librdmacm's contexts, such as
  /// `device::native_handle()`. rdma_cm can't connect with any other context.
  static result<protection_domain> borrow(ibv_pd& native);

  /// Allocates `size` zeroed bytes and registers them. The region owns the memory. The memory is
  /// aligned to a page, or to a huge page if `size` is at least 2 MiB.
  /// Errors: invalid_argument, if `size` is 0; too_large, if `size` exceeds the device's limit;
  /// out_of_resources.
  result<region> allocate(std::uint64_t size, access allowed = access::local) const;
  /// Like `allocate`, but prefers memory on `numa_node`, such as `device::numa_node()`. Other nodes
  /// are used when that node is full.
  /// Errors: those of `allocate`; invalid_argument, if there is no such node.
  result<region> allocate_on_node(std::uint64_t size, access allowed,
                                  std::optional<unsigned> numa_node) const;

  /// Registers the caller's memory, which must be writable and must outlive the region.
  /// Errors: those of `allocate`.
  result<region> register_memory(std::span<std::byte> memory, access allowed = access::local) const;
  /// Like `register_memory`, for any kind of memory that a `memory_source` can describe.
  /// Errors: those of `allocate`; invalid_argument, if the memory is read-only and `allowed`
  /// permits writing to it; unsupported, if the memory is a dma-buf and a device can't register
  /// one.
  result<region> register_source(memory_source source, access allowed = access::local) const;

  /// Like `allocate_on_node` and `register_source`, but these do not block the reactor. Registering
  /// with an RDMA device takes a time that grows with the size, so they do it on a worker thread.
  /// Cancellation: fails with `cancelled` if the registration has not started. Otherwise waits for
  /// the registration and returns its result.
  task<result<region>> allocate_async(std::uint64_t size, access allowed = access::local,
                                      std::optional<unsigned> numa_node = std::nullopt) const;
  task<result<region>> register_async(memory_source source, access allowed = access::local) const;

  /// Wraps an MR that the application owns. adverb never deregisters the MR, which must outlive the
  /// region. `allowed` states the access rights that the MR was registered with. The MR's iova must
  /// be its virtual address, as with `ibv_reg_mr`.
  /// Errors: invalid_argument, unless this domain consists of exactly the MR's PD.
  result<region> borrow_region(ibv_mr& native, access allowed = access::local) const;
  /// Like `borrow_region`, for any kind of memory. The address in `source` must be the iova: the
  /// address that work requests use with the MR's keys. If the CPU can't access the memory at that
  /// address, create `source` with `memory_source::device_pointer` or `memory_source::dma_buf`.
  result<region> borrow_source(ibv_mr& native, memory_source source,
                               access allowed = access::local) const;

  [[nodiscard]] std::span<const device> devices() const noexcept;
  /// Returns the PD on the device `on`. Returns null if the domain does not span that device, or
  /// can't be used on it.
  [[nodiscard]] ibv_pd* native_handle(const device& on) const noexcept;

  bool operator==(const protection_domain&) const = default;

 private:
  friend detail::domain_state;

  explicit protection_domain(std::shared_ptr<const detail::domain_state> state) noexcept
      : state_(std::move(state)) {}

  std::shared_ptr<const detail::domain_state> state_;
};

}  // namespace adverb
