#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/region.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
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
  /// A domain over every device of `device::list()`.
  static result<protection_domain> create();
  /// Errors: invalid_argument, for no device or the same one twice.
  static result<protection_domain> create(std::span<const device> devices);

  /// Uses the host's own domain, which adverb never destroys, and which must outlive every copy of
  /// this handle, and every region and connection in it. It spans that one device.
  /// Errors: no_device, unless it was made on a context of librdmacm's, such as a device's
  /// `native_handle()`: rdma_cm connects with no others.
  static result<protection_domain> borrow(ibv_pd& native);

  /// Maps `size` zeroed bytes, aligned to a page, and registers them. The region owns them.
  /// Errors: invalid_argument, for a size of 0; out_of_resources.
  result<region> allocate(std::uint64_t size, access allowed = access::local) const;

  /// Registers the caller's memory, which must be writable and must outlive the region.
  /// Errors: as for `allocate`.
  result<region> register_memory(std::span<std::byte> memory, access allowed = access::local) const;

  /// Uses the host's own registration, which adverb never destroys, and which must outlive the
  /// region. `allowed` says what it was registered for. Its keys must go by virtual address.
  /// Errors: invalid_argument, unless this domain is exactly the one that it was registered in.
  result<region> borrow_region(ibv_mr& native, access allowed = access::local) const;

  [[nodiscard]] std::span<const device> devices() const noexcept;
  /// Null if the domain does not span `on`, or that device has been removed.
  [[nodiscard]] ibv_pd* native_handle(const device& on) const noexcept;

  bool operator==(const protection_domain&) const = default;

 private:
  friend detail::domain_state;

  explicit protection_domain(std::shared_ptr<const detail::domain_state> state) noexcept
      : state_(std::move(state)) {}

  std::shared_ptr<const detail::domain_state> state_;
};

namespace detail {
/// Registers memory that no local request will use, so it need be writable only if the peer writes.
result<region> register_for_peer(const protection_domain& domain, std::span<std::byte> memory,
                                 access allowed);
}  // namespace detail

}  // namespace adverb
