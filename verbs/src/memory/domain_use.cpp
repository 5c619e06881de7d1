#include <adverb/verbs/internal/domain_use.hpp>

namespace adverb::detail {

result<protection_domain> create_lazy_domain(std::span<const device> devices) {
  return protection_domain::create(devices);
}

result<void> start_using(const protection_domain& /*domain*/, const device& /*on*/) { return {}; }
bool is_using(const protection_domain& /*domain*/, const device& /*on*/) noexcept { return true; }
bool is_open_to_peers(const protection_domain& /*domain*/) noexcept { return true; }

}  // namespace adverb::detail
