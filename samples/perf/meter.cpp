#include "perf/meter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace perf {

double meter::percentile(double fraction) const noexcept {
  const auto total = static_cast<double>(std::reduce(bins_.begin(), bins_.end()));
  std::uint64_t below = 0;
  for (unsigned bin = 0; bin < bins_.size(); ++bin) {
    below += bins_[bin];
    if (static_cast<double>(below) < std::ceil(fraction * total)) continue;
    const unsigned shift = std::max(bin >> fine_bits, 1U) - 1;
    const double width = std::exp2(shift);
    return ((bin - (shift << fine_bits)) * width) + ((width - 1) / 2);
  }
  return 0;
}

}  // namespace perf
