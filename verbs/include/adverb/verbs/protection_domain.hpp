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

/// A set of regions and connections that may be used together, on one device or several. A key
/// works on every connection of its domain, and on no other.
///
/// A handle: copy it freely, to any thread. It needs no reactor.
class protection_domain {
 public:
  /// A domain over every device of `device::list()`. Its regions are registered with an RDMA device
  /// only once it is used there: by a connection, a listener, a shared receive queue or a
  /// `native_handle`. If one of them can't be, that use fails.
  static result<protection_domain> create();
  /// A domain that registers each region with all of these at once.
  /// Errors: invalid_argument, for no device or the same one twice.
  static result<protection_domain> create(std::span<const device> devices);

  /// Uses the host's own domain, which adverb never destroys, and which must outlive every copy of
  /// this handle, and every region and connection in it. It spans that one device.
  /// Errors: no_device, unless it was made on a context of librdmacm's, such as a device's
  /// `native_handle()`: rdma_cm connects with no others.
  static result<protection_domain> borrow(ibv_pd& native);

  /// Maps `size` zeroed bytes and registers them. The region owns them. They are aligned to a page,
  /// and from 2 MiB on to a huge one.
  /// Errors: invalid_argument, for a size of 0; too_large, for the device; out_of_resources.
  result<region> allocate(std::uint64_t size, access allowed = access::local) const;
  /// The same, from a NUMA node such as `device::numa_node()` for as long as that has room.
  /// Errors: also invalid_argument, if there is no such node.
  result<region> allocate_on_node(std::uint64_t size, access allowed,
                                  std::optional<unsigned> numa_node) const;

  /// Registers the caller's memory, which must be writable and must outlive the region.
  /// Errors: as for `allocate`.
  result<region> register_memory(std::span<std::byte> memory, access allowed = access::local) const;
  /// The same for any kind of memory.
  /// Errors: also invalid_argument, for an access that writes to read-only memory; unsupported, if
  /// a device takes no dma-buf.
  result<region> register_source(memory_source source, access allowed = access::local) const;

  /// Registering with an RDMA device blocks, for a time that grows with the size. These two do it
  /// on another thread. Stop: `cancelled` if that has not begun; otherwise it is waited for.
  task<result<region>> allocate_async(std::uint64_t size, access allowed = access::local,
                                      std::optional<unsigned> numa_node = std::nullopt) const;
  task<result<region>> register_async(memory_source source, access allowed = access::local) const;

  /// Uses the host's own registration, which adverb never destroys, and which must outlive the
  /// region. `allowed` says what it was registered for. Its keys must go by virtual address.
  /// Errors: invalid_argument, unless this domain is exactly the one that it was registered in.
  result<region> borrow_region(ibv_mr& native, access allowed = access::local) const;
  /// The same for any kind of memory. The address of `source` is the one that the keys go by: the
  /// iova. If the CPU has nothing at that address, give it as a `device_pointer` or a `dma_buf`.
  result<region> borrow_source(ibv_mr& native, memory_source source,
                               access allowed = access::local) const;

  [[nodiscard]] std::span<const device> devices() const noexcept;
  /// Null if the domain does not span `on`, or can't be used there.
  [[nodiscard]] ibv_pd* native_handle(const device& on) const noexcept;

  bool operator==(const protection_domain&) const = default;

 private:
  friend detail::domain_state;

  explicit protection_domain(std::shared_ptr<const detail::domain_state> state) noexcept
      : state_(std::move(state)) {}

  std::shared_ptr<const detail::domain_state> state_;
};

}  // namespace adverb
