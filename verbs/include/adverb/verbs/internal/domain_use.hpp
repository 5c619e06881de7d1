#pragma once

#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <span>

// A domain over all of a host's devices registers its regions only with those that it is used on.

namespace adverb::detail {

/// The domain of `protection_domain::create()`.
result<protection_domain> create_lazy_domain(std::span<const device> devices);

/// Must precede a queue pair or a shared receive queue of `domain` on `on`. The first call for a
/// device can take seconds, on any thread. It does nothing if the domain does not span the device.
result<void> start_using(const protection_domain& domain, const device& on);
/// Whether `start_using` has nothing left to do. It never blocks.
[[nodiscard]] bool is_using(const protection_domain& domain, const device& on) noexcept;

/// Whether `memory` lies in a region of `domain`.
[[nodiscard]] bool belongs_to(const registered_slice& memory,
                              const protection_domain& domain) noexcept;

/// Whether any key has ever let a peer reach memory of the domain. It never blocks.
[[nodiscard]] bool was_open_to_peers(const protection_domain& domain) noexcept;

}  // namespace adverb::detail
